//! A folder of files, and what each was last seen to hold.
//!
//! A file is read again unless its inode, size and change time are as remembered. No process can
//! set a change time, so an edit cannot hide; a file that changed too recently for that to be sure
//! is not remembered.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use nix::sys::stat::{FileStat, SFlag};
use ocx2_fossil::{File, Files, Mode, Repository};

use super::Content;
use super::conversion::CheckedOut;
use super::ignored::{Ignored, is_cache};
use super::mirror::is_whiteout;
use super::no_links::{Folder, kind};
use super::prepared::Made;
use super::snapshot::holds_folder;
use super::working::Basis;
use crate::base::error::{AtPath, Error, Result};
use crate::base::{fault, files};

pub(crate) const FILE_BYTES: u64 = 256 << 20;
/// Why a pipe, a socket or a device is left out.
pub(crate) const SPECIAL_FILE: &str = "it is a special file";
pub(crate) const DEPTH: usize = 128;
const BATCH_BYTES: usize = 256 << 10;

type Unpacked<'a> = (&'a str, &'a File, Vec<u8>);

/// Change time in nanoseconds, inode and size.
type Stamp = (i64, u64, i64);

fn stamp(stat: &FileStat) -> Stamp {
    (changed_at(stat), stat.st_ino, stat.st_size)
}

pub(super) fn changed_at(stat: &FileStat) -> i64 {
    stat.st_ctime * 1_000_000_000 + stat.st_ctime_nsec
}

/// The clock of a folder's file system, at its own grain, in nanoseconds.
pub(crate) fn file_system_time(folder: &Path) -> Result<i64> {
    let clock = tempfile::tempfile_in(folder).and_then(|file| file.metadata()).at(folder)?;
    Ok(clock.ctime() * 1_000_000_000 + clock.ctime_nsec())
}

pub(crate) struct Tree {
    pub path: PathBuf,
    pub root: Folder,
    /// Paths that count as ignored, beside those that the project ignores.
    also_ignored: Vec<String>,
    /// What set-up made counts as ignored too, but a plain file only while it is as it was made.
    made: Made,
    seen: HashMap<String, (Stamp, String)>,
    is_unsaved: bool,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub files: Files,
    /// Paths that no check-in can hold, each with the reason.
    pub left_out: Vec<(String, String)>,
    /// The outermost ignored paths, without what set-up made and what is known to be a cache.
    pub ignored: Vec<String>,
}

impl Tree {
    pub(crate) fn open(path: &Path, also_ignored: &[String]) -> Result<Self> {
        let seen = files::read_cached(&path.with_extension("seen")).unwrap_or_default();
        Ok(Self {
            path: path.into(),
            root: Folder::make(path).at(path)?,
            also_ignored: also_ignored.iter().map(|it| it.trim_end_matches('/').into()).collect(),
            made: Basis::of(path).made,
            seen,
            is_unsaved: false,
        })
    }

    /// A tree that is only to be read, such as a person's own project.
    pub(crate) fn borrow(path: &Path, also_ignored: Vec<String>) -> Result<Self> {
        let (root, (made, seen)) = (Folder::open(path).at(path)?, Default::default());
        Ok(Self { path: path.into(), root, also_ignored, made, seen, is_unsaved: false })
    }

