//! A folder of files, and what each was last seen to hold.
//!
//! A file is read again unless its inode, size and change time are as remembered. No process can
//! set a change time, so an edit cannot hide; one too recent to tell apart is not remembered.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use nix::sys::stat::{FileStat, SFlag};
use ocx2_fossil::{File, Files, Mode};

use super::beneath::{Folder, kind};
use super::ignored::Ignored;
use super::snapshot::holds_folder;
use crate::error::{AtPath, Error, Result};
use crate::files;

pub const FILE_BYTES: u64 = 256 << 20;
/// Why a pipe, a socket or a device is left out.
pub const SPECIAL_FILE: &str = "it is a special file";
const DEPTH: usize = 128;
const BATCH_BYTES: usize = 256 << 10;

type Unpacked<'a> = (&'a str, &'a File, Vec<u8>);

/// Change time in nanoseconds, inode and size.
type Stamp = (i64, u64, i64);

fn stamp(stat: &FileStat) -> Stamp {
    (stat.st_ctime * 1_000_000_000 + stat.st_ctime_nsec, stat.st_ino, stat.st_size)
}

pub struct Tree {
    pub path: PathBuf,
    pub root: Folder,
    /// Folders that something is mounted on, which are no part of the tree.
    mounts: Vec<String>,
    seen: HashMap<String, (Stamp, String)>,
    has_news: bool,
}

#[derive(Default)]
pub struct Listing {
    pub files: Files,
    /// Paths that no check-in can hold, each with the reason.
    pub left_out: Vec<(String, String)>,
}

impl Tree {
    pub fn open(path: &Path, mounts: &[String]) -> Result<Self> {
        let seen = files::read_hint(&path.with_extension("seen")).unwrap_or_default();
        let mounts = mounts.iter().map(|mount| mount.trim_end_matches('/').into()).collect();
        Ok(Self {
            path: path.into(),
            root: Folder::make(path).at(path)?,
            mounts,
            seen,
            has_news: false,
        })
    }

    /// A tree that is only to be read, such as a person's own project.
    pub fn borrow(path: &Path, left_out: Vec<String>) -> Result<Self> {
        let (mounts, seen) = (left_out, HashMap::new());
        Ok(Self {
            path: path.into(),
            root: Folder::open(path).at(path)?,
            mounts,
            seen,
            has_news: false,
        })
    }

