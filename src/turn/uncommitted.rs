//! Attaches what a turn left uncommitted, so that it can be read from any node.

use ocx2_protocol::escape;
use ocx2_protocol::report::{Outcome, UNCOMMITTED_PATCH};

use super::Turn;
use super::closing::named_changes;
use super::gate::DraftReport;
use crate::base::error::Result;
use crate::change::patch;
use crate::hub::Hub;
use crate::workspace::secret_files;

/// No patch is attached if the changed files, or the patch itself, hold more bytes than these.
const READ_BYTES: usize = 16 << 20;
const PATCH_BYTES: usize = 2 << 20;

impl Turn {
    /// Names the changes that stay in the tree, and attaches their patch. Changes that a guard
    /// refused stay off the hub, and so does a file that may hold a secret.
    pub(super) fn note_uncommitted(&self, hub: &Hub, draft: &mut DraftReport) -> Result<()> {
        let report = &mut draft.report;
        let went_wrong =
            self.branch().and(report.base.as_ref()).is_some() && !report.outcome.is_good();
        if report.checkin.is_some() || (report.files.is_empty() && !went_wrong) {
            return Ok(());
        }
        let mut snapshot = self.snapshot(hub)?;
        report.files = snapshot.changed();
        if report.files.is_empty() {
            return Ok(());
        }
        let files = named_changes(hub, &snapshot)?;
        draft.notes.push(format!("Kept in the tree, not committed: {files}."));
        // A file of the agent's own must not pass for the patch.
        for (name, _) in draft.attachments.iter_mut().filter(|it| it.0 == UNCOMMITTED_PATCH) {
            name.insert_str(0, "./");
        }
        let bytes: usize = snapshot.contents.values().map(Vec::len).sum();
        if draft.report.outcome == Outcome::Refused || bytes > READ_BYTES {
            return Ok(());
        }
        for path in snapshot.changed() {
            let Some(file) = snapshot.files.get(&path) else { continue };
            let bytes = snapshot.content(&hub.repo, &file.hash)?;
            if let Some(what) = secret_files::resembles(&path, &bytes) {
                let name = escape::code(&path);
                draft.notes.push(format!("The patch leaves out {name}: it looks like {what}."));
                snapshot.files.remove(&path);
                snapshot.base_files.remove(&path);
            }
        }
        let patch = patch::write(&hub.repo, &snapshot, &draft.redactor)?;
        if patch.len() <= PATCH_BYTES {
            draft.attach(UNCOMMITTED_PATCH, patch);
        }
        Ok(())
    }
}
