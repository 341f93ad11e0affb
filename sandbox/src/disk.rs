//! How much the read-write mounts have grown.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::{Mode, fstatat};
use nix::sys::statvfs::statvfs;

use crate::sample::Tree;

const DEEPEST: usize = 200;
/// An empty file still takes an inode and a name.
const SMALLEST_FILE: u64 = 512;

pub(crate) struct Disk {
    roots: Vec<PathBuf>,
    /// One path on each file system that holds a root.
    devices: BTreeMap<u64, PathBuf>,
    limit: u64,
    first: Survey,
    latest: Survey,
}

#[derive(Clone, Copy)]
struct Survey {
    bytes: u64,
    /// Folders that could not be looked into.
    closed: u64,
    free_bytes: u64,
    /// Others may free space as fast as the sandbox takes it, so a survey is trusted only for a while.
    good_until: Instant,
}

impl Disk {
    pub fn new(roots: impl Iterator<Item = PathBuf>, limit: u64) -> Self {
        let roots: Vec<PathBuf> = roots.filter_map(|root| fs::canonicalize(root).ok()).collect();
        let devices = roots
            .iter()
            .filter_map(|root| Some((fs::metadata(root).ok()?.dev(), root.clone())))
            .collect();
        let first = Survey::take(&roots, &devices, std::iter::empty());
        Self { roots, devices, limit, first, latest: first }
    }

    /// Like `is_over`, but walks the trees only if the file systems' free space says that it could be so.
    pub fn seems_over(&mut self, tree: &Tree) -> bool {
        let taken = self.latest.free_bytes.saturating_sub(free_bytes(&self.devices));
        (self.growth() + taken > self.limit || Instant::now() > self.latest.good_until)
            && self.is_over(tree)
    }

    pub fn is_over(&mut self, tree: &Tree) -> bool {
        self.latest = Survey::take(&self.roots, &self.devices, tree.nameless_files());
        self.growth() > self.limit
    }

    fn growth(&self) -> u64 {
        let seen = self.latest.bytes.saturating_sub(self.first.bytes);
        // A folder that the sandbox closed could hide anything, so then all lost space counts against it.
        let unseen = self.first.free_bytes.saturating_sub(self.latest.free_bytes);
        if self.latest.closed > 0 { seen.max(unseen) } else { seen }
    }
}

impl Survey {
    fn take(
        roots: &[PathBuf],
        devices: &BTreeMap<u64, PathBuf>,
        nameless: impl Iterator<Item = fs::Metadata>,
    ) -> Self {
        let (began, free_bytes) = (Instant::now(), free_bytes(devices));
        let mut walk = Walk::default();
        for root in roots {
            walk.visit(AT_FDCWD, root, 0);
        }
        for file in nameless.filter(|file| devices.contains_key(&file.dev())) {
            if walk.seen.insert((file.dev(), file.ino())) {
                walk.bytes += file.blocks() * 512;
            }
        }
        let good_until = Instant::now() + (began.elapsed() * 50).max(Duration::from_secs(2));
        Self { bytes: walk.bytes, closed: walk.closed, free_bytes, good_until }
    }
}

fn free_bytes(devices: &BTreeMap<u64, PathBuf>) -> u64 {
    devices
        .values()
        .filter_map(|path| statvfs(path).ok())
        .map(|it| it.blocks_free() * it.fragment_size())
        .sum()
}

/// Goes by descriptors and follows no link, since the sandbox changes the tree meanwhile.
#[derive(Default)]
struct Walk {
    bytes: u64,
    closed: u64,
    seen: HashSet<(u64, u64)>,
}

impl Walk {
    fn visit(&mut self, parent: impl AsFd, name: &Path, depth: usize) {
        let file = match fstatat(&parent, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Ok(file) => file,
            Err(cause) => return self.closed += u64::from(cause != Errno::ENOENT),
        };
        let is_folder = file.st_mode & libc::S_IFMT == libc::S_IFDIR;
        if (is_folder || file.st_nlink > 1) && !self.seen.insert((file.st_dev, file.st_ino)) {
            return;
        }
        self.bytes += (file.st_blocks as u64 * 512).max(SMALLEST_FILE);
        if !is_folder {
            return;
        }
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        match Dir::openat(&parent, name, flags, Mode::empty()) {
            Ok(folder) if depth < DEEPEST => self.visit_all(folder, depth + 1),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => {}
            // Another user's closed folder, such as lost+found, is closed to the sandbox too.
            Err(Errno::EACCES) if file.st_uid != nix::unistd::geteuid().as_raw() => {}
            _ => self.closed += 1,
        }
    }

    fn visit_all(&mut self, mut folder: Dir, depth: usize) {
        let names =
            folder.iter().map_while(Result::ok).map(|entry| entry.file_name().to_bytes().to_vec());
        for name in names.filter(|name| name != b"." && name != b"..").collect::<Vec<_>>() {
            self.visit(folder.as_fd(), Path::new(std::ffi::OsStr::from_bytes(&name)), depth);
        }
    }
}
