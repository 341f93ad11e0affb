//! Attaches what a turn left uncommitted, so that it can be read from any node.

use ocx2_protocol::escape;
use ocx2_protocol::report::{Outcome, UNCOMMITTED_PATCH};

use super::Turn;
use super::gate::DraftReport;
use crate::base::error::Result;
use crate::change::patch;
use crate::hub::Hub;
use crate::workspace::secret_files;

/// The most bytes of the changed files. The next limit is that of the patch.
const READ_BYTES: usize = 16 << 20;
const PATCH_BYTES: usize = 2 << 20;

impl Turn {
    /// Attaches the patch. Changes that a guard refused stay off the hub, and so does a file that
    /// may hold a secret.
    pub(super) fn attach_uncommitted(&self, hub: &Hub, draft: &mut DraftReport) -> Result<()> {
        // A file of the agent's own must not pass for the patch.
        for (name, _) in draft.attachments.iter_mut().filter(|it| it.0 == UNCOMMITTED_PATCH) {
            name.insert_str(0, "./");
        }
        if draft.report.outcome == Outcome::Refused {
            return Ok(());
        }
        let mut snapshot = self.snapshot(hub)?;
        if snapshot.contents.values().map(Vec::len).sum::<usize>() > READ_BYTES {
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
