//! Set-up and the check as a turn uses them: the agent's own tree follows what was prepared.

use std::sync::Arc;

use ocx2_fossil::Files;
use ocx2_protocol::report::Outcome;
use ocx2_protocol::run::InputForm;
use ocx2_protocol::signal::CUT_OFF;
use ocx2_protocol::text::quoted;
use ocx2_sandbox::Overlays;

use super::Turn;
use super::build::{self, Laid};
use super::check::{self, Checked};
use super::fault::{Cause, Fault};
use super::gate::DraftReport;
use super::setup::{self, SetUp, approval};
use crate::base::error::{Error, Result};
use crate::base::threads::locked;
use crate::hub::Hub;
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::working::WorkingCopy;

/// What set-up gave at the start of a turn.
#[derive(Default)]
pub(crate) struct Equipment {
    /// The tree that the process works on, and the project's files in it.
    prepared: Option<(Prepared, Files)>,
    /// A section for the prompt, if set-up failed.
    pub failure: Option<String>,
}

impl Equipment {
    pub(crate) fn prepared(&self) -> Option<&Prepared> {
        self.prepared.as_ref().map(|(prepared, _)| prepared)
    }
}

/// A snapshot of the agent's tree, and what was prepared for it.
pub(crate) struct Ready {
    pub snapshot: Snapshot,
    pub prepared: Option<Prepared>,
}

impl Turn {
    /// Sets up for the process, and says whether that may start. It may not while a program is
    /// missing, since no check could then pass.
    pub(crate) fn set_up(&self, hub: &Hub, draft: &mut DraftReport) -> Result<bool> {
        if self.is_base_still_red(hub, draft)? {
            return Ok(false);
        }
        let lacking = match self.check_lacking_program()? {
            Some(checked) => Some(checked),
            None if self.run_steps(hub, draft)? => self.check_lacking_program_of_script(hub)?,
            None => return Ok(false),
        };
        let Some(checked) = lacking else { return Ok(true) };
        self.judge(hub, checked, draft)?;
        draft.report.check.take_if(|check| check.command.is_empty());
        Ok(false)
    }

    /// Runs the steps, and says whether the process may start. It starts without a prepared tree
    /// of its own if it could mend the fault, since nothing else can.
    fn run_steps(&self, hub: &Hub, draft: &mut DraftReport) -> Result<bool> {
        let run = &self.sandbox.run;
        if run.workspace.steps.is_empty() {
            return Ok(true);
        }
        let snapshot = self.snapshot(hub).or_else(|_| Snapshot::of(&hub.repo, &self.base()))?;
        let files = snapshot.files.clone();
        let has_own_work = self.branch().is_some()
            && (self.unit.checkin.is_some() || !snapshot.changed().is_empty());
        let fault = match self.set_up_for(hub, snapshot, false)? {
            Ok(Ready { snapshot, prepared }) => {
                locked(&self.equipment).prepared = prepared.map(|it| (it, snapshot.files));
                return Ok(true);
            }
            Err(failure) => failure.fault,
        };
        let can_be_told = run.process.input == InputForm::Prompt || self.manual.command.is_some();
        let is_about_files = matches!(fault.cause, Cause::Files | Cause::NeedsApproval(_));
        let reviews = run.closing.verdict;
        if !(has_own_work || reviews || (is_about_files && can_be_told)) {
            let command = run.closing.check.as_deref().unwrap_or_default();
            self.judge(hub, Checked::not_set_up(command, fault), draft)?;
            draft.report.check.take_if(|check| check.command.is_empty());
            return Ok(false);
        }
        let (sentence, output) = (quoted(&fault.sentence), quoted(&fault.step_tail()));
        *locked(&self.equipment) = Equipment {
            prepared: setup::prepared_for_tip(hub, &self.sandbox)?.map(|it| (it, files)),
            failure: Some(format!(
                "## Set-up failed, so packages may be missing\n\n{sentence}{output}"
            )),
        };
        Ok(true)
    }

    /// Puts the agent's tree on the prepared tree, for as long as the result is kept.
    pub(super) fn open_tree(&self) -> Result<Option<Arc<Overlays>>> {
        let equipment = locked(&self.equipment);
        let Some((prepared, files)) = &equipment.prepared else { return Ok(None) };
        WorkingCopy::within(&self.sandbox.unit_folder.0).open(prepared, files)
    }

