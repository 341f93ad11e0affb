//! Giving up root before bubblewrap starts, without losing the way to the mounts.
//!
//! A sandbox started by root could read root's files in its mounts, whatever its uid looks like inside. So bubblewrap
//! runs as an unprivileged user. That user cannot pass through a folder such as /root, so root first makes a private
//! mount namespace and shows each such path there under a name that anyone can reach.

use std::ffi::CString;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, mknod};
use nix::unistd::{Gid, Uid, geteuid, mkdir, setgroups, setresgid, setresuid};

use crate::error::{Error, Result};
use crate::os::checked;

/// No distribution hands this id out, unlike `nobody`, which daemons share. It fits a container's 16 bits.
const UNPRIVILEGED_ID: u32 = 65_530;
/// Every host has this folder, and bubblewrap needs nothing from it.
const STAGE: &str = "/dev/shm";

/// The host uid and gid that sandboxes run as, if they are not the caller's. It must own what a sandbox writes.
pub fn host_owner() -> Option<(u32, u32)> {
    geteuid().is_root().then_some((UNPRIVILEGED_ID, UNPRIVILEGED_ID))
}

/// The host user of one sandbox, and the paths that it needs help to reach.
pub(crate) struct Stage {
    owner: Option<(u32, u32)>,
    paths: Vec<Staged>,
}

struct Staged {
    tree: OwnedFd,
    place: CString,
    is_folder: bool,
}

impl Stage {
    pub fn new(owner: Option<(u32, u32)>) -> Self {
        Self { owner, paths: Vec::new() }
    }

    /// Whether the sandbox's user may run this file, or pass through this folder.
    pub fn may_run(&self, file: &Metadata) -> bool {
        self.owner
            .is_none_or(|(uid, _)| file.mode() & if file.uid() == uid { 0o100 } else { 0o001 } != 0)
    }

    /// The name by which bubblewrap will find a canonical host path.
    pub fn reach(&mut self, host: &Path) -> Result<PathBuf> {
        let is_open =
            |folder: &Path| fs::metadata(folder).is_ok_and(|folder| self.may_run(&folder));
        if self.owner.is_none()
            || (!host.starts_with(STAGE) && host.ancestors().skip(1).all(is_open))
        {
            return Ok(host.into());
        }
        let place = format!("{STAGE}/{}", self.paths.len());
        let staged = Staged::new(host, &place).map_err(|cause| {
            Error::new(
                format!("cannot show {} to the sandbox's unprivileged user: {cause}", host.display()),
                "Run ocx2 as a plain user, give root CAP_SYS_ADMIN, or use a path whose parents anyone may enter.",
            )
        })?;
        self.paths.push(staged);
        Ok(place.into())
    }

    /// Makes `command` set the stage and give up root just before it starts.
    pub fn enter_with(self, command: &mut Command) {
        let Some((uid, gid)) = self.owner else { return };
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        let enter = move || {
            self.set()?;
            setgroups(&[])?;
            setresgid(gid, gid, gid)?;
            Ok(setresuid(uid, uid, uid)?)
        };
        // SAFETY: the closure only makes system calls, on data prepared before the fork; short paths stay on the stack.
        unsafe { command.pre_exec(enter) };
    }

    fn set(&self) -> io::Result<()> {
        if self.paths.is_empty() {
            return Ok(());
        }
        const NONE: Option<&str> = None;
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
        mount(Some("tmpfs"), STAGE, Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))?;
        self.paths.iter().try_for_each(Staged::attach)
    }
}

impl Staged {
    fn new(host: &Path, place: &str) -> io::Result<Self> {
        let name = CString::new(host.as_os_str().as_bytes())?;
        let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;
        // SAFETY: `name` outlives the call, which returns a new descriptor that nothing else owns.
        let tree = unsafe {
            let tree =
                checked(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, name.as_ptr(), flags))?;
            OwnedFd::from_raw_fd(tree as RawFd)
        };
        Ok(Self { tree, place: CString::new(place)?, is_folder: host.is_dir() })
    }

    fn attach(&self) -> io::Result<()> {
        let place = self.place.as_c_str();
        if self.is_folder {
            mkdir(place, Mode::empty())?;
        } else {
            mknod(place, SFlag::S_IFREG, Mode::empty(), 0)?;
        }
        let (tree, flags) = (self.tree.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: both strings are terminated and outlive the call.
        checked(unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                tree,
                c"".as_ptr(),
                libc::AT_FDCWD,
                place.as_ptr(),
                flags,
            )
        })
        .map(drop)
    }
}
