//! Whose fault a red check is, and the checks that need not run because their answer is known.

use ocx2_protocol::evidence::NEW_TESTS_TAG;
use ocx2_protocol::report::{Outcome, RedBase};
use ocx2_protocol::short;
use ocx2_protocol::signal::CI_TAG;
use ocx2_protocol::unit::{Input, InputKind, Unit};

use super::check::{self, Checked};
use super::gate::DraftReport;
use super::{Turn, build};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::workspace::snapshot::Snapshot;

/// For CI: a sentence, if a later check-in that also waits has replaced the one in `inputs`.
pub(super) fn replaced(hub: &Hub, unit: &Unit, inputs: &[Input]) -> Result<Option<String>> {
    let is_ci = unit.run().is_some_and(|it| it.closing.tag.is_some() && !it.closing.commit);
    let is_checkin = |input: &&Input| input.kind == InputKind::Checkin;
    let Some(taken) = inputs.last().filter(is_checkin).filter(|_| is_ci) else { return Ok(None) };
    let branch = hub.repo.branch_of(&taken.hash)?;
    for later in unit.pending.iter().rev().filter(is_checkin).filter(|it| it.hash != taken.hash) {
        if hub.repo.branch_of(&later.hash)? == branch
            && hub.repo.is_ancestor(&taken.hash, &later.hash)?
        {
            let (taken, later) = (short(&taken.hash), short(&later.hash));
            return Ok(Some(format!("{taken} is not checked, because {later} has replaced it.")));
        }
    }
    Ok(None)
}

/// For a reviewer: a sentence, if the check-in in `inputs` was dropped by closing its record.
pub(super) fn dropped(hub: &Hub, unit: &Unit, inputs: &[Input]) -> Result<Option<String>> {
    let is_reviewer = unit.run().is_some_and(|run| run.closing.verdict);
    let taken = inputs.last().filter(|input| is_reviewer && input.kind == InputKind::Checkin);
    let offered = taken.map_or(Ok(None), |input| hub.offer(&input.hash))?;
    let Some(offered) = offered else { return Ok(None) };
    let (checkin, record) = (short(&offered.checkin), short(&offered.record));
    let sentence = format!("{checkin} is not reviewed, because its record {record} is closed.");
    Ok(hub.is_closed(&offered.record)?.then_some(sentence))
}

impl Turn {
    /// Checks the tree of a unit that has no branch, such as CI, and says whether it passed.
    pub(super) fn check_base(
        &self,
        hub: &Hub,
        command: &str,
        draft: &mut DraftReport,
    ) -> Result<bool> {
        if self.sandbox.run.closing.tag.as_deref() == Some(NEW_TESTS_TAG) {
            return self.gather_evidence(hub, command, draft).map(|()| false);
        }
        let snapshot = Snapshot::of(&hub.repo, &self.base())?;
        // An earlier result is never reused for a person's request, or for a second CI under a tag
        // of its own.
        let may_reuse = self.sandbox.run.closing.tag.as_deref() == Some(CI_TAG)
            && self.inputs.last().is_some_and(|input| input.kind == InputKind::Checkin);
        let known = check::known_green(hub, &snapshot, command, Some(&self.unit))?;
        let checked = match known.filter(|_| may_reuse) {
            Some(known) => {
                draft.notes.push(
                    "The check had already passed on this tree, so it did not run again.".into(),
                );
                known
            }
            None => check::run_confirmed(hub, &self.sandbox, &snapshot, command)?,
        };
        self.judge(hub, checked, draft)
    }

    /// Judges the check of an agent's changes, and says whether it passed. A red that would go to
    /// a person is first run once more, and then tried on the base without those changes.
    pub(super) fn judge_changes(
        &self,
        hub: &Hub,
        snapshot: &Snapshot,
        checked: Checked,
        draft: &mut DraftReport,
    ) -> Result<bool> {
        if !self.unit.is_on_last_attempt() {
            return self.judge(hub, checked, draft);
        }
        let checked = check::confirm(hub, &self.sandbox, snapshot, checked)?;
        let (is_red, command) = (checked.is_red(), checked.check.command.clone());
        let has_passed = self.judge(hub, checked, draft)?;
        let base = snapshot.merged.as_ref().unwrap_or(&snapshot.base);
        if is_red && self.check_alone(hub, base, &command)?.is_red() {
            self.blame_base(hub, base, draft)?;
        }
        Ok(has_passed)
    }

    /// If only a new check-in on the red branch has started this turn, checks that one and says
    /// whether it is still red. The process then does not start, so waiting costs no model's turn.
    pub(super) fn is_base_still_red(&self, hub: &Hub, draft: &mut DraftReport) -> Result<bool> {
        let ([Input { kind: InputKind::Base, hash, .. }], Some(command)) =
            (&self.inputs[..], &self.sandbox.run.closing.check)
        else {
            return Ok(false);
        };
        let checked = self.check_alone(hub, hash, command)?;
        if !checked.is_red() {
            return Ok(false);
        }
        self.judge(hub, checked, draft)?;
        self.blame_base(hub, hash, draft).map(|()| true)
    }

    /// Checks a check-in with nothing of the unit's own, not even its build.
    fn check_alone(&self, hub: &Hub, checkin: &str, command: &str) -> Result<Checked> {
        let snapshot = Snapshot::of(&hub.repo, checkin)?;
        if let Some(known) = check::known_green(hub, &snapshot, command, None)? {
            return Ok(known);
        }
        build::forget(&self.sandbox.unit_folder)?;
        check::run(hub, &self.sandbox, &snapshot, command)
    }

    fn blame_base(&self, hub: &Hub, base: &str, draft: &mut DraftReport) -> Result<()> {
        let branch = match hub.repo.branch_of(base)? {
            Some(branch) if !hub.is_author(&self.unit.login, base)? => branch,
            _ => hub.base_branch(Some(&self.unit))?,
        };
        let mut sentence = format!("The check is red on the base {} too.", short(base));
        if !self.sandbox.run.process.manual {
            sentence += &format!(" The work goes on by itself when `{branch}` turns green.");
        }
        draft.end(Outcome::CheckFailed, &sentence);
        draft.report.red_base = Some(RedBase { checkin: base.into(), branch });
        Ok(())
    }
}
