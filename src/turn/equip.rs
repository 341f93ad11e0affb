//! Set-up and the check as a turn uses them: the agent's own tree follows what was prepared.

use std::sync::Arc;

use ocx2_fossil::Files;
use ocx2_protocol::report::Outcome;
use ocx2_protocol::run::InputForm;
use ocx2_protocol::signal::CUT_OFF;
use ocx2_protocol::text::quoted;
use ocx2_sandbox::Overlays;

use super::build::Laid;
use super::check::Checked;
use super::fault::{Cause, Fault};
use super::gate::DraftReport;
use super::setup::{self, SetUp, approval};
use super::{Turn, missing};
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
    pub prepared: Option<(Prepared, Files)>,
    /// A section for the prompt, if set-up failed.
    pub failure: Option<String>,
}

impl Turn {
    /// Sets up for the process, and says whether that may start. It may not while a program is
    /// missing, since no check could then pass.
    pub(crate) fn set_up(&self, hub: &Hub, draft: &mut DraftReport) -> Result<bool> {
        if self.is_base_still_red(hub, draft)? {
            return Ok(false);
        }
        let check = self.sandbox.run.closing.check.as_deref().unwrap_or_default();
        // A person at the keyboard can do useful work without the check's programs.
        let lacking = if self.is_by_hand() { None } else { missing::fault(&self.sandbox)? };
        let fault = if lacking.is_some() { lacking } else { self.run_steps(hub)? };
        let failed = match fault {
            Some(fault) => Some(Checked::not_set_up(check, fault)),
            None => self.check_lacking_program_of_script(hub)?,
        };
        let Some(checked) = failed else { return Ok(true) };
        self.judge(hub, checked, draft)?;
        draft.report.check.take_if(|check| check.command.is_empty());
        Ok(false)
    }

    /// Runs the steps, and gives the fault that keeps the process from starting. A process that
    /// could mend the fault starts all the same, on what was prepared for the main branch.
    fn run_steps(&self, hub: &Hub) -> Result<Option<Fault>> {
        let run = &self.sandbox.run;
        if run.workspace.steps.is_empty() {
            return Ok(None);
        }
        let mut snapshot = self.snapshot(hub).or_else(|_| Snapshot::of(&hub.repo, &self.base()))?;
        let has_own_work = self.branch().is_some()
            && (self.unit.checkin.is_some() || !snapshot.changed().is_empty());
        let can_be_told = run.process.input == InputForm::Prompt || self.manual.command.is_some();
        let (prepared, failure) = match self.set_up_for(hub, &mut snapshot, false)? {
            Ok(prepared) => (prepared, None),
            Err(fault) => {
                let is_about_files = matches!(fault.cause, Cause::Files | Cause::NeedsApproval(_));
                if !(has_own_work || run.closing.verdict || (is_about_files && can_be_told)) {
                    return Ok(Some(*fault));
                }
                let said = quoted(&fault.sentence) + &quoted(&fault.step_tail());
                let section = format!("## Set-up failed, so packages may be missing\n\n{said}");
                (setup::prepared_for_tip(hub, &self.sandbox)?, Some(section))
            }
        };
        let prepared = prepared.map(|it| (it, snapshot.files));
        *locked(&self.equipment) = Equipment { prepared, failure };
        Ok(None)
    }

    /// Puts the agent's tree on the prepared tree, for as long as the result is kept.
    pub(super) fn open_tree(&self) -> Result<Option<Arc<Overlays>>> {
        let equipment = locked(&self.equipment);
        let Some((prepared, files)) = &equipment.prepared else { return Ok(None) };
        WorkingCopy::within(&self.sandbox.unit_folder.0).open(prepared, files)
    }

    /// Sets up for a snapshot of the agent's tree. A lock file that this rewrites joins the tree
    /// and the snapshot. With `is_in_use`, the process is running, and gets the new packages at once.
    pub(super) fn set_up_for(
        &self,
        hub: &Hub,
        snapshot: &mut Snapshot,
        is_in_use: bool,
    ) -> SetUp<Option<Prepared>> {
        let mut prepared = match setup::prepared_for(hub, &self.sandbox, snapshot)? {
            Ok(Some(prepared)) if self.branch().is_some() => prepared,
            other => return Ok(other),
        };
        let copy = WorkingCopy::within(&self.sandbox.unit_folder.0);
        if !prepared.facts.rewritten.is_empty() {
            copy.copy_in(&prepared, &prepared.facts.rewritten)?;
            *snapshot = self.snapshot(hub)?;
            prepared.add_key(setup::key(hub, &self.sandbox, &snapshot.files)?)?;
        }
        if is_in_use {
            copy.update(&prepared, &snapshot.files)?;
        }
        Ok(Ok(Some(prepared)))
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
        let mut snapshot = self.snapshot(hub)?;
        match self.set_up_for(hub, &mut snapshot, true)? {
            Ok(prepared) => {
                trial(&mut snapshot)?;
                self.checker(hub, &snapshot, command).run_on(prepared.as_ref())
            }
            Err(fault) => Ok(Checked::not_set_up(command, *fault)),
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
        let prepared = prepared.map_err(|it| Error::failed(it.sentence, "mend that first"))?;
        let command = self.sandbox.run.closing.check.as_deref().unwrap_or_default();
        let laid = self.checker(hub, &snapshot, command).lay_out(prepared.as_ref(), true)?;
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
