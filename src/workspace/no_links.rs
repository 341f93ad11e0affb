//! The only way that the host touches a folder which a sandbox can write: one name at a time,
//! from an open folder, never through a link and never into a special file.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, FchmodatFlags, FileStat, Mode, SFlag};
use nix::unistd::{self, UnlinkatFlags};

use crate::base::{fault, files, random};

const NO_LINK: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);
const FOLDER: OFlag = NO_LINK.union(OFlag::O_DIRECTORY);
const NEW_FILE: OFlag = NO_LINK.union(OFlag::O_WRONLY).union(OFlag::O_CREAT).union(OFlag::O_EXCL);

/// A file's name while it is written beside the one that it will replace.
pub(super) const UNFINISHED: &str = ".ocx2-unfinished";

pub(crate) struct Folder(OwnedFd);

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_in_the_way(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::PermissionDenied)
}

pub(crate) fn kind(stat: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT
}

impl Folder {
    /// Opens one of the node's own folders for a sandbox to use, making it if need be.
    pub(crate) fn make(path: &Path) -> io::Result<Self> {
        let parent = path.parent().ok_or(Errno::EINVAL)?;
        files::make_folder(parent).map_err(io::Error::other)?;
        let (parent, name) = (Self::open(parent)?, path.file_name().ok_or(Errno::EINVAL)?);
        let folder = parent.made_child(name)?;
        // A folder that root has copied or unpacked is root's, and a sandbox could not write in it.
        if ocx2_sandbox::host_owner().is_some() && parent.stat(name)?.st_uid == 0 {
            folder.give_all_to_sandbox()?;
            parent.give_to_sandbox(name)?;
        }
        Ok(folder)
    }

