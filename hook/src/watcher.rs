//! Notices writes to a repository file, in either journal mode.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent};

use crate::locks_on;

/// Milliseconds after the last write at which to look again. In WAL mode a commit becomes
/// visible through shared memory, after the disk has synced and with no event of its own.
const LOOKS: [u64; 9] = [1, 3, 8, 20, 50, 150, 500, 1_500, 5_000];
/// The interval of further looks, for as long as a slow disk keeps the writer from finishing.
const WHILE_WRITING: Duration = Duration::from_secs(1);
/// The byte of the shared memory file that SQLite's one writer locks.
const WRITE_LOCK: u64 = 120;

#[derive(Debug)]
pub struct Watcher {
    inotify: Inotify,
    names: [OsString; 2],
    shared_memory: PathBuf,
    /// The times of the looks that are still to come, soonest last.
    looks: Mutex<Vec<Instant>>,
}

impl Watcher {
    pub fn new(repository: &Path) -> io::Result<Self> {
        let repository = repository.canonicalize()?;
        let (Some(folder), Some(name)) = (repository.parent(), repository.file_name()) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let (mut log, mut shared_memory) = (name.to_owned(), name.to_owned());
        log.push("-wal");
        shared_memory.push("-shm");
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        // The folder is watched, since the log file comes and goes. Creating and closing are left
        // out, because readers do both too.
        inotify.add_watch(folder, AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_MOVED_TO)?;
        let (names, shared_memory) = ([name.to_owned(), log], folder.join(shared_memory));
        Ok(Self { inotify, names, shared_memory, looks: Mutex::default() })
    }

    /// Whether the repository was written or another look is due. Never blocks.
    pub fn changed(&self) -> io::Result<bool> {
        let mut written = false;
        loop {
            match self.inotify.read_events() {
                Ok(events) => written |= events.iter().any(|event| self.concerns(event)),
                Err(Errno::EAGAIN) => break,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let now = Instant::now();
        let mut looks = self.looks();
        if written {
            *looks = LOOKS.iter().rev().map(|&after| now + Duration::from_millis(after)).collect();
        }
        let owed = looks.len();
        looks.retain(|&look| look > now);
        let due = looks.len() < owed;
        if due && looks.is_empty() && self.has_writer() {
            looks.push(now + WHILE_WRITING);
        }
        Ok(written || due)
    }

    /// The longest that a caller's own poll may sleep before it calls `changed`. None when idle.
    pub fn next_look(&self) -> Option<Duration> {
        self.looks().last().map(|look| look.saturating_duration_since(Instant::now()))
    }

    /// Blocks until `changed` (true) or until the timeout passes (false).
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<bool> {
        let deadline = crate::deadline_after(timeout);
        while !self.changed()? {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(false);
            }
            let look = self.looks().last().copied();
            crate::readable(self.as_fd(), deadline.into_iter().chain(look).min())?;
        }
        Ok(true)
    }

    fn concerns(&self, event: &InotifyEvent) -> bool {
        event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW)
            || event.name.as_ref().is_some_and(|name| self.names.contains(name))
    }

    /// Asks the kernel's list, since closing the file would drop this process's own locks on it.
    fn has_writer(&self) -> bool {
        locks_on(&self.shared_memory)
            .iter()
            .any(|lock| lock.is_write && lock.first_byte == WRITE_LOCK)
    }

    fn looks(&self) -> MutexGuard<'_, Vec<Instant>> {
        self.looks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
