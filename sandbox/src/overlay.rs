//! Shows a shared folder's files under a sandbox's own, so that no byte has to be copied.
//!
//! Each overlay is mounted on its own upper folder, in a mount namespace that only descriptors keep
//! alive. The host therefore sees no mount, nothing is left to unmount after a crash, and several
//! sandboxes can share one overlay.

use std::fs::{self, File};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::error::{Attempt, Result};
use crate::{channel, host_user, os};

const FLAG: &str = "--mount-overlays";
const USER_NAMESPACE: &str = "/proc/self/ns/user";

/// One overlay. All three folders exist, and the last two are on one file system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layers {
    /// The lower folder, which is never changed.
    pub shared: PathBuf,
    /// The upper folder, which takes every change.
    pub own: PathBuf,
    /// An empty folder for the kernel's use.
    pub work: PathBuf,
}

/// Mounted overlays. They go away when this and every sandbox that uses them have gone.
#[derive(Debug)]
pub struct Overlays {
    /// The user namespace that owns the mounts, unless it is the caller's.
    user: Option<OwnedFd>,
    mounts: OwnedFd,
    /// Each `own` folder, and the top of the overlay that covers it.
    tops: Vec<(PathBuf, OwnedFd)>,
}

impl Overlays {
    /// Fails where the kernel, the file system or the host's rules allow no overlay.
    pub fn mount(layers: &[Layers]) -> Result<Self> {
        let (channel, far_end) = UnixStream::pair().trying_to("make a socket pair")?;
        let mut command = Command::new("/proc/self/exe");
        command.arg(FLAG).env_clear().stdin(OwnedFd::from(far_end));
        os::detach(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let mut helper = command.spawn().trying_to("start the program that mounts overlays")?;
        drop(command);
        let reply = channel::send(&channel, &layers, &[])
            .and_then(|()| channel::receive::<Result<bool>>(&channel));
        let _ = helper.wait();
        let (has_own_user, list) = reply.trying_to("mount an overlay")?;
        let mut list = list.into_iter();
        let user = if has_own_user? { list.next() } else { None };
        let mounts = list.next().ok_or("it is missing").trying_to("take a mount namespace")?;
        Ok(Self { user, mounts, tops: layers.iter().map(|it| it.own.clone()).zip(list).collect() })
    }

    /// The path through which this process sees what a sandbox sees at the host path `path`.
    pub fn view(&self, path: &Path) -> PathBuf {
        let under = |(own, top): &(_, _)| Some(os::path_of(top).join(path.strip_prefix(own).ok()?));
        self.tops.iter().find_map(under).unwrap_or_else(|| path.into())
    }

    /// Makes `command` start where the overlays are mounted.
    pub(crate) fn enter_with(&self, command: &mut Command) -> Result<()> {
        let user = self.user.as_ref().map(OwnedFd::try_clone).transpose();
        let user = user.trying_to("copy a descriptor")?;
        let mounts = self.mounts.try_clone().trying_to("copy a descriptor")?;
        let enter = move || {
            user.iter().try_for_each(|user| setns(user, CloneFlags::CLONE_NEWUSER))?;
            Ok(setns(&mounts, CloneFlags::CLONE_NEWNS)?)
        };
        // SAFETY: the closure only makes system calls, on descriptors that it owns.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}

/// In the process that [`Overlays::mount`] starts, does the mounting and never returns.
pub(crate) fn enter_if_helper() {
    if std::env::args_os().nth(1).is_none_or(|word| word != FLAG) {
        return;
    }
    // SAFETY: the caller made standard input the channel, and nothing else in this process will use it.
    let channel = unsafe { UnixStream::from_raw_fd(0) };
    let served = channel::receive::<Vec<Layers>>(&channel).and_then(|(layers, _)| {
        let (reply, list) = match mount_all(&layers).trying_to("mount an overlay") {
            Ok((has_own_user, list)) => (Ok(has_own_user), list),
            Err(error) => (Err(error), Vec::new()),
        };
        channel::send(&channel, &reply, &list)
    });
    std::process::exit(served.is_err().into());
}

/// Says whether a user namespace had to be made, and gives the descriptors of [`Overlays`] in order.
fn mount_all(layers: &[Layers]) -> io::Result<(bool, Vec<OwnedFd>)> {
    let first_user = fs::metadata(USER_NAMESPACE)?.ino();
    enter_namespaces()?;
    host_user::keep_mounts_from_host()?;
    let has_own_user = fs::metadata(USER_NAMESPACE)?.ino() != first_user;
    let mut list = Vec::from_iter(has_own_user.then(|| File::open(USER_NAMESPACE)).transpose()?);
    list.push(File::open("/proc/self/ns/mnt")?);
    for Layers { shared, own, work } in layers {
        // The options name descriptors, since a comma or a colon in a path would end it.
        let folders = [File::open(shared)?, File::open(own)?, File::open(work)?];
        let [lower, upper, work] =
            folders.each_ref().map(|it| os::path_of(it).display().to_string());
        // Without `volatile`, unmounting would wait until the whole file system is on the disk.
        let options =
            format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(Some("overlay"), own, Some("overlay"), flags, Some(&*options))?;
        list.push(File::open(own)?);
    }
    Ok((has_own_user, list.into_iter().map(Into::into).collect()))
}

fn enter_namespaces() -> io::Result<()> {
    if let Some(owner) = host_user::host_owner() {
        return host_user::enter_mount_namespace(&host_user::id_maps(owner));
    }
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}