    fn give_all_to_sandbox(&self) -> io::Result<()> {
        let mut paths = vec![std::path::PathBuf::new()];
        while let Some(path) = paths.pop() {
            let folder = self.descend(&path, false)?;
            for name in folder.names()? {
                folder.give_to_sandbox(&name)?;
                paths.extend(
                    (kind(&folder.stat(&name)?) == SFlag::S_IFDIR).then(|| path.join(name)),
                );
            }
        }
        Ok(())
    }

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fcntl::open(path, FOLDER.difference(OFlag::O_NOFOLLOW), Mode::empty())?))
    }

    pub(crate) fn child(&self, name: &OsStr) -> io::Result<Self> {
        let open = || fcntl::openat(&self.0, name, FOLDER, Mode::empty());
        let folder = open().or_else(|error| {
            // Some tools leave folders that even their owner may not enter, so the mode is changed
            // first.
            if error == Errno::EACCES {
                stat::fchmodat(&self.0, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)?;
            }
            open()
        });
        Ok(Self(folder?))
    }

    /// The folder of that name, in place of anything else that has it.
    pub(super) fn made_child(&self, name: &OsStr) -> io::Result<Self> {
        if let Ok(folder) = self.child(name) {
            return Ok(folder);
        }
        if self.stat(name).is_ok_and(|found| kind(&found) != SFlag::S_IFDIR) {
            self.remove(name)?;
        }
        match stat::mkdirat(&self.0, name, Mode::from_bits_truncate(0o755)) {
            Ok(()) | Err(Errno::EEXIST) => self.give_to_sandbox(name)?,
            Err(error) => return Err(error.into()),
        }
        self.child(name)
    }

    fn give_to_sandbox(&self, name: &OsStr) -> io::Result<()> {
        if let Some((user, group)) = ocx2_sandbox::host_owner() {
            let (user, group) = (Some(user.into()), Some(group.into()));
            unistd::fchownat(&self.0, name, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        }
        Ok(())
    }

    /// The folder at a relative path; with `make`, whatever is in its way is replaced.
    pub(crate) fn descend(&self, path: &Path, make: bool) -> io::Result<Self> {
        path.iter().try_fold(Self(self.0.try_clone()?), |folder, name| match name.as_bytes() {
            b".." | b"/" => Err(Errno::EXDEV.into()),
            _ if make => folder.made_child(name),
            _ => folder.child(name),
        })
    }

    /// The folder that holds a relative path, and the path's last name.
    pub(crate) fn parent_of<'a>(&self, path: &'a str, make: bool) -> io::Result<(Self, &'a OsStr)> {
        let path = Path::new(path);
        let name = path.file_name().ok_or(Errno::EINVAL)?;
        Ok((self.descend(path.parent().unwrap_or(Path::new("")), make)?, name))
    }

    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::openat(&self.0, ".", FOLDER, Mode::empty())?.iter() {
            let name = entry?.file_name().to_bytes().to_vec();
            if name != b"." && name != b".." {
                names.push(OsString::from_vec(name));
            }
        }
        Ok(names)
    }

    /// The path of every plain file under this folder, down to a fixed depth, in order.
    pub(crate) fn plain_files(&self) -> io::Result<Vec<String>> {
        let (mut found, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(prefix) = folders.pop() {
            let folder = self.descend(Path::new(&prefix), false)?;
            for name in folder.names()?.iter().filter_map(|name| name.to_str()) {
                match kind(&folder.stat(name.as_ref())?) {
                    SFlag::S_IFREG => found.push(format!("{prefix}{name}")),
                    SFlag::S_IFDIR if prefix.matches('/').count() < 32 => {
                        folders.push(format!("{prefix}{name}/"))
                    }
                    _ => {}
                }
            }
        }
        found.sort();
        Ok(found)
    }

    pub(crate) fn stat(&self, name: &OsStr) -> io::Result<FileStat> {
        Ok(stat::fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW)?)
    }

    /// Whether anything is at a relative path.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.parent_of(path, false).is_ok_and(|(folder, name)| folder.stat(name).is_ok())
    }

    /// Opens a plain file for reading.
    pub(super) fn open_file(&self, name: &OsStr) -> io::Result<File> {
        let file =
            File::from(fcntl::openat(&self.0, name, NO_LINK | OFlag::O_NONBLOCK, Mode::empty())?);
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("not a plain file"))
        }
    }

    /// Makes an empty file under a name that nothing has.
    pub(super) fn create_file(&self, name: &OsStr) -> io::Result<File> {
        let file = fcntl::openat(&self.0, name, NEW_FILE, Mode::S_IRUSR | Mode::S_IWUSR)?;
        self.give_to_sandbox(name).map(|()| file.into())
    }

    /// A plain file's content, if it is no longer than `most`.
    pub(crate) fn read(&self, name: &OsStr, most: u64) -> io::Result<Vec<u8>> {
        let file = self.open_file(name)?;
        let found = file.metadata()?;
        if found.len() > most {
            let message = format!("larger than {} MiB", most >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        let mut bytes = Vec::with_capacity(found.len() as usize);
        file.take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn read_path(&self, path: &str, most: u64) -> io::Result<Vec<u8>> {
        let (folder, name) = self.parent_of(path, false)?;
        folder.read(name, most)
    }

    pub(crate) fn read_link(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        Ok(fcntl::readlinkat(&self.0, name)?.into_vec())
    }

    /// Makes something new under `name`. What has that name stays until the new one is whole.
    fn replace(&self, name: &OsStr, make: impl Fn(&OsStr) -> io::Result<()>) -> io::Result<()> {
        let make = |name: &OsStr| make(name).and_then(|()| self.give_to_sandbox(name));
        match make(name) {
            Err(error) if is_in_the_way(&error) => {}
            made => return made,
        }
        let unfinished = OsStr::new(UNFINISHED);
        if make(unfinished).is_err() {
            stat::fchmod(&self.0, Mode::from_bits_truncate(0o755))?;
            self.remove(unfinished)?;
            make(unfinished)?;
        }
        if self.stat(name).is_ok_and(|found| kind(&found) == SFlag::S_IFDIR) {
            self.remove(name)?;
        }
        fault::point("replacing", "file");
        Ok(fcntl::renameat(&self.0, unfinished, &self.0, name)?)
    }

    pub(crate) fn write(&self, name: &OsStr, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.replace(name, |name| {
            let file = fcntl::openat(&self.0, name, NEW_FILE, Mode::from_bits_truncate(mode))?;
            // Half a file must not pass for someone's edit.
            File::from(file).write_all(bytes).inspect_err(|_| drop(self.remove(name)))
        })
    }

    pub(super) fn write_link(&self, name: &OsStr, target: &[u8]) -> io::Result<()> {
        self.replace(name, |name| Ok(unistd::symlinkat(OsStr::from_bytes(target), &self.0, name)?))
    }

    /// Removes anything, to any depth. What is already gone is no error.
    pub(crate) fn remove(&self, name: &OsStr) -> io::Result<()> {
        let Ok(found) = self.stat(name) else { return Ok(()) };
        if kind(&found) != SFlag::S_IFDIR {
            return Ok(unistd::unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?);
        }
        self.child(name)?.empty()?;
        Ok(unistd::unlinkat(&self.0, name, UnlinkatFlags::RemoveDir)?)
    }

    /// Removes whatever is at a relative path.
    pub(crate) fn remove_path(&self, path: &str) -> io::Result<()> {
        self.parent_of(path, false).map_or(Ok(()), |(folder, name)| folder.remove(name))
    }

    /// Empties the folder. It moves inner folders to the top instead of recursing, so depth costs
    /// no stack.
    fn empty(&self) -> io::Result<()> {
        stat::fchmod(&self.0, Mode::S_IRWXU)?;
        let mut names = self.names()?;
        while let Some(name) = names.pop() {
            if kind(&self.stat(&name)?) != SFlag::S_IFDIR {
                unistd::unlinkat(&self.0, &*name, UnlinkatFlags::NoRemoveDir)?;
                continue;
            }
            let folder = self.child(&name)?;
            stat::fchmod(&folder.0, Mode::S_IRWXU)?;
            for inner in folder.names()? {
                if kind(&folder.stat(&inner)?) == SFlag::S_IFDIR {
                    let lifted = OsString::from(random::random_hex(12));
                    stat::fchmod(folder.child(&inner)?.0, Mode::S_IRWXU)?;
                    match fcntl::renameat(&folder.0, &*inner, &self.0, &*lifted) {
                        // An overlay cannot move a shared folder, so that is removed by recursion.
                        // It is no deeper than set-up made it.
                        Err(Errno::EXDEV) => folder.remove(&inner)?,
                        moved => moved.map(|()| names.push(lifted))?,
                    }
                } else {
                    fault::point("removing", "file");
                    unistd::unlinkat(&folder.0, &*inner, UnlinkatFlags::NoRemoveDir)?;
                }
            }
            unistd::unlinkat(&self.0, &*name, UnlinkatFlags::RemoveDir)?;
        }
        Ok(())
    }

    /// Removes a folder only if it holds nothing.
    pub(crate) fn prune(&self, name: &OsStr) -> bool {
        unistd::unlinkat(&self.0, name, UnlinkatFlags::RemoveDir).is_ok()
    }
}

/// Removes a folder that a sandbox has written in.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match (path.parent().filter(|parent| parent.exists()), path.file_name()) {
        (Some(parent), Some(name)) => Folder::open(parent)?.remove(name),
        _ => Ok(()),
    }
}

/// Removes a tree, after moving it aside. Half a tree, left by a crash, would pass for deletions.
pub(crate) fn remove_whole(tree: &Path) -> io::Result<()> {
    let aside = tree.with_extension("removed");
    remove(&aside)?;
    match std::fs::rename(tree, &aside) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => remove(&aside),
    }
}
