//! The node's cap on parallel turns. Each turn, running or waiting, holds a lock on one file whose
//! name is its place in line, so a crash gives up its place by itself.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Node;
use crate::error::{AtPath, Result};
use crate::files;
use crate::trust::keys::random_hex;

/// Sorts before every waiting turn.
const RUNNING: &str = "0-";
/// Fossil's own priorities, most urgent first. Any other counts as medium.
const PRIORITIES: [&str; 5] = ["immediate", "high", "medium", "low", "zero"];

pub struct Slot {
    folder: PathBuf,
    path: PathBuf,
    cap: usize,
    _lock: File,
}

/// One digit, from 1.
fn rank(priority: &str) -> usize {
    PRIORITIES.iter().position(|it| priority.trim().eq_ignore_ascii_case(it)).unwrap_or(2) + 1
}

impl Slot {
    /// Joins the line. `wake` is poked when it may have moved.
    pub fn wait_for(node: &Node, priority: &str, since: i64, wake: &Path) -> Result<Self> {
        let folder = node.folder.join("turns");
        // The hub's clock gives only seconds, so the time of joining breaks a tie.
        let (rank, joined) = (rank(priority), jiff::Timestamp::now().as_microsecond());
        let path = folder.join(format!("{rank}-{since:012}-{joined:020}-{}", random_hex(6)));
        let _line = files::lock(&folder.with_extension("lock"))?;
        let lock = files::lock(&path)?;
        fs::write(&path, wake.as_os_str().as_bytes()).at(&path)?;
        crate::fault::point("queued", "slot");
        Ok(Self { folder, path, cap: node.policy.parallel_turns, _lock: lock })
    }

    /// Moves to its place under the priority that its ticket has now.
    pub fn follow(&mut self, priority: &str) -> Result<()> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let moved = self.folder.join(format!("{}{}", rank(priority), &name[1..]));
        if moved != self.path {
            let _line = files::lock(&self.folder.with_extension("lock"))?;
            if fs::rename(&self.path, &moved).is_ok() {
                self.path = moved;
            }
        }
        Ok(())
    }

    /// The turns that may run now, in order, without those whose process has died.
    fn front(&self) -> Result<Vec<PathBuf>> {
        let mut line: Vec<_> =
            fs::read_dir(&self.folder).at(&self.folder)?.flatten().map(|it| it.path()).collect();
        line.sort();
        let is_alive = |path: &PathBuf| {
            let is_dead = File::open(path).is_ok_and(|file| file.try_lock().is_ok());
            !(is_dead && fs::remove_file(path).is_ok())
        };
        Ok(line.into_iter().filter(is_alive).take(self.cap).collect())
    }

    /// Starts running, if its turn has come.
    pub fn try_start(&mut self) -> Result<bool> {
        let _line = files::lock(&self.folder.with_extension("lock"))?;
        if self.path.exists() && !self.front()?.contains(&self.path) {
            return Ok(false);
        }
        let running = self.folder.join(format!("{RUNNING}{}", random_hex(6)));
        if fs::rename(&self.path, &running).is_ok() {
            self.path = running;
        }
        crate::fault::point("taken", "slot");
        Ok(true)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _line = files::lock(&self.folder.with_extension("lock"));
        crate::fault::point("freeing", "slot");
        let _ = fs::remove_file(&self.path);
        crate::fault::point("freed", "slot");
        let is_waiting = |path: &PathBuf| {
            !path.file_name().is_some_and(|it| it.as_bytes().starts_with(RUNNING.as_bytes()))
        };
        for wake in self.front().into_iter().flatten().filter(is_waiting).flat_map(fs::read) {
            ocx2_hook::poke(Path::new(std::ffi::OsStr::from_bytes(&wake)));
        }
    }
}
