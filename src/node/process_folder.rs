//! A folder that one process owns at a time. The lock is on the folder itself, so no file can be
//! deleted to get round it, and the kernel releases it however the process ends.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ocx2_hook::{Wake, locks_on};
use serde::{Deserialize, Serialize};

use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::base::threads::wait_until;

#[derive(Clone, Debug)]
pub struct ProcessFolder(pub PathBuf);

/// What the process says of itself, in a cached file that may be lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProcessInfo {
    pub pid: Option<i32>,
    /// The build that it runs.
    pub program: PathBuf,
}

pub(crate) struct ProcessLock {
    pub wake: Wake,
    folder: File,
    path: PathBuf,
}

impl ProcessLock {
    /// Whether its folder has been deleted, so that nothing can find or wake this process any more.
    pub(crate) fn is_lost(&self) -> bool {
        is_lost(&self.folder, &self.path)
    }
}

/// Whether `path` no longer leads to a folder that was opened there.
pub(crate) fn is_lost(folder: &File, path: &Path) -> bool {
    match (folder.metadata(), path.metadata()) {
        (Ok(own), Ok(found)) => (own.dev(), own.ino()) != (found.dev(), found.ino()),
        (_, found) => found.is_err_and(|error| error.kind() == ErrorKind::NotFound),
    }
}

pub(crate) fn has_ended(pid: impl std::fmt::Display) -> bool {
    !Path::new(&format!("/proc/{pid}")).exists()
}

fn whole(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
}

impl ProcessFolder {
    pub(crate) fn wake_pipe(&self) -> PathBuf {
        self.0.join("wake")
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// Makes this process the folder's owner. `None` if it already has one.
    pub(crate) fn take(&self) -> Result<Option<ProcessLock>> {
        files::make_folder(&self.0)?;
        let folder = File::open(&self.0).at(&self.0)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).at(&self.0),
            Ok(()) => {}
        }
        let info =
            ProcessInfo { pid: Some(std::process::id() as i32), program: std::env::current_exe()? };
        // On a full disk this file cannot be written. The last process's file is then removed, so
        // that it cannot pass for this one's.
        let info_path = self.0.join("process.json");
        files::write_cached(&info_path, &info).or_else(|_| files::remove(&info_path))?;
        let wake = Wake::listen(&self.wake_pipe()).at(self.wake_pipe())?;
        // Unlike the lock above, this one can be looked at without being taken.
        fcntl(&folder, FcntlArg::F_OFD_SETLK(&whole(libc::F_RDLCK))).at(&self.0)?;
        Ok(Some(ProcessLock { wake, folder, path: self.0.clone() }))
    }

    /// The process that is there now.
    pub(crate) fn info(&self) -> Option<ProcessInfo> {
        let mut lock = whole(libc::F_WRLCK);
        fcntl(File::open(&self.0).ok()?, FcntlArg::F_OFD_GETLK(&mut lock)).ok()?;
        let is_held = libc::c_int::from(lock.l_type) != libc::F_UNLCK;
        is_held.then(|| {
            files::read_cached(&self.0.join("process.json"))
                .unwrap_or_else(|| ProcessInfo { pid: holder(&self.0), ..ProcessInfo::default() })
        })
    }

    pub(crate) fn is_there(&self) -> bool {
        self.info().is_some()
    }

    /// Waits until a process is there, or until the one that was `started` for it has ended. That
    /// one also ends if another took the folder first, and then the other is waited for.
    pub(crate) fn await_process(
        &self,
        started: Option<i32>,
        most: Duration,
    ) -> Option<ProcessInfo> {
        let is_taken = || locks_on(&self.0).iter().any(|lock| lock.is_flock);
        wait_until(most, || self.is_there() || (started.is_none_or(has_ended) && !is_taken()));
        self.info()
    }

    /// Whether the process runs, and is in a cgroup where the kernel enforces its turns' limits.
    pub(crate) fn is_in_divided_cgroup(&self) -> bool {
        let pid = self.info().and_then(|info| info.pid);
        pid.is_some_and(|pid| ocx2_sandbox::is_in_divided_cgroup(pid as u32))
    }

    pub(crate) fn poke(&self) -> bool {
        ocx2_hook::poke(&self.wake_pipe())
    }

    /// Ends a process that is there but has lost its wake pipe, so that another can start.
    pub(crate) fn end_if_deaf(&self) {
        if self.is_there() && !self.poke() {
            self.end();
        }
    }

    /// Ends the process, and says whether there was one. Each of our processes can be ended without
    /// losing anything.
    pub(crate) fn end(&self) -> bool {
        let Some(pid) = self.info().and_then(|info| info.pid) else { return false };
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        wait_until(Duration::from_secs(10), || {
            self.info().is_none_or(|info| info.pid != Some(pid))
        });
        true
    }
}

/// The process that holds a folder's lock, by the kernel's own list.
fn holder(folder: &Path) -> Option<i32> {
    let has_it_open = |pid: &i32| {
        let open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.flat_map(|fd| fd.path().read_link()).any(|target| target == folder)
    };
    locks_on(folder).iter().filter(|lock| lock.is_flock).map(|lock| lock.pid).find(has_it_open)
}
