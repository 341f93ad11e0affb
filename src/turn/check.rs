//! The check: one command, in a fresh sandbox, on a snapshot and what set-up made.

use ocx2_protocol::escape;
use ocx2_protocol::report::Check;
use ocx2_protocol::unit::Unit;
use ocx2_sandbox::Ending;

use super::fault::{Cause, Fault};
use super::gate::DraftReport;
use super::setup::rules::RULES;
use super::{build, given, setup, versions};
use crate::base::error::Result;
use crate::base::threads::locked;
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, shell};
use crate::git::{submodules, view};
use crate::hub::Hub;
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::Snapshot;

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

/// The check, if a landing or `ci` has already seen it pass on this very tree. An agent's own
/// check does not count, since that goes on from the agent's own earlier builds.
pub(super) fn known_green(
    hub: &Hub,
    snapshot: &Snapshot,
    command: &str,
    ci: Option<&Unit>,
) -> Result<Option<Checked>> {
    let tree = tree_hash(hub, snapshot)?;
    let own = ci.map_or(Ok(None), |unit| hub.own_check(unit, &tree, command))?;
    let known = own.map_or_else(|| hub.check_of_landing(&tree, command), |own| Ok(Some(own)))?;
    Ok(known.filter(|check| check.passed).map(|check| Checked {
        check: Check { flaky: None, ..check },
        fault: None,
        log: Log::default(),
    }))
}

/// Sets up for a snapshot, and checks it.
pub(crate) fn run(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
    command: &str,
) -> Result<Checked> {
    match setup::prepared_for(hub, sandbox, snapshot)? {
        Ok(prepared) => run_on(hub, sandbox, snapshot, prepared.as_ref(), command),
        Err(failure) => Ok(Checked::not_set_up(command, failure.fault)),
    }
}

/// As `run`, but a red is run once more before anyone is blamed for it.
pub(crate) fn run_confirmed(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
    command: &str,
) -> Result<Checked> {
    confirm(hub, sandbox, snapshot, run(hub, sandbox, snapshot, command)?)
}

/// Runs a red check once more on the same snapshot, and gives any other check back as it is.
/// If it is green now, it has passed, and `flaky` holds the red run's output.
pub(super) fn confirm(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
    first: Checked,
) -> Result<Checked> {
    if !first.is_red() {
        return Ok(first);
    }
    let Ok(prepared) = setup::prepared_for(hub, sandbox, snapshot)? else { return Ok(first) };
    // What the red run left behind must not be what turns the second one green.
    build::forget(&sandbox.unit_folder)?;
    let mut second = run_on(hub, sandbox, snapshot, prepared.as_ref(), &first.check.command)?;
    if !second.check.passed {
        return Ok(first);
    }
    second.check.flaky = Some(first.check.tail);
    Ok(second)
}

/// Checks a snapshot on the tree that was prepared for it.
pub(super) fn run_on(
    hub: &Hub,
    sandbox: &RunSandbox,
    snapshot: &Snapshot,
    prepared: Option<&Prepared>,
    command: &str,
) -> Result<Checked> {
    let _one_at_a_time = locked(&sandbox.checking);
    let mut tools = Default::default();
    let mut attempt = |may_be_warm| -> Result<(Option<Fault>, Log, bool)> {
        let laid = build::lay_out(hub, sandbox, snapshot, prepared, command, may_be_warm)?;
        let (line, copy, is_warm) = (shell(command), &laid.copy, laid.is_warm);
        let mut mounts = view::of(hub, &sandbox.run, &copy.tree, &snapshot.base);
        mounts.extend(given::mounts(
            hub,
            &sandbox.run,
            copy,
            &snapshot.base,
            snapshot.merged.as_deref(),
        )?);
        let sandboxed =
            SandboxCommand::new(&line, &copy.tree, &copy.home, &sandbox.run.closing.network);
        let (ending, log) = sandbox.run(SandboxCommand { mounts, ..sandboxed })?;
        let what = format!("The check `{command}`");
        let fault = (ending != Ending::Exited(0)).then(|| Fault::of(sandbox, &what, &ending, &log));
        if sandbox.notes_tools {
            tools = versions::of(hub, sandbox, snapshot, copy, command)?;
        }
        if fault.as_ref().is_none_or(|fault| fault.cause == Cause::Red) {
            laid.finish()?;
        }
        Ok((fault, log, is_warm))
    };
    let (mut fault, mut log, is_warm) = attempt(!sandbox.builds_anew)?;
    // A line such as `mkdir build && …` passes only in a clean tree.
    let is_red = fault.as_ref().is_some_and(|fault| fault.cause == Cause::Red);
    if is_red && is_warm && RULES.shows_leftover(&log.tail()) {
        (fault, log, _) = attempt(false)?;
    }
    if fault.is_none()
        && snapshot.files == snapshot.base_files
        && hub.repo.find_main_tip()?.as_ref() == Some(&snapshot.base)
    {
        build::keep_as_main(hub, &sandbox.unit_folder, &snapshot.files);
    }
    let unfinished = fault.as_ref().and_then(Fault::unfinished);
    let tree = Some(tree_hash(hub, snapshot)?);
    let (command, passed) = (command.into(), fault.is_none());
    let check = Check { command, passed, tail: log.tail(), unfinished, flaky: None, tree, tools };
    Ok(Checked { check, fault, log })
}
