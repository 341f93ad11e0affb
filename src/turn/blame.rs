//! Whose fault a red check is, and the checks that need not run because their answer is known.

use ocx2_protocol::evidence::NEW_TESTS_TAG;
use ocx2_protocol::report::{Outcome, RedBase};
use ocx2_protocol::short;
use ocx2_protocol::signal::CI_TAG;
use ocx2_protocol::unit::{Input, InputKind, Unit};

use super::check::{Checked, Checker};
use super::gate::DraftReport;
use super::{Turn, build};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::workspace::prepared::Prepared;
use crate::workspace::snapshot::Snapshot;

/// Why CI or a reviewer passes over the check-in in `inputs`, if it does: a later one that also
/// waits has replaced it, or its record is closed.
pub(super) fn why_skipped(hub: &Hub, unit: &Unit, inputs: &[Input]) -> Result<Option<String>> {
    let is_checkin = |input: &&Input| input.kind == InputKind::Checkin;
    let Some((taken, run)) = inputs.last().filter(is_checkin).zip(unit.run()) else {
        return Ok(None);
    };
    let (taken, name) = (&taken.hash, short(&taken.hash));
    if run.closing.tag.is_some() && !run.closing.commit {
        let branch = hub.repo.branch_of(taken)?;
        for Input { hash, .. } in unit.pending.iter().rev().filter(is_checkin) {
            if hash != taken
                && hub.repo.branch_of(hash)? == branch
                && hub.repo.is_ancestor(taken, hash)?
            {
                let later = short(hash);
                return Ok(Some(format!(
                    "{name} is not checked, because {later} has replaced it."
                )));
            }
        }
    }
    let Some(offer) = hub.offer(taken)?.filter(|_| run.closing.verdict) else { return Ok(None) };
    let record = short(&offer.record);
    let sentence = format!("{name} is not reviewed, because its record {record} is closed.");
    Ok(hub.is_closed(&offer.record)?.then_some(sentence))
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
        let check = self.checker(hub, &snapshot, command);
        let Some(known) = check.known_green(Some(&self.unit))?.filter(|_| may_reuse) else {
            return self.judge(hub, check.run_confirmed()?, draft);
        };
        let note = "The check had already passed on this tree, so it did not run again.";
        draft.notes.push(note.into());
        self.judge(hub, known, draft)
    }

    /// Checks an agent's changes, and says whether they passed. A red that would go to a person is
    /// first run once more, and then tried on the base without those changes.
    pub(super) fn check_changes(
        &self,
        check: &Checker,
        prepared: Option<&Prepared>,
        draft: &mut DraftReport,
    ) -> Result<bool> {
        let (Checker { hub, snapshot, command, .. }, checked) = (check, check.run_on(prepared)?);
        if !self.unit.is_on_last_attempt() {
            return self.judge(hub, checked, draft);
        }
        let checked = check.confirm(checked)?;
        let (is_red, has_passed) = (checked.is_red(), self.judge(hub, checked, draft)?);
        let base = snapshot.merged.as_ref().unwrap_or(&snapshot.base);
        if is_red && self.check_alone(hub, base, command)?.is_red() {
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
        let check = self.checker(hub, &snapshot, command);
        if let Some(known) = check.known_green(None)? {
            return Ok(known);
        }
        build::forget(&self.sandbox.unit_folder)?;
        check.run()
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
