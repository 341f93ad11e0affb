//! What a report says of the hosts that the proxy refused, and of the bound calls that were made.

use std::collections::{BTreeMap, BTreeSet};

use ocx2_protocol::run::Run;

use super::SandboxCommand;

/// The list that lacked a host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Process,
    Check,
    Step(usize),
}

pub(crate) type Refused = BTreeMap<List, BTreeSet<String>>;

impl List {
    /// Only a set-up step that has a list of hosts reaches the mirrors, and has their credentials added.
    pub(super) fn has_mirrors(self, run: &Run) -> bool {
        matches!(self, Self::Step(place) if !run.workspace.steps[place].network.hosts().is_empty())
    }

    pub(crate) fn of(run: &Run, sandboxed: &SandboxCommand) -> Self {
        let mut steps = run.workspace.steps.iter();
        let is_line = |line: &String| sandboxed.command.last() == Some(line);
        match steps.position(|step| is_line(&step.command) || step.hosts.iter().any(is_line)) {
            _ if sandboxed.is_process => Self::Process,
            Some(place) => Self::Step(place),
            None if *sandboxed.network == run.closing.network => Self::Check,
            None => Self::Process,
        }
    }
}
