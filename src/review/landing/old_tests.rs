//! The tag `old-tests`: whether a change that edits tests passes them as they were before it.
//! Landing runs its usual check once more, on the merged code with the target branch's tests.

use ocx2_protocol::run::Run;
use ocx2_protocol::short;
use ocx2_protocol::signal::{Landing, LandingOutcome, OLD_TESTS_TAG};

use super::check::{CheckResult, How};
use super::line::Line;
use super::{Attempt, LandingResult};
use crate::base::error::Result;
use crate::change::Change;
use crate::hub::Hub;
use crate::workspace::snapshot::Snapshot;

/// What one merge does to the tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TestEdits {
    None,
    /// The merge edits tests, and a person has made or passed it.
    Vouched,
    /// The merge edits tests, and must also pass them as they were.
    Unvouched,
}

/// A merged tree with its base's tests, unless it has them already.
fn with_old_tests(hub: &Hub, merged: &Snapshot) -> Result<Option<Snapshot>> {
    Change::in_snapshot(hub, &hub.settings()?, merged)?.with_old_tests(merged)
}

impl Line<'_> {
    /// Whether the line can take a merge with these edits. One run of the old tests undoes every
    /// edit to them in the line, so it cannot judge a line that also has edits which a person
    /// wants.
    pub(super) fn can_take(&self, edits: TestEdits) -> bool {
        let mut earlier = self.merges.iter().map(|merge| merge.tests);
        edits == TestEdits::None || earlier.all(|it| it == TestEdits::None || it == edits)
    }

    /// Runs the old tests, or gives `None` if no merge needs that. An earlier green tag is never
    /// relied on, since the branch's tests may have changed since.
    pub(super) fn check_old_tests(&self, run: &Run) -> Result<Option<CheckResult>> {
        let unvouched = self.merges.iter().find(|merge| merge.tests == TestEdits::Unvouched);
        let Some(attempt) = unvouched.map(|merge| merge.attempt) else { return Ok(None) };
        let tree = with_old_tests(attempt.hub, &self.tree)?;
        tree.map(|tree| attempt.check(&tree, run, "old-tests.log", How::Confirmed)).transpose()
    }
}

impl Attempt<'_> {
    pub(super) fn test_edits(&self, merged: &Snapshot) -> Result<TestEdits> {
        let Self { hub, candidate, .. } = self;
        if with_old_tests(hub, merged)?.is_none() {
            return Ok(TestEdits::None);
        }
        let is_vouched = candidate.has_persons_word(hub, &hub.result_tags(&candidate.checkin)?)?;
        Ok(if is_vouched { TestEdits::Vouched } else { TestEdits::Unvouched })
    }

    /// Tags the check-in red, so that it waits for a person. Its agent is not asked to mend
    /// anything, because the ticket may have asked for just this change.
    pub(crate) fn hold(&self, result: CheckResult) -> Result<LandingResult> {
        let checkin = &self.candidate.checkin;
        let said = format!(
            "Did not land {}: it edits tests, and fails them as that branch has them. {}. \
             If the tests are meant to change, a person lets it land with `ocx2 audit {} pass`.",
            self.subject(),
            result.sentence(),
            short(checkin),
        );
        let (text, check) = (result.with_notes(said), result.reported());
        let mut push = self.push_with_logs(result.draft)?;
        self.hub.signed_tag(&mut push, checkin, OLD_TESTS_TAG, "red")?;
        if self.record.is_none() {
            self.hub.send(&push)?;
        }
        self.tell(push, text, Landing { check, ..self.landing(LandingOutcome::Held) })
    }
}
