//! What a turn attaches to its record, and the notes that say what it could not attach.

use ocx2_protocol::{escape, validate};

use super::Turn;
use super::closing::named;
use super::gate::DraftReport;
use crate::base::error::Result;

const ATTACHED_FILES: usize = 50;
const ATTACHED_BYTES: u64 = 32 << 20;

/// Says what the reader of a process's output had no room for.
pub(super) fn note_of_loss(left_out: usize, long_lines: usize) -> Option<String> {
    match (left_out, long_lines) {
        (0, 0) => None,
        (0, lines) => Some(format!(
            "Lines of output that were longer than 8 MiB and were not read: {lines}. If one of them held \
             the answer, `output.log` has its end."
        )),
        (bytes, _) => Some(format!(
            "The attachment lacks {bytes} bytes from the middle, since the answer is longer than 4 MiB."
        )),
    }
}

impl Turn {
    pub(super) fn attach_files(&self, draft: &mut DraftReport) -> Result<()> {
        let patterns = &self.sandbox.run.closing.attach;
        let Some(wanted) = validate::paths(patterns).ok().filter(|_| !patterns.is_empty()) else {
            return Ok(());
        };
        let tree = self.tree()?;
        let mut paths = tree.root.plain_files()?;
        let from_node = &self.sandbox.run.workspace.node_files;
        paths.retain(|path| wanted.is_match(path) && !from_node.contains_key(path));
        let (mut room, mut surplus, mut empty) = (ATTACHED_FILES, Vec::new(), Vec::new());
        for path in paths {
            if room == 0 {
                surplus.push(path);
                continue;
            }
            match tree.root.read_path(&path, ATTACHED_BYTES) {
                Ok(bytes) if bytes.is_empty() => {
                    empty.push(path);
                    continue;
                }
                Ok(bytes) => draft.attach(&path, bytes),
                Err(why) => {
                    draft.notes.push(format!("Not attached: {}: {why}.", escape::code(&path)))
                }
            }
            room -= 1;
        }
        if !empty.is_empty() {
            draft.notes.push(format!("Not attached, since they are empty: {}.", named(&empty)));
        }
        if !surplus.is_empty() {
            draft.notes.push(format!(
                "Not attached, since a turn attaches at most {ATTACHED_FILES} files: {}. \
                 Pack them into one archive.",
                named(&surplus)
            ));
        }
        Ok(())
    }
}
