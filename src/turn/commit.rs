//! The closing of a unit that has a branch: a check-in of checked changes, on the branch's tip.

use ocx2_protocol::report::Outcome;
use ocx2_protocol::text::summary;
use ocx2_protocol::{escape, short};

use super::check::Checked;
use super::closing::{named, named_changes};
use super::gate::DraftReport;
use super::{Checkout, Turn, guards};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::threads::locked;
use crate::change::Change;
use crate::git::commit::{inert, subject};
use crate::hub::Hub;
use crate::workspace::snapshot::Snapshot;

/// How often changes are checked anew because someone committed to the branch meanwhile.
const CHECKS: usize = 3;
/// Begins the note of a report that names the ignored paths.
pub(crate) const LEFT_OUT: &str = "Left out, since they are ignored: ";

impl Turn {
    pub(crate) fn close_branch(
        &self,
        hub: &Hub,
        branch: String,
        draft: &mut DraftReport,
    ) -> Result<()> {
        let (notes, attachments) = (draft.notes.len(), draft.attachments.len());
        for _ in 0..CHECKS {
            let Some(snapshot) = self.checked(hub, draft)? else { return Ok(()) };
            if hub.repo.branch_tip(&branch)?.is_none_or(|tip| tip == snapshot.base) {
                return self.commit(hub, &snapshot, branch, draft);
            }
            draft.notes.truncate(notes);
            draft.attachments.truncate(attachments);
            (draft.report.check, draft.report.files) = (None, Vec::new());
        }
        let message = format!("`{branch}` moved during each of {CHECKS} checks");
        Err(Error::failed(message, "write here again when it is quieter"))
    }

    /// Takes in the branch's tip, and gives the tree's changes if they pass the check.
    fn checked(&self, hub: &Hub, draft: &mut DraftReport) -> Result<Option<Snapshot>> {
        let conflicts = self.follow(hub, false)?;
        draft.report.base = Some(self.base());
        if let Some(path) = conflicts.first() {
            let said = format!("`{path}` conflicts with a check-in that came during this turn.");
            draft.end(Outcome::CheckFailed, &said);
            return Ok(None);
        }
        let (mut snapshot, checkout) = (self.snapshot(hub)?, locked(&self.checkout).clone());
        let closing = &self.sandbox.run.closing;
        let check = closing.check.as_ref().filter(|_| closing.commit);
        let has_changes = checkout.merged.is_some() || !snapshot.changed().is_empty();
        let mut prepared = None;
        if let Some(check) = check.filter(|_| has_changes) {
            prepared = match self.set_up_for(hub, &mut snapshot, false)? {
                Ok(prepared) => prepared,
                Err(fault) => {
                    return self
                        .judge(hub, Checked::not_set_up(check, *fault), draft)
                        .map(|_| None);
                }
            };
        }
        draft.report.files = snapshot.changed();
        for (path, why) in snapshot.left_out.iter().take(20) {
            draft.notes.push(format!("Left out {}: {why}.", escape::code(path)));
        }
        // A turn that changed nothing names the ignored paths only if they differ from the last
        // ones named.
        let last_named = self.sandbox.unit_folder.0.join("ignored.json");
        let has_news = || files::read_cached(&last_named).as_ref() != Some(&snapshot.ignored);
        if !snapshot.ignored.is_empty() && (has_changes || has_news()) {
            let paths = named(&snapshot.ignored);
            draft.notes.push(format!("{LEFT_OUT}{paths}."));
            files::write_cached(&last_named, &snapshot.ignored)?;
        }
        if draft.report.files.is_empty() && checkout.merged.is_none() {
            // Taking the other side of a conflict leaves nothing to commit.
            if !checkout.conflicts.is_empty() {
                Checkout { base: checkout.base, ..Checkout::default() }
                    .write(&self.sandbox.unit_folder)?;
            }
            return Ok(None);
        }
        let Some(check) = check else {
            let why = if closing.commit { "No check is named" } else { "This run commits nothing" };
            draft.end(Outcome::Unchecked, &format!("{why}, so the changes stay in the tree."));
            return Ok(None);
        };
        if !guards::allow(hub, self, &snapshot, &checkout, draft)? {
            return Ok(None);
        }
        let check = self.checker(hub, &snapshot, check);
        Ok(self.check_changes(&check, prepared.as_ref(), draft)?.then_some(snapshot))
    }

    fn commit(
        &self,
        hub: &Hub,
        snapshot: &Snapshot,
        branch: String,
        draft: &mut DraftReport,
    ) -> Result<()> {
        let checkout = locked(&self.checkout).clone();
        let check = self.sandbox.run.closing.check.as_deref().unwrap_or_default();
        let expression =
            Some(summary(&draft.redactor.text(&draft.answer))).filter(|it| !it.is_empty());
        let expression = expression
            .unwrap_or_else(|| summary(&format!("Change {}", draft.report.files.join(", "))));
        let comment = format!(
            "Intent: {} [{}]\nExpression: {}\nDemonstrates: {} passed in a fresh sandbox",
            escape::comment(&subject(&self.record.title)),
            short(&self.record.hash),
            escape::comment(&inert(&expression)),
            escape::comment(&summary(check)),
        );
        let parents = (&*snapshot.base, checkout.merged.as_deref());
        let checkin = snapshot.commit(&hub.repo, &mut draft.push, &branch, &comment, parents)?;
        let (link, on, passed) =
            (escape::link(&checkin), escape::code(&branch), escape::code(check));
        let mut notes = vec![format!("Committed {link} on {on}; {passed} passed.")];
        if !checkout.conflicts.is_empty() {
            let paths = Vec::from_iter(checkout.conflicts);
            notes.push(format!("It settles merge conflicts in {}.", named(&paths)));
        }
        if !draft.report.files.is_empty() {
            notes.push(format!("Files: {}.", named_changes(hub, snapshot)?));
        }
        // A setting with a bad pattern holds up the landing, and must not cost the commit too.
        draft.report.notices = notices(hub, snapshot, check).ok();
        let said = draft.report.notices.iter().flatten();
        notes.extend(said.map(|notice| escape::markdown(&format!("It {notice}."))));
        draft.notes.splice(..0, notes);
        (draft.report.outcome, draft.report.summary) = (Outcome::Committed, expression);
        (draft.report.checkin, draft.report.branch) = (Some(checkin), Some(branch));
        Ok(())
    }
}

/// What a reviewer should know of all that the branch would bring to the main one.
fn notices(hub: &Hub, snapshot: &Snapshot, check: &str) -> Result<Vec<String>> {
    let main = hub.repo.main_tip()?;
    let start_of = |checkin: &String| hub.repo.common_ancestor(&main, checkin);
    let mut start = start_of(&snapshot.base)?.unwrap_or(main.clone());
    if let Some(merged) = snapshot.merged.as_ref().map(start_of).transpose()?.flatten()
        && hub.repo.is_ancestor(&start, &merged)?
    {
        start = merged;
    }
    let mut change = Change::in_snapshot(hub, &hub.settings()?, snapshot)?;
    change.old = hub.repo.files(&start)?;
    change.notices(check)
}
