//! The closing of a unit that has a branch: a check-in of checked changes, on the branch's tip.

use super::check::Checked;
use super::closing::named;
use super::equip::Ready;
use super::gate::{Closed, summary};
use super::{Checkout, Turn, guards, locked};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::protocol::report::Outcome;
use crate::protocol::{inert, short};
use crate::workspace::snapshot::Snapshot;

/// How often changes are checked anew because someone committed to the branch meanwhile.
const CHECKS: usize = 3;

impl Turn {
    pub(super) fn close_branch(
        &self,
        hub: &Hub,
        branch: String,
        closed: &mut Closed,
    ) -> Result<()> {
        let (notes, attachments) = (closed.notes.len(), closed.attachments.len());
        for _ in 0..CHECKS {
            let Some(snapshot) = self.checked(hub, closed)? else { return Ok(()) };
            if hub.repo.branch_tip(&branch)?.is_none_or(|tip| tip == snapshot.base) {
                return self.commit(hub, &snapshot, branch, closed);
            }
            closed.notes.truncate(notes);
            closed.attachments.truncate(attachments);
            (closed.report.check, closed.report.files) = (None, Vec::new());
        }
        Err(Error::failed(
            format!("`{branch}` moved during each of {CHECKS} checks"),
            "write here again when it is quieter",
        ))
    }

    /// Takes in the branch's tip, and gives the tree's changes if they pass the check.
    fn checked(&self, hub: &Hub, closed: &mut Closed) -> Result<Option<Snapshot>> {
        let conflicts = self.follow(hub, false)?;
        closed.report.base = Some(self.base());
        if let Some(path) = conflicts.first() {
            let said = format!("`{path}` conflicts with a check-in that came during this turn.");
            closed.end(Outcome::CheckFailed, &said);
            return Ok(None);
        }
        let (snapshot, checkout) = (self.snapshot(hub)?, locked(&self.checkout).clone());
        let closing = &self.site.run.closing;
        let check = closing.check.as_ref().filter(|_| closing.commit);
        let has_changes = checkout.merged.is_some() || !snapshot.changed().is_empty();
        let Ready { snapshot, prepared } = match check.filter(|_| has_changes) {
            None => Ready { snapshot, prepared: None },
            Some(check) => match self.set_up_for(hub, snapshot, false)? {
                Ok(ready) => ready,
                Err(failure) => {
                    self.judge(hub, Checked::not_set_up(check, failure.fault), closed)?;
                    return Ok(None);
                }
            },
        };
        closed.report.files = snapshot.changed();
        for (path, why) in snapshot.left_out.iter().take(20) {
            closed.notes.push(format!("Left out {}: {why}.", inert::code(path)));
        }
        if closed.report.files.is_empty() && checkout.merged.is_none() {
            // Taking the other side of a conflict leaves nothing to commit.
            if !checkout.conflicts.is_empty() {
                Checkout { base: checkout.base, ..Checkout::default() }.write(&self.site.place)?;
            }
            return Ok(None);
        }
        let Some(check) = check else {
            let why = if closing.commit { "No check is named" } else { "This run commits nothing" };
            closed.end(Outcome::Unchecked, &format!("{why}, so the changes stay in the tree."));
            return Ok(None);
        };
        if !guards::allow(hub, self, &snapshot, &checkout, closed)? {
            return Ok(None);
        }
        let checked = super::check::run_on(hub, &self.site, &snapshot, prepared.as_ref(), check)?;
        Ok(self.judge(hub, checked, closed)?.then_some(snapshot))
    }

    fn commit(
        &self,
        hub: &Hub,
        snapshot: &Snapshot,
        branch: String,
        closed: &mut Closed,
    ) -> Result<()> {
        let checkout = locked(&self.checkout).clone();
        let check = self.site.run.closing.check.as_deref().unwrap_or_default();
        let expression =
            Some(summary(&closed.redactor.text(&closed.answer))).filter(|it| !it.is_empty());
        let expression = expression
            .unwrap_or_else(|| summary(&format!("Change {}", closed.report.files.join(", "))));
        let comment = format!(
            "Intent: {} [{}]\nExpression: {}\nDemonstrates: {} passed in a fresh sandbox",
            inert::comment(&summary(&self.record.title)),
            short(&self.record.hash),
            inert::comment(&expression),
            inert::comment(&summary(check)),
        );
        let checkin = snapshot.commit(
            &hub.repo,
            &mut closed.parcel,
            &branch,
            &comment,
            checkout.merged.as_deref(),
        )?;
        closed.notes.insert(
            0,
            format!(
                "Committed [{0}]({0}) on {1}; {2} passed.",
                short(&checkin),
                inert::code(&branch),
                inert::code(check)
            ),
        );
        let binaries = new_binaries(snapshot);
        if !binaries.is_empty() {
            closed.notes.insert(1, format!("It adds binary files: {}.", named(&binaries)));
        }
        if !checkout.conflicts.is_empty() {
            let paths = Vec::from_iter(checkout.conflicts);
            closed.notes.insert(1, format!("It settles merge conflicts in {}.", named(&paths)));
        }
        (closed.report.outcome, closed.report.summary) = (Outcome::Committed, expression);
        (closed.report.checkin, closed.report.branch) = (Some(checkin), Some(branch));
        Ok(())
    }
}

/// The added files that no diff can show a reviewer.
fn new_binaries(snapshot: &Snapshot) -> Vec<String> {
    let is_new_binary = |path: &String| {
        let bytes = snapshot.files.get(path).and_then(|file| snapshot.contents.get(&file.hash));
        !snapshot.base_files.contains_key(path) && bytes.is_some_and(|bytes| bytes.contains(&0))
    };
    snapshot.changed().into_iter().filter(is_new_binary).collect()
}
