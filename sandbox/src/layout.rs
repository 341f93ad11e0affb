//! What a sandbox sees, as bubblewrap's arguments and as Landlock's grants.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use crate::error::{Attempt, Error, Result};
use crate::file_rules::Grant;
use crate::host_user::Stage;
use crate::system::{HOSTNAME, INSIDE_ID};
use crate::{Access, Mount, PROGRAM, Sandbox};

const SCRATCH_BYTES: u64 = 2 << 30;
const SHARED_MEMORY_BYTES: u64 = 1 << 30;
/// The folder in the sandbox that holds the caller's own sockets.
const RUN: &str = "/run/ocx2";

#[derive(Default)]
pub(crate) struct Layout {
    pub arguments: Vec<OsString>,
    /// Descriptors that the arguments name.
    pub files: Vec<File>,
    pub grants: Vec<(PathBuf, Grant)>,
    pub scratch: Vec<PathBuf>,
}

impl Layout {
    pub fn of(sandbox: &Sandbox, stage: &mut Stage) -> Result<Self> {
        let mut mounts: Vec<&Mount> = sandbox.mounts.iter().collect();
        mounts.sort_by_key(|mount| mount.inside.components().count());
        let user = if sandbox.user.is_empty() { "agent" } else { &sandbox.user };
        let home = or_default(&sandbox.home, "/tmp");
        check_inside(home)?;

        let mut layout = Self::default();
        layout.options("--unshare-all --unshare-user --disable-userns --as-pid-1 --cap-drop ALL");
        layout.options(&format!("--uid {INSIDE_ID} --gid {INSIDE_ID} --hostname {HOSTNAME}"));
        if sandbox.host_network {
            layout.options("--share-net");
        }
        layout.add_system(user, home, sandbox.host_network)?;
        layout.options("--proc /proc --dev /dev --symlink ../tmp /var/tmp");
        layout.grant("/", Grant::Read);
        layout.grant("/proc", Grant::Use);
        layout.grant("/dev", Grant::Use);
        layout.add_scratch(Path::new("/dev/shm"), SHARED_MEMORY_BYTES);
        layout.add_scratch(Path::new("/tmp"), SCRATCH_BYTES);
        if home != Path::new("/tmp") && !mounts.iter().any(|mount| home.starts_with(&mount.inside))
        {
            layout.add_scratch(home, SCRATCH_BYTES);
        }
        for (index, mount) in mounts.iter().enumerate() {
            check_inside(&mount.inside)?;
            check_no_link_leads_to(sandbox, mount, &mounts[..index])?;
            layout.add_mount(mount, stage)?;
        }
        for (link, target) in &sandbox.links {
            let meets = |it: &&Mount| link.starts_with(&it.inside) || it.inside.starts_with(link);
            if !mounts.iter().any(meets) {
                check_inside(link)?;
                layout.push(&[&"--symlink", target, link]);
            }
        }
        layout.add_program(stage)?;
        layout.grant(RUN, Grant::Connect);
        layout.options("--remount-ro /dev --remount-ro / --chdir /");
        Ok(layout)
    }

    /// Adds fixed arguments. Anything that may hold a space goes through `push`.
    pub fn options(&mut self, words: &str) {
        self.arguments.extend(words.split(' ').map(OsString::from));
    }

    pub fn push(&mut self, words: &[&dyn AsRef<OsStr>]) {
        self.arguments.extend(words.iter().map(|word| word.as_ref().to_owned()));
    }

    pub fn copy(&mut self, file: File, mode: &str, inside: &Path) {
        self.push(&[&"--perms", &mode, &"--file", &file.as_raw_fd().to_string(), &inside]);
        self.files.push(file);
    }

    fn grant(&mut self, path: impl Into<PathBuf>, grant: Grant) {
        self.grants.push((path.into(), grant));
    }

    fn add_scratch(&mut self, path: &Path, bytes: u64) {
        self.push(&[&"--size", &bytes.to_string(), &"--tmpfs", &path]);
        self.grant(path, Grant::Write);
        self.scratch.push(path.into());
    }

    fn add_mount(&mut self, mount: &Mount, stage: &mut Stage) -> Result<()> {
        let unusable = |cause| {
            let message = format!("cannot mount {}: {cause}", mount.host.display());
            Error::new(message, "Create it, or take it out of the sandbox's paths.")
        };
        let host = fs::canonicalize(&mount.host).map_err(unusable)?;
        let is_socket = fs::metadata(&host).map_err(unusable)?.file_type().is_socket();
        let (option, grant) = match mount.access {
            Access::ReadOnly if is_socket => ("--ro-bind", Grant::Connect),
            Access::ReadOnly => ("--ro-bind", Grant::Read),
            Access::ReadWrite => ("--bind", Grant::Write),
            Access::Device => ("--dev-bind", Grant::Use),
        };
        self.push(&[&option, &stage.reach(&host)?, &mount.inside]);
        self.grant(&mount.inside, grant);
        Ok(())
    }

    /// Mounts the running executable, or copies it if it has lost its name or is closed to the sandbox's user.
    fn add_program(&mut self, stage: &mut Stage) -> Result<()> {
        let running = File::open("/proc/self/exe").trying_to("open the running program")?;
        let facts = running.metadata().trying_to("inspect the running program")?;
        let is_same =
            |other: fs::Metadata| (other.dev(), other.ino()) == (facts.dev(), facts.ino());
        match std::env::current_exe() {
            Ok(path) if fs::metadata(&path).is_ok_and(is_same) && stage.may_run(&facts) => {
                self.push(&[&"--ro-bind", &stage.reach(&path)?, &PROGRAM]);
            }
            _ => self.copy(running, "0555", Path::new(PROGRAM)),
        }
        Ok(())
    }
}

pub(crate) fn or_default<'a>(path: &'a Path, default: &'static str) -> &'a Path {
    if path.as_os_str().is_empty() { Path::new(default) } else { path }
}

fn check_inside(path: &Path) -> Result<()> {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if path.is_absolute() && path.parent().is_some() && !climbs && path.to_str().is_some() {
        return Ok(());
    }
    let message = format!("{path:?} cannot be a place in a sandbox");
    Err(Error::new(message, "Give an absolute UTF-8 path below /, with no `..` in it."))
}

/// Fails if a link lies on the way to either end of a mount, as an earlier turn may have left one.
/// At the host's end it would choose what is mounted. At the other it could steer bubblewrap, which
/// makes mount points while it still sees the host.
fn check_no_link_leads_to(sandbox: &Sandbox, mount: &Mount, earlier: &[&Mount]) -> Result<()> {
    let mut nearest_first = earlier.iter().copied().rev();
    let place =
        nearest_first.find_map(|it| Some((it, mount.inside.strip_prefix(&it.inside).ok()?)));
    let writable = sandbox.mounts.iter().filter(|other| other.access == Access::ReadWrite);
    let sources =
        writable.filter_map(|outer| Some((outer, mount.host.strip_prefix(&outer.host).ok()?)));
    for (outer, rest) in sources.chain(place) {
        let mut path = outer.host.clone();
        for part in rest {
            path.push(part);
            if sandbox.overlays.as_ref().map_or(path.clone(), |it| it.view(&path)).is_symlink() {
                let (inside, link) = (mount.inside.display(), path.display());
                let message = format!("cannot mount at {inside}: {link} is a link");
                return Err(Error::new(message, "Remove the link."));
            }
        }
    }
    Ok(())
}
