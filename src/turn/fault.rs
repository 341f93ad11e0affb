//! Why a set-up step or a check did not pass, and whose fault that is.

use std::collections::BTreeSet;

use ocx2_protocol::report::Unfinished;
use ocx2_protocol::signal::SetUpRequest;
use ocx2_sandbox::Ending;

use super::missing;
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, describe};

/// What a shell exits with when it cannot find a program, or cannot start it.
const NOT_STARTED: [i32; 2] = [126, 127];
/// What a command exits with when it is killed or terminated, as the kernel does for memory.
const KILLED: [i32; 2] = [137, 143];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// The check ran to its end, and failed.
    Red,
    /// Set-up failed on the project's files, which an agent can mend.
    Files,
    /// The node lacks something or a registry is down, and no edit can mend that.
    Node,
    /// It went over the limit with this name.
    Limit(&'static str),
    /// It was stopped or killed.
    Ended,
    NeedsApproval(SetUpRequest),
}

pub(crate) struct Fault {
    pub cause: Cause,
    /// What happened, without a full stop.
    pub sentence: String,
    pub exit_code: Option<i32>,
    pub refused_hosts: Vec<String>,
    /// The hosts that set-up had reached when it failed.
    pub reached_hosts: BTreeSet<String>,
    /// The output of the set-up step, if it was a step that failed.
    pub step_log: Option<Log>,
}

impl Fault {
    pub(crate) fn new(cause: Cause, sentence: String) -> Self {
        let (exit_code, refused_hosts, reached_hosts, step_log) = Default::default();
        Self { cause, sentence, exit_code, refused_hosts, reached_hosts, step_log }
    }

    /// The fault of a command that did not exit 0. `what` names it, to begin a sentence.
    pub(crate) fn of(sandbox: &RunSandbox, what: &str, ending: &Ending, log: &Log) -> Self {
        let how = describe(ending);
        let exit_code = if let Ending::Exited(code) = ending { Some(*code) } else { None };
        let in_log = |code| missing::in_log(&sandbox.run, &log.tail(), NOT_STARTED.contains(&code));
        let lacked = exit_code.and_then(|code| in_log(code).ok()).unwrap_or_default();
        let (cause, how) = match ending {
            _ if !lacked.is_empty() => (Cause::Node, missing::described(sandbox, &lacked)),
            Ending::Exited(code) if NOT_STARTED.contains(code) => {
                (Cause::Node, format!("could not run: a program is missing (it {how})"))
            }
            Ending::Exited(code) if KILLED.contains(code) => {
                (Cause::Ended, format!("was killed (it {how})"))
            }
            Ending::Exited(_) => (Cause::Red, how),
            Ending::NotStarted(_) => (Cause::Node, how),
            Ending::OverLimit(limit, _) => (Cause::Limit(limit), how),
            Ending::Ended => (Cause::Ended, how),
        };
        Self { exit_code, ..Self::new(cause, format!("{what} {how}")) }
    }

    /// Why the check gave no verdict on the tree, unless it is red.
    pub(crate) fn unfinished(&self) -> Option<Unfinished> {
        match self.cause {
            Cause::Red => None,
            Cause::Limit(_) | Cause::Ended => Some(Unfinished::CutOff),
            Cause::Files | Cause::Node | Cause::NeedsApproval(_) => Some(Unfinished::CouldNotRun),
        }
    }

    /// The end of the failed step's output.
    pub(super) fn step_tail(&self) -> String {
        self.step_log.as_ref().map(Log::tail).unwrap_or_default()
    }
}
