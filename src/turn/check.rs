//! The check: one command, in a fresh sandbox, on a snapshot and what set-up made.

use ocx2_protocol::escape;
use ocx2_protocol::report::Check;
use ocx2_protocol::unit::Unit;
use ocx2_sandbox::Ending;

use super::build::Laid;
use super::fault::{Cause, Fault};
use super::gate::DraftReport;
use super::setup::rules::RULES;
use super::{Turn, build, given, setup};
use crate::base::error::Result;
use crate::base::threads::locked;
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, shell};
use crate::git::{submodules, view};
use crate::hub::Hub;
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::Snapshot;

/// A check that is to be made: one shell line, on one snapshot, in one run's sandbox.
pub(crate) struct Checker<'a> {
    pub hub: &'a Hub,
    pub sandbox: &'a RunSandbox,
    pub snapshot: &'a Snapshot,
    pub command: &'a str,
}

pub(crate) struct Checked {
    pub check: Check,
    /// Why it did not pass.
    pub fault: Option<Fault>,
    pub log: Log,
}

impl Checked {
    /// A check that never started, because set-up failed.
    pub(crate) fn not_set_up(command: &str, fault: Fault) -> Self {
        let (tail, unfinished) = (fault.step_tail(), fault.unfinished());
        let check = Check { command: command.into(), tail, unfinished, ..Check::default() };
        Self { check, fault: Some(fault), log: Log::default() }
    }

    /// Whether it ran to its end, and failed.
    pub(crate) fn is_red(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Red)
    }

    /// Puts the check, the end of its output and its log into a report, and gives its fault.
    pub(crate) fn report(self, draft: &mut DraftReport, log_name: &str) -> Option<Fault> {
        let Self { mut check, mut fault, log } = self;
        if check.passed {
            check.tail = check.tail.lines().last().unwrap_or_default().into();
        } else if !check.tail.is_empty() {
            draft.notes.push(escape::block(&check.tail));
        }
        if let Some(output) = &check.flaky {
            draft.notes.push("The check is flaky: it was red, then green on the same tree.".into());
            draft.notes.extend((!output.is_empty()).then(|| escape::block(output)));
        }
        draft.report.check = Some(check);
        draft.attach(log_name, log.into_bytes());
        let step_log = fault.as_mut().and_then(|fault| fault.step_log.take());
        draft.attach("step.log", step_log.map(Log::into_bytes).unwrap_or_default());
        fault
    }
}

/// A hash of all that a check is shown of a snapshot.
pub(crate) fn tree_hash(hub: &Hub, snapshot: &Snapshot) -> Result<String> {
    let pins = submodules::pins(hub, &snapshot.base, snapshot.merged.as_deref())?;
    Ok(ocx2_fossil::hash(&serde_json::to_vec(&(&snapshot.files, pins))?))
}

impl Turn {
    pub(super) fn checker<'a>(
        &'a self,
        hub: &'a Hub,
        snapshot: &'a Snapshot,
        command: &'a str,
    ) -> Checker<'a> {
        Checker { hub, sandbox: &self.sandbox, snapshot, command }
    }
}

impl Checker<'_> {
    /// The result, if a landing or `ci` has already seen the check pass on this very tree. An
    /// agent's own check does not count, since that goes on from the agent's own earlier builds.
    pub(super) fn known_green(&self, ci: Option<&Unit>) -> Result<Option<Checked>> {
        let (hub, tree) = (self.hub, tree_hash(self.hub, self.snapshot)?);
        let known = match ci.map_or(Ok(None), |unit| hub.own_check(unit, &tree, self.command))? {
            None => hub.check_of_landing(&tree, self.command)?,
            own => own,
        };
        let green = known.filter(|check| check.passed).map(|check| Check { flaky: None, ..check });
        Ok(green.map(|check| Checked { check, fault: None, log: Log::default() }))
    }

    /// Sets up for the snapshot, and checks it.
    pub(crate) fn run(&self) -> Result<Checked> {
        match setup::prepared_for(self.hub, self.sandbox, self.snapshot)? {
            Ok(prepared) => self.run_on(prepared.as_ref()),
            Err(fault) => Ok(Checked::not_set_up(self.command, *fault)),
        }
    }

    /// As `run`, but a red is run once more before anyone is blamed for it.
    pub(crate) fn run_confirmed(&self) -> Result<Checked> {
        self.confirm(self.run()?)
    }

    /// Runs a red check once more, and gives any other result back as it is. If the second run is
    /// green, the check has passed, and `flaky` holds the red run's output.
    pub(super) fn confirm(&self, first: Checked) -> Result<Checked> {
        if !first.is_red() {
            return Ok(first);
        }
        // What the red run left behind must not be what turns the second one green.
        build::forget(&self.sandbox.unit_folder)?;
        let mut second = self.run()?;
        if !second.check.passed {
            return Ok(first);
        }
        second.check.flaky = Some(first.check.tail);
        Ok(second)
    }

    /// Checks the snapshot on the tree that was prepared for it.
    pub(super) fn run_on(&self, prepared: Option<&Prepared>) -> Result<Checked> {
        let Self { hub, sandbox, snapshot, .. } = self;
        let _one_at_a_time = locked(&sandbox.checking);
        let laid = self.lay_out(prepared, !sandbox.builds_anew)?;
        let (was_warm, mut checked) = (laid.is_warm, self.run_in(laid)?);
        // A line such as `mkdir build && …` passes only in a clean tree.
        if was_warm && checked.is_red() && RULES.shows_leftover(&checked.check.tail) {
            checked = self.run_in(self.lay_out(prepared, false)?)?;
        }
        if checked.check.passed
            && snapshot.files == snapshot.base_files
            && hub.repo.find_main_tip()?.as_ref() == Some(&snapshot.base)
        {
            build::keep_as_main(hub, &sandbox.unit_folder, &snapshot.files);
        }
        Ok(checked)
    }

    fn run_in(&self, laid: Laid) -> Result<Checked> {
        let Self { hub, sandbox, snapshot, command } = *self;
        let (line, copy, run) = (shell(command), &laid.copy, &sandbox.run);
        let mut mounts = view::of(hub, run, &copy.tree, &snapshot.base);
        mounts.extend(given::mounts(hub, run, copy, &snapshot.base, snapshot.merged.as_deref())?);
        let sandboxed = SandboxCommand::new(&line, &copy.tree, &copy.home, &run.closing.network);
        let (ending, log) = sandbox.run(SandboxCommand { mounts, ..sandboxed })?;
        let (what, passed) = (format!("The check `{command}`"), ending == Ending::Exited(0));
        let fault = (!passed).then(|| Fault::of(sandbox, &what, &ending, &log));
        let unfinished = fault.as_ref().and_then(Fault::unfinished);
        let tools =
            if sandbox.notes_tools { self.tool_versions(copy)? } else { Default::default() };
        if unfinished.is_none() {
            laid.finish()?;
        }
        let (command, tail, tree) = (command.into(), log.tail(), Some(tree_hash(hub, snapshot)?));
        let check = Check { command, passed, tail, unfinished, flaky: None, tree, tools };
        Ok(Checked { check, fault, log })
    }
}