    /// Sets up for a snapshot of the agent's tree. A lock file that this rewrites joins the tree.
    /// With `is_in_use`, the process is running, and is given the new packages at once.
    pub(super) fn set_up_for(
        &self,
        hub: &Hub,
        snapshot: Snapshot,
        is_in_use: bool,
    ) -> SetUp<Ready> {
        let mut ready = match setup::prepared_for(hub, &self.sandbox, &snapshot)? {
            Ok(prepared) => Ready { snapshot, prepared },
            Err(failure) => return Ok(Err(failure)),
        };
        let Some(prepared) = ready.prepared.as_mut().filter(|_| self.branch().is_some()) else {
            return Ok(Ok(ready));
        };
        let copy = WorkingCopy::within(&self.sandbox.unit_folder.0);
        if !prepared.facts.rewritten.is_empty() {
            copy.copy_in(prepared, &prepared.facts.rewritten)?;
            ready.snapshot = self.snapshot(hub)?;
            setup::also_fits(hub, &self.sandbox, prepared, &ready.snapshot)?;
        }
        if is_in_use {
            copy.update(prepared, &ready.snapshot.files)?;
        }
        Ok(Ok(ready))
    }

    /// Runs the check for the running process, on its tree as it is now. `trial` changes the
    /// snapshot that is checked, and not the tree.
    pub(crate) fn check_now(
        &self,
        hub: &Hub,
        command: &str,
        trial: impl FnOnce(&mut Snapshot) -> Result<()>,
    ) -> Result<Checked> {
        let _one_at_a_time = locked(&self.setting_up);
        match self.set_up_for(hub, self.snapshot(hub)?, true)? {
            Ok(Ready { mut snapshot, prepared }) => {
                trial(&mut snapshot)?;
                check::run_on(hub, &self.sandbox, &snapshot, prepared.as_ref(), command)
            }
            Err(failure) => Ok(Checked::not_set_up(command, failure.fault)),
        }
    }

    /// Lays out what the check would see now, for a person's own command. The prepared tree must
    /// be held for as long as that runs.
    pub(super) fn lay_out_as_check(&self, hub: &Hub) -> Result<(Laid, Option<Prepared>)> {
        let snapshot = match self.branch() {
            Some(_) => self.snapshot(hub)?,
            None => Snapshot::of(&hub.repo, &self.base())?,
        };
        let prepared = setup::prepared_for(hub, &self.sandbox, &snapshot)?;
        let prepared =
            prepared.map_err(|it| Error::failed(it.fault.sentence, "mend that first"))?;
        let command = self.sandbox.run.closing.check.as_deref().unwrap_or_default();
        let laid = build::lay_out(hub, &self.sandbox, &snapshot, prepared.as_ref(), command, true)?;
        Ok((laid, prepared))
    }

    /// Puts a check into the report, with the outcome and the tag that follow from it, and says
    /// whether it passed. A check that could not run through no fault of the files tags nothing.
    pub(crate) fn judge(
        &self,
        hub: &Hub,
        mut checked: Checked,
        draft: &mut DraftReport,
    ) -> Result<bool> {
        let check = &mut checked.check;
        if let Some(tree) = check.tree.as_ref().filter(|_| check.passed && check.flaky.is_none()) {
            let earlier = hub.own_check(&self.unit, tree, &check.command)?;
            check.flaky =
                earlier.filter(|it| !it.passed && it.unfinished.is_none()).map(|it| it.tail);
        }
        let Some(Fault { cause, sentence, .. }) = checked.report(draft, "check.log") else {
            return self.tag_check(hub, "green", draft).map(|()| true);
        };
        match cause {
            Cause::Red | Cause::Files => draft.end(Outcome::CheckFailed, &format!("{sentence}.")),
            Cause::Limit(limit) => {
                self.tag_check(hub, CUT_OFF, draft)?;
                draft.report.limit = Some(limit.into());
                draft.end(Outcome::OverLimit, &format!("{sentence}."));
            }
            Cause::Node | Cause::Ended => draft.end(Outcome::Failed, &format!("{sentence}.")),
            Cause::NeedsApproval(request) => {
                let next = approval::ask(hub, &self.record, &self.unit.login, request)?;
                draft.fail(&Error::refused(sentence, next));
            }
        }
        if draft.report.outcome == Outcome::CheckFailed && self.sandbox.interruption().is_none() {
            self.tag_check(hub, "red", draft)?;
        }
        Ok(false)
    }

    fn tag_check(&self, hub: &Hub, colour: &str, draft: &mut DraftReport) -> Result<()> {
        let tag = self.sandbox.run.closing.tag.as_ref().filter(|_| self.branch().is_none());
        let Some(tag) = tag else { return Ok(()) };
        hub.signed_tag(&mut draft.push, &self.base(), tag, colour).map(drop)
    }
}