    /// Saves what was seen. Call it before any sandbox may write here again.
    pub fn remember(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.has_news) {
            return Ok(());
        }
        let hint = self.path.with_extension("seen");
        // The file system's own clock, at its own grain.
        let clock = tempfile::tempfile_in(self.path.parent().unwrap_or(&self.path))?.metadata()?;
        let now = clock.ctime() * 1_000_000_000 + clock.ctime_nsec();
        self.seen.retain(|_, (stamp, _)| stamp.0 < now);
        files::write_hint(&hint, &self.seen)
    }

    pub fn read(&self, path: &str, mode: Mode) -> Result<Vec<u8>> {
        let (folder, name) = self.root.parent_of(path, false).at(path)?;
        content(&folder, name, mode).at(path)
    }

    fn file(&mut self, folder: &Folder, name: &OsStr, path: &str, stat: &FileStat) -> Result<File> {
        let mode = match kind(stat) {
            SFlag::S_IFLNK => Mode::Link,
            _ if stat.st_mode & 0o100 != 0 => Mode::Executable,
            _ => Mode::Plain,
        };
        if let Some((_, hash)) = self.seen.get(path).filter(|(seen, _)| *seen == stamp(stat)) {
            return Ok(File { hash: hash.clone(), mode });
        }
        let hash = ocx2_fossil::hash(&content(folder, name, mode).at(path)?);
        self.seen.insert(path.into(), (stamp(stat), hash.clone()));
        self.has_news = true;
        Ok(File { hash, mode })
    }

    /// Every file that a check-in of this tree would hold.
    pub(super) fn list(&mut self, ignored: &mut Ignored) -> Result<Listing> {
        let mut listing = Listing::default();
        let root = self.root.descend(Path::new(""), false)?;
        self.list_folder(&root, "", false, ignored, &mut listing)?;
        Ok(listing)
    }

    fn list_folder(
        &mut self,
        folder: &Folder,
        prefix: &str,
        is_ignored: bool,
        ignored: &mut Ignored,
        listing: &mut Listing,
    ) -> Result<()> {
        if prefix.matches('/').count() > DEPTH {
            let message = format!("{prefix:.60}… is more than {DEPTH} folders deep");
            return Err(Error::refused(message, "remove it, or add it to .gitignore"));
        }
        ignored.enter(folder, prefix);
        for name in folder.names().at(prefix)? {
            let path = format!("{prefix}{}", name.to_string_lossy());
            let Ok(stat) = folder.stat(&name) else { continue };
            let is_folder = kind(&stat) == SFlag::S_IFDIR;
            let is_tracked = ignored.is_tracked(&path, is_folder);
            let is_ignored =
                (is_folder || !is_tracked) && (is_ignored || ignored.matches(&path, is_folder));
            if (is_ignored || self.mounts.contains(&path)) && !is_tracked {
                continue;
            }
            let objection = match (name.to_str(), kind(&stat)) {
                (None, _) => Some("its name is not UTF-8".into()),
                (_, SFlag::S_IFDIR | SFlag::S_IFREG | SFlag::S_IFLNK) if is_tracked => None,
                (_, SFlag::S_IFDIR | SFlag::S_IFREG | SFlag::S_IFLNK) => {
                    ocx2_fossil::check_file_name(&path)
                        .err()
                        .map(|_| "Fossil cannot hold its name".into())
                }
                _ => Some(SPECIAL_FILE.into()),
            };
            if let Some(why) = objection {
                listing.left_out.push((path, why));
            } else if is_folder {
                let child = folder.child(&name).at(&path)?;
                self.list_folder(&child, &format!("{path}/"), is_ignored, ignored, listing)?;
            } else {
                let file = self.file(folder, &name, &path, &stat)?;
                listing.files.insert(path, file);
            }
        }
        ignored.leave();
        Ok(())
    }

    /// Makes the tree hold exactly `files`, touching only what differs, so that builds stay warm.
    pub fn make(&mut self, files: &Files, content: impl Fn(&str) -> Result<Vec<u8>>) -> Result<()> {
        let mut missing = files.clone();
        let root = self.root.descend(Path::new(""), false)?;
        self.weed(&root, "", &mut missing)?;
        // Unpacking and writing take about as long as each other, so they overlap.
        let (batches, unpacked) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| self.write_all(unpacked.into_iter().flatten()));
            let read = unpack(&missing, content, batches);
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(read)
        })?;
        self.remember()
    }

    fn write_all<'a>(&mut self, files: impl Iterator<Item = Unpacked<'a>>) -> Result<()> {
        let mut open: Option<(&str, Folder)> = None;
        for (path, file, bytes) in files {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            let folder = match open.take() {
                Some((at, folder)) if at == parent => folder,
                _ => self.root.descend(Path::new(parent), true).at(path)?,
            };
            self.write_in(&folder, name.as_ref(), path, file, &bytes)?;
            open = Some((parent, folder));
        }
        Ok(())
    }

    /// Removes what is not wanted, and strikes from `missing` what is already right.
    fn weed(&mut self, folder: &Folder, prefix: &str, missing: &mut Files) -> Result<()> {
        for name in folder.names().at(prefix)? {
            let path = format!("{prefix}{}", name.to_string_lossy());
            let stat = folder.stat(&name).at(&path)?;
            match kind(&stat) {
                SFlag::S_IFDIR if name.to_str().is_some() && holds_folder(missing, &path) => {
                    self.weed(&folder.child(&name).at(&path)?, &format!("{path}/"), missing)?;
                }
                SFlag::S_IFREG | SFlag::S_IFLNK
                    if name.to_str().is_some()
                        && missing.get(&path).is_some_and(|wanted| {
                            self.file(folder, &name, &path, &stat).is_ok_and(|it| it == *wanted)
                        }) =>
                {
                    missing.remove(&path);
                }
                _ => folder.remove(&name).at(&path)?,
            }
        }
        Ok(())
    }

    fn write_in(
        &mut self,
        folder: &Folder,
        name: &OsStr,
        path: &str,
        file: &File,
        bytes: &[u8],
    ) -> Result<()> {
        crate::fault::point("writing", &self.path);
        match file.mode {
            Mode::Link => folder.write_link(name, bytes),
            Mode::Executable => folder.write(name, bytes, 0o755),
            Mode::Plain => folder.write(name, bytes, 0o644),
        }
        .at(path)?;
        self.seen.insert(path.into(), (stamp(&folder.stat(name)?), file.hash.clone()));
        self.has_news = true;
        Ok(())
    }

    pub fn write(&mut self, path: &str, file: &File, bytes: &[u8]) -> Result<()> {
        let (folder, name) = self.root.parent_of(path, true).at(path)?;
        self.write_in(&folder, name, path, file, bytes)
    }

    /// Removes a file, and the folders that this leaves empty.
    pub fn remove(&self, path: &str) -> Result<()> {
        let Ok((folder, name)) = self.root.parent_of(path, false) else { return Ok(()) };
        folder.remove(name).at(path)?;
        let parents = path.rmatch_indices('/').map(|(at, _)| &path[..at]);
        for parent in parents {
            if !self.root.parent_of(parent, false).is_ok_and(|(above, name)| above.prune(name)) {
                break;
            }
        }
        Ok(())
    }
}

/// Hands over each file's content, until the writer stops taking it.
fn unpack<'a>(
    files: &'a Files,
    content: impl Fn(&str) -> Result<Vec<u8>>,
    batches: mpsc::SyncSender<Vec<Unpacked<'a>>>,
) -> Result<()> {
    let mut files = files.iter().peekable();
    while files.peek().is_some() {
        let (mut batch, mut held) = (Vec::new(), 0);
        while let Some((path, file)) = files.next_if(|_| held < BATCH_BYTES) {
            let bytes = content(&file.hash)?;
            held += path.len() + bytes.len();
            batch.push((&**path, file, bytes));
        }
        if batches.send(batch).is_err() {
            break;
        }
    }
    Ok(())
}

fn content(folder: &Folder, name: &OsStr, mode: Mode) -> std::io::Result<Vec<u8>> {
    if mode == Mode::Link { folder.read_link(name) } else { folder.read(name, FILE_BYTES) }
}
