//! The check of a merged tree: what it runs under, and running it in landing's own folder.

use std::time::{Duration, Instant};

use ocx2_protocol::report::{Check, Report};
use ocx2_protocol::run::{Closing, Limits, Run, Sandbox, Workspace};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, fragment};
use serde_json::json;

use super::Attempt;
use crate::base::error::{Error, Result};
use crate::base::{fault, files};
use crate::confine::admit::admit;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::template;
use crate::turn::check::Checker;
use crate::turn::fault::{Cause, Fault};
use crate::turn::gate::DraftReport;
use crate::workspace::snapshot::Snapshot;

/// The time limit for a run that sets none. A check that hangs must not hold the queue for ever.
const CHECK_SECONDS: u64 = 3600;
const TIME_NOTE: &str = "check-time.json";

/// How a red check is taken.
#[derive(Clone, Copy)]
pub(crate) enum How {
    /// It runs once more before anyone is blamed.
    Confirmed,
    /// It blames nobody, so one run is enough.
    Once,
}

pub(crate) struct CheckResult {
    pub fault: Option<Fault>,
    /// Its report, output and logs.
    pub draft: DraftReport,
}

impl CheckResult {
    pub(crate) fn is_red(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Red)
    }

    /// The check, as a landing's message holds it.
    pub(crate) fn reported(&self) -> Option<Box<Check>> {
        self.draft.report.check.clone().map(Box::new)
    }

    /// An entry's text, followed by the end of the check's output.
    pub(crate) fn with_notes(&self, text: String) -> String {
        [&[text], &self.draft.notes[..]].concat().join("\n\n")
    }

    /// Why it did not pass, in Markdown and without a full stop.
    pub(crate) fn sentence(&self) -> String {
        escape::markdown(self.fault.as_ref().map_or("", |fault| &fault.sentence))
    }
}

pub(crate) fn folder(hub: &Hub) -> UnitFolder {
    UnitFolder(hub.folder.join("landing"))
}

/// How long the last green check took here, or zero if that is not known.
pub(crate) fn usual_time(hub: &Hub) -> Duration {
    files::read_cached(&folder(hub).0.join(TIME_NOTE)).unwrap_or_default()
}

/// Whether two runs give a check the same programs, set-up, variables and network, so that one
/// check can stand for both.
pub(super) fn are_alike(one: &Run, other: &Run) -> bool {
    let essence = |run: &Run| {
        let mut run = Run { login: String::new(), limits: Limits::default(), ..run.clone() };
        run.process.env.remove("USER");
        run.sandbox.read_only.sort();
        run
    };
    essence(one) == essence(other)
}

/// What the check runs under: its unit's set-up and limits, and none of the agent's access.
/// `run` is the hub's own for that check, and `set` changes the result, as `FIELD=JSON`.
pub(crate) fn run_for(hub: &Hub, unit: Option<&Unit>, mut run: Run, set: &[String]) -> Result<Run> {
    if let Some(own) = unit.and_then(Unit::run).cloned() {
        (run.login, run.limits) = (own.login, own.limits);
        run.workspace = Workspace { branch: None, from: None, ..own.workspace };
        // It also sees the hub's programs, since the main branch may have named more meanwhile.
        let mut read_only = own.sandbox.read_only;
        read_only.retain(|entry| !run.sandbox.read_only.contains(entry));
        read_only.append(&mut run.sandbox.read_only);
        run.sandbox = Sandbox { read_only, ..Sandbox::default() };
        run.process.env.retain(|_, value| value.starts_with("$$toolchain."));
        run.process.env.extend(own.process.env);
        let (check, network) = (run.closing.check, own.closing.network);
        run.closing = Closing { check, network, ..Closing::default() };
    }
    run.limits.seconds.get_or_insert(CHECK_SECONDS);
    if !set.is_empty() {
        let mut json = json!(run);
        set.iter()
            .try_for_each(|assignment| fragment::set(&mut json, assignment))
            .map_err(|why| Error::bad_input(why, "write it as `--set FIELD=JSON`"))?;
        run = template::finish(json)?.run;
    }
    admit(hub, "", &run).map(|()| run)
}

impl Attempt<'_> {
    pub(super) fn check_run(&self, run: Run, set: &[String]) -> Result<Run> {
        run_for(self.hub, self.candidate.unit.as_ref(), run, set)
    }

    pub(crate) fn check(
        &self,
        tree: &Snapshot,
        run: &Run,
        log: &str,
        how: How,
    ) -> Result<CheckResult> {
        under(self.hub, tree, run, (self.record_hash().unwrap_or_default(), self.by), log, how)
    }
}

/// Checks a tree as a turn does. If the node is at fault, that is an error, and nobody else is blamed.
pub(crate) fn under(
    hub: &Hub,
    tree: &Snapshot,
    run: &Run,
    (record, by): (&str, &str),
    log: &str,
    how: How,
) -> Result<CheckResult> {
    let command = run.closing.check.as_ref().ok_or_else(|| {
        Error::bad_input("nothing lands unchecked", "leave `closing.check` as it is")
    })?;
    let folder = folder(hub);
    files::make_folder(&folder.0)?;
    let mut sandbox = RunSandbox::new(hub, folder, record, run.clone())?;
    sandbox.notes_tools = true;
    let mut draft = DraftReport::new(Report::default(), by);
    draft.redactor = sandbox.redactor();
    fault::point("checking", "landing");
    let started = Instant::now();
    let check = Checker { hub, sandbox: &sandbox, snapshot: tree, command };
    let checked = match how {
        How::Confirmed => check.run_confirmed()?,
        How::Once => check.run()?,
    };
    if checked.check.passed {
        files::write_cached(&sandbox.unit_folder.0.join(TIME_NOTE), &started.elapsed())?;
    }
    match checked.report(&mut draft, log) {
        Some(Fault { cause: Cause::Node, sentence, .. }) => {
            let output = draft.report.check.map(|check| check.tail).unwrap_or_default();
            let last = output.lines().last().unwrap_or_default();
            let hint = "`ocx2 check` shows more; mend that, and land again";
            Err(Error::unavailable(format!("{sentence}. {last}").trim_end(), hint))
        }
        fault => Ok(CheckResult { fault, draft }),
    }
}
