//! The tag `old-tests`: whether a change that edits tests passes them as they were before it.
//! Landing runs its usual check once more, on the merged code with the target branch's tests.

use ocx2_protocol::run::Run;
use ocx2_protocol::signal::{Landing, LandingOutcome, OLD_TESTS_TAG};
use ocx2_protocol::{escape, short};

use super::landing::{CheckResult, Lander, LandingResult};
use crate::base::error::Result;
use crate::change::Change;
use crate::workspace::snapshot::Snapshot;

impl Lander<'_> {
    /// `None` if the merge leaves the tests as they were, or if a person has vouched for it.
    /// An earlier green tag is never relied on, since the branch's tests may have changed since.
    pub fn judge_old_tests(&self, merged: &Snapshot, run: &Run) -> Result<Option<CheckResult>> {
        let Self { hub, candidate, .. } = self;
        if candidate.has_persons_word(hub, &hub.marks(&candidate.checkin)?)? {
            return Ok(None);
        }
        let tree = Change::in_snapshot(hub, &hub.settings()?, merged)?.with_old_tests(merged)?;
        tree.map(|tree| self.judge(&tree, run.clone(), "old-tests.log")).transpose()
    }

    /// Tags the check-in red, so that it waits for a person. Its agent is not asked to mend
    /// anything, because the ticket may have asked for just this change.
    pub fn hold(&self, CheckResult { fault, draft }: CheckResult) -> Result<LandingResult> {
        let checkin = &self.candidate.checkin;
        let said = format!(
            "Did not land {}: it edits tests, and fails them as that branch has them. {}. \
             If the tests are meant to change, a person lets it land with `ocx2 audit {} pass`.",
            self.subject(),
            escape::markdown(&fault.map(|fault| fault.sentence).unwrap_or_default()),
            short(checkin),
        );
        let text = [&[said], &draft.notes[..]].concat().join("\n\n");
        let check = draft.report.check.clone().map(Box::new);
        let mut push = self.parcel_with_logs(draft)?;
        self.hub.signed_tag(&mut push, checkin, OLD_TESTS_TAG, "red")?;
        if self.record.is_none() {
            self.hub.send(&push)?;
        }
        self.tell(push, text, Landing { check, ..self.landing(LandingOutcome::Held) })
    }
}
