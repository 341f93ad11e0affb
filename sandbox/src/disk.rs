//! How much the writable mounts have grown, and whether their file systems still have room.
//!
//! Free space is cheap to read, but others change it too. So it only says when the sandbox could be at fault, and a
//! walk of its mounts decides.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::{Mode, fstatat};

use crate::meter::share::Space;
use crate::sample::Tree;

const DEEPEST: usize = 200;
/// An empty file still takes an inode and a name.
const SMALLEST_FILE: u64 = 512;
/// Others' use of the disk could hide that a smaller limit has been exceeded. Such a limit is
/// therefore enforced by walking the mounts at the start, at the end and every few seconds.
const SMALL_LIMIT: u64 = 1 << 30;
/// No disk is expected to fill faster than this many bytes a second.
const FASTEST_WRITING: f64 = 4e9;
/// On a disk that is short of room, a sandbox may still write this part of what there was, so that it can clean up.
const PARTS_OF_THE_ROOM: u64 = 16;

pub(crate) struct Disk {
    roots: Vec<PathBuf>,
    /// One path on each file system that holds a root.
    devices: BTreeMap<u64, PathBuf>,
    pub limit: u64,
    /// The limit while a file system has less free than the room that is kept for the hub.
    limit_when_short: u64,
    baseline: Baseline,
    spaces: Vec<Space>,
    /// Every fall in free space so far, added up.
    taken: u64,
    /// The growth at the last walk, and every fall in free space since.
    most_growth: u64,
    next_walk: Option<Instant>,
}

enum Baseline {
    /// What the mounts held at the start.
    Bytes(u64),
    /// Nothing was walked at the start, so what counts is the files that changed since this Unix second.
    Time(i64),
}

impl Disk {
    pub fn new(roots: impl Iterator<Item = PathBuf>, limit: u64) -> Self {
        let roots: Vec<PathBuf> = roots.filter_map(|root| fs::canonicalize(root).ok()).collect();
        let devices: BTreeMap<_, _> = roots
            .iter()
            .filter_map(|root| Some((fs::metadata(root).ok()?.dev(), root.clone())))
            .collect();
        let spaces = spaces(&devices);
        let least_room = spaces.iter().map(|space| space.room().min(space.free)).min();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut disk = Self {
            roots,
            devices,
            limit,
            limit_when_short: limit.min(least_room.unwrap_or(0) / PARTS_OF_THE_ROOM),
            // File times come from a clock that lags a little.
            baseline: Baseline::Time(now.saturating_sub(Duration::from_millis(20)).as_secs() as i64),
            spaces,
            taken: 0,
            most_growth: 0,
            next_walk: None,
        };
        if limit < SMALL_LIMIT {
            disk.baseline = Baseline::Bytes(0);
            disk.baseline = Baseline::Bytes(disk.growth(std::iter::empty()));
        }
        disk
    }

    /// Whether the mounts have grown past the limit. It walks them only if that could have
    /// happened.
    pub fn is_over(&mut self, tree: &Tree, has_ended: bool) -> bool {
        let before = std::mem::replace(&mut self.spaces, spaces(&self.devices));
        let falls = before.iter().zip(&self.spaces).map(|(a, b)| a.free.saturating_sub(b.free));
        let fall: u64 = falls.sum();
        (self.taken, self.most_growth) = (self.taken + fall, self.most_growth + fall);
        let is_short = self.spaces.iter().any(|space| space.free < space.room());
        let limit = if is_short { self.limit_when_short } else { self.limit };
        let is_due = self.next_walk.is_some_and(|next| has_ended || Instant::now() > next);
        if is_due || self.most_growth > limit {
            self.most_growth = self.growth(tree.nameless_files());
        }
        self.most_growth > limit
    }

    /// How soon the fastest writer could take half of what is free.
    pub fn patience(&self) -> Duration {
        let least_free = self.spaces.iter().map(|space| space.free).min().unwrap_or(u64::MAX);
        Duration::from_secs_f64(least_free as f64 / 2.0 / FASTEST_WRITING)
    }

    fn growth(&mut self, nameless: impl Iterator<Item = fs::Metadata>) -> u64 {
        let began = Instant::now();
        let since = if let Baseline::Time(since) = self.baseline { since } else { i64::MIN };
        let mut walk = Walk { since, ..Walk::default() };
        for root in &self.roots {
            walk.visit(AT_FDCWD, root, 0);
        }
        for file in nameless.filter(|file| self.devices.contains_key(&file.dev())) {
            if walk.seen.insert((file.dev(), file.ino())) {
                walk.bytes += file.blocks() * 512;
            }
        }
        let seen = match self.baseline {
            // An old file that was only touched has taken no space.
            Baseline::Time(_) => walk.bytes.min(self.taken),
            Baseline::Bytes(before) => {
                let pause = (began.elapsed() * 50).max(Duration::from_secs(2));
                self.next_walk = Some(Instant::now() + pause);
                walk.bytes.saturating_sub(before)
            }
        };
        // A folder that the sandbox closed could hide anything, so then all lost space counts against it.
        if walk.closed > 0 { seen.max(self.taken) } else { seen }
    }
}

fn spaces(devices: &BTreeMap<u64, PathBuf>) -> Vec<Space> {
    devices.values().filter_map(|path| Space::of(path)).collect()
}

/// A walk of the mounts. It goes by descriptors and follows no link, since the sandbox changes the
/// tree meanwhile.
#[derive(Default)]
struct Walk {
    /// Files that last changed before this Unix second are not counted.
    since: i64,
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
        if file.st_ctime >= self.since {
            self.bytes += (file.st_blocks as u64 * 512).max(SMALLEST_FILE);
        }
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
