//! Gives up root before bubblewrap starts, and keeps the mounts reachable.
//!
//! A sandbox started by root could read root's files in its mounts, whatever its uid looks like
//! inside. So bubblewrap runs as an unprivileged user. That user cannot pass through a folder such
//! as /root, so root first makes a private mount namespace and shows each such path there under a
//! name that anyone can reach.

use std::ffi::CString;
use std::fs::{self, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, SFlag, mknod};
use nix::sys::wait::waitpid;
use nix::unistd::{Gid, Uid, fork, geteuid, mkdir, setgroups, setresgid, setresuid};
use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::error::{Attempt, Result};

/// No distribution hands this id out, unlike `nobody`, which daemons share. It fits a container's 16 bits.
const UNPRIVILEGED_ID: u32 = 65_530;
/// The folder in which those paths are shown. Every host has it, and bubblewrap needs nothing from
/// it.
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
    host: CString,
    place: CString,
    is_folder: bool,
    tree: Option<OwnedFd>,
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
        let place = Path::new(STAGE).join(self.paths.len().to_string());
        let text =
            |path: &Path| CString::new(path.as_os_str().as_bytes()).trying_to("name a mount");
        let is_folder = host.is_dir();
        self.paths.push(Staged { host: text(host)?, place: text(&place)?, is_folder, tree: None });
        Ok(place)
    }

    /// Makes `command` mount the paths under `STAGE` and give up root, just before it starts.
    pub fn enter_with(mut self, command: &mut Command) {
        let Some((uid, gid)) = self.owner else { return };
        let maps = id_maps((uid, gid));
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        let enter = move || {
            if !self.paths.is_empty() {
                enter_mount_namespace(&maps)?;
                self.set()?;
            }
            setgroups(&[])?;
            setresgid(gid, gid, gid)?;
            Ok(setresuid(uid, uid, uid)?)
        };
        // SAFETY: the closure only makes system calls, on data prepared before the fork; short paths stay on the stack.
        unsafe { command.pre_exec(enter) };
    }

    fn set(&mut self) -> io::Result<()> {
        keep_mounts_from_host()?;
        // Every path is opened before `STAGE` is mounted, since that mount may cover some of them.
        self.paths.iter_mut().try_for_each(Staged::take_up)?;
        mount(Some("tmpfs"), STAGE, Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))?;
        self.paths.iter().try_for_each(Staged::put_down)
    }
}

/// Keeps the mounts that are made in this namespace from appearing on the host.
pub(crate) fn keep_mounts_from_host() -> nix::Result<()> {
    const NONE: Option<&str> = None;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

/// A user namespace's maps, in which root and the sandbox's user stay who they are.
pub(crate) fn id_maps((uid, gid): (u32, u32)) -> [(&'static str, String); 2] {
    [("uid_map", uid), ("gid_map", gid)].map(|(file, id)| (file, format!("0 0 1\n{id} {id} 1\n")))
}

/// Enters a private mount namespace. A container's root often may not mount, except in a user
/// namespace, whose maps only a process outside it can write.
pub(crate) fn enter_mount_namespace(maps: &[(&str, String)]) -> io::Result<()> {
    match unshare(CloneFlags::CLONE_NEWNS) {
        Err(Errno::EPERM) => {}
        other => return Ok(other?),
    }
    let ourselves = open("/proc/self", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
    let (mut entered, announcement) = io::pipe()?;
    // SAFETY: this process has one thread, and the child only makes system calls before it exits.
    if let nix::unistd::ForkResult::Parent { child } = unsafe { fork() }? {
        let result = unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS);
        drop(announcement);
        waitpid(child, None)?;
        return Ok(result?);
    }
    drop(announcement);
    let _ = entered.read(&mut [0]);
    // A map that could not be written shows as a failure to change user.
    for (file, map) in maps {
        if let Ok(file) = openat(&ourselves, *file, OFlag::O_WRONLY, Mode::empty()) {
            let _ = fs::File::from(file).write_all(map.as_bytes());
        }
    }
    // SAFETY: leaves at once, running none of the caller's exit handlers.
    unsafe { libc::_exit(0) }
}

impl Staged {
    fn take_up(&mut self) -> io::Result<()> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE;
        self.tree = Some(open_tree(CWD, self.host.as_c_str(), flags)?);
        Ok(())
    }

    fn put_down(&self) -> io::Result<()> {
        let place = self.place.as_c_str();
        if self.is_folder {
            mkdir(place, Mode::empty())?;
        } else {
            mknod(place, SFlag::S_IFREG, Mode::empty(), 0)?;
        }
        let tree = self.tree.as_ref().ok_or(Errno::EBADF)?;
        Ok(move_mount(tree, c"", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}