    /// Saves what was seen. Call it before any sandbox may write here again.
    pub(crate) fn remember(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_unsaved) {
            return Ok(());
        }
        let hint = self.path.with_extension("seen");
        let now = file_system_time(self.path.parent().unwrap_or(&self.path))?;
        self.seen.retain(|_, (stamp, _)| stamp.0 < now);
        files::write_cached(&hint, &self.seen)
    }

    pub(crate) fn read(&self, path: &str, mode: Mode) -> Result<Vec<u8>> {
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
        self.is_unsaved = true;
        Ok(File { hash, mode })
    }

    /// Every file that a check-in of this tree would hold.
    pub(crate) fn list(&mut self, ignored: &mut Ignored) -> Result<Listing> {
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
            let is_named = self.also_ignored.contains(&path) || self.made.get(&path) == Some(&None);
            let is_ignored = (is_folder || !is_tracked)
                && (is_ignored || (is_named && !is_tracked) || ignored.matches(&path, is_folder));
            if (is_ignored && !is_tracked) || is_whiteout(&stat) {
                let is_expected = is_named || self.made.contains_key(&path) || is_whiteout(&stat);
                if !is_expected
                    && !ignored.is_tools_own(&path, is_folder)
                    && !is_cache(folder, &name)
                {
                    listing.ignored.push(if is_folder { path + "/" } else { path });
                }
                continue;
            }
            let objection = if name.to_str().is_none() {
                Some("its name is not UTF-8")
            } else if ![SFlag::S_IFDIR, SFlag::S_IFREG, SFlag::S_IFLNK].contains(&kind(&stat)) {
                Some(SPECIAL_FILE)
            } else {
                let is_odd = !is_tracked && ocx2_fossil::check_file_name(&path).is_err();
                is_odd.then_some("Fossil cannot hold its name")
            };
            if let Some(why) = objection {
                listing.left_out.push((path, why.into()));
            } else if is_folder {
                let child = folder.child(&name).at(&path)?;
                self.list_folder(&child, &format!("{path}/"), is_ignored, ignored, listing)?;
            } else {
                let file = self.file(folder, &name, &path, &stat)?;
                if is_tracked
                    || self.made.get(&path).is_none_or(|it| *it != Some(file.hash.clone()))
                {
                    listing.files.insert(path, file);
                }
            }
        }
        ignored.leave();
        Ok(())
    }

    /// Makes the tree hold only `files` and the paths that it was opened with. It touches only
    /// what differs.
    pub(crate) fn make(&mut self, files: &Files, content: impl Content) -> Result<()> {
        let working = CheckedOut::of(files, files, &content)?;
        let missing = self.weed_all(&working.files, None)?;
        self.write_files(&missing, |hash| working.content(hash, &content))
    }

    /// Like `make`, but keeps all that is ignored, so that a build goes on from the last one.
    /// Gives the paths that it wrote.
    pub(crate) fn update(
        &mut self,
        repo: &Repository,
        files: &Files,
        content: impl Content,
    ) -> Result<Vec<String>> {
        let working = CheckedOut::of(files, files, &content)?;
        let missing = self.weed_all(&working.files, Some(Ignored::new(repo, files)?))?;
        self.write_files(&missing, |hash| working.content(hash, &content))?;
        // The file system's clock is coarse, and could give a file the time of what was built last.
        for (path, _) in missing.iter().filter(|(_, file)| file.mode != Mode::Link) {
            let (folder, name) = self.root.parent_of(path, false).at(path)?;
            folder.open_file(name)?.set_modified(std::time::SystemTime::now()).at(path)?;
        }
        Ok(missing.into_keys().collect())
    }

    /// Writes `wanted` as the `.gitattributes` among `rules` have them checked out.
    pub(crate) fn check_out(
        &mut self,
        wanted: &Files,
        rules: &Files,
        content: impl Content,
    ) -> Result<()> {
        let working = CheckedOut::of(rules, wanted, &content)?;
        self.write_files(&working.files, |hash| working.content(hash, &content))
    }

    fn write_files(&mut self, missing: &Files, content: impl Content) -> Result<()> {
        // Unpacking and writing take about as long as each other, so they overlap.
        let (batches, unpacked) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| self.write_all(unpacked.into_iter().flatten()));
            let read = unpack(missing, content, batches);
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
            fault::point("writing", &self.path);
            let name = OsStr::new(name);
            let written = match file.mode {
                Mode::Link => folder.write_link(name, &bytes),
                Mode::Executable => folder.write(name, &bytes, 0o755),
                Mode::Plain => folder.write(name, &bytes, 0o644),
            };
            written.at(path)?;
            self.seen.insert(path.into(), (stamp(&folder.stat(name)?), file.hash.clone()));
            self.is_unsaved = true;
            open = Some((parent, folder));
        }
        Ok(())
    }

    /// Removes what is not among `files`, and gives those that are not yet right. The paths that
    /// the tree was opened with stay. With `kept`, so do the ignored ones and what set-up made.
    fn weed_all(&mut self, files: &Files, mut kept: Option<Ignored>) -> Result<Files> {
        let (root, mut missing) = (self.root.descend(Path::new(""), false)?, files.clone());
        self.weed(&root, "", &mut kept, &mut missing).map(|()| missing)
    }

    fn weed(
        &mut self,
        folder: &Folder,
        prefix: &str,
        kept: &mut Option<Ignored>,
        missing: &mut Files,
    ) -> Result<()> {
        if let Some(ignored) = kept {
            ignored.enter(folder, prefix);
        }
        for name in folder.names().at(prefix)? {
            let path = format!("{prefix}{}", name.to_string_lossy());
            let stat = folder.stat(&name).at(&path)?;
            let leads_to_named =
                |it: &String| it.strip_prefix(&path).is_some_and(|it| it.starts_with('/'));
            let is_wanted = missing.contains_key(&path) || holds_folder(missing, &path);
            match kind(&stat) {
                found if !is_wanted && self.keeps(kept, &path, found == SFlag::S_IFDIR) => {}
                SFlag::S_IFDIR
                    if name.to_str().is_some()
                        && !missing.contains_key(&path)
                        && (is_wanted || self.also_ignored.iter().any(leads_to_named)) =>
                {
                    self.weed(&folder.child(&name).at(&path)?, &format!("{path}/"), kept, missing)?;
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
        if let Some(ignored) = kept {
            ignored.leave();
        }
        Ok(())
    }

    fn keeps(&self, kept: &Option<Ignored>, path: &str, is_folder: bool) -> bool {
        self.also_ignored.iter().any(|it| it == path)
            || matches!(kept, Some(ignored) if path != ".git"
                && (self.made.contains_key(path) || ignored.matches(path, is_folder)))
    }

    /// Removes a file, and the folders that this leaves empty.
    pub(crate) fn remove(&self, path: &str) -> Result<()> {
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
    content: impl Content,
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
