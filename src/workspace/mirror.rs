//! Copies files between folders that sandboxes have written, touching only what differs.
//!
//! Times of modification are kept, because build tools decide by them. The kernel shares the
//! bytes where the file system can.

use std::ffi::OsStr;
use std::fs::{File, FileTimes, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;

use nix::sys::stat::{self, FileStat, Mode, SFlag};
use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};

use super::no_links::{Folder, kind};
use super::tree::{DEPTH, changed_at};

/// An overlay sets this on a folder that hides the shared folder of the same name.
const OPAQUE: &str = "user.overlay.opaque";

#[derive(Clone, Copy)]
pub(crate) enum Mirror {
    /// The target gets exactly what the source holds.
    Exact,
    /// Like `Exact`, for a target that may have been tampered with since this time, in
    /// nanoseconds. Whatever changed there since is copied again, however alike it looks.
    Distrusting(i64),
    /// The target also keeps what the source lacks.
    Adding,
}

/// Whether this is a whiteout, the file by which an overlay notes that a shared file was removed.
pub(super) fn is_whiteout(stat: &FileStat) -> bool {
    kind(stat) == SFlag::S_IFCHR && stat.st_rdev == 0
}

fn is_opaque(folder: &Folder) -> bool {
    fgetxattr(folder, OPAQUE, &mut [0; 8]).is_ok()
}

impl Mirror {
    pub(crate) fn folder(self, from: &Folder, to: &Folder) -> io::Result<()> {
        self.folder_at(from, to, 0)
    }

    /// Copies the file, link or folder at a relative path.
    pub(crate) fn path(self, from: &Folder, to: &Folder, path: &str) -> io::Result<()> {
        let (from, name) = from.parent_of(path, false)?;
        self.entry(&from, &to.parent_of(path, true)?.0, name, 0)
    }

    fn folder_at(self, from: &Folder, to: &Folder, depth: usize) -> io::Result<()> {
        if depth > DEPTH {
            return Err(io::Error::other(format!("more than {DEPTH} folders deep")));
        }
        let (mode, old_mode) = (stat::fstat(from)?.st_mode, stat::fstat(to)?.st_mode);
        // Some tools make their folders read-only.
        if old_mode & 0o700 != 0o700 {
            stat::fchmod(to, Mode::S_IRWXU)?;
        }
        if !matches!(self, Self::Adding) {
            let extra = to.names()?.into_iter().filter(|name| from.stat(name).is_err());
            extra.into_iter().try_for_each(|name| to.remove(&name))?;
        }
        from.names()?.iter().try_for_each(|name| self.entry(from, to, name, depth))?;
        match (is_opaque(from), is_opaque(to)) {
            (true, false) => fsetxattr(to, OPAQUE, b"y", XattrFlags::empty())?,
            (false, true) => fremovexattr(to, OPAQUE)?,
            _ => {}
        }
        if stat::fstat(to)?.st_mode != mode {
            stat::fchmod(to, Mode::from_bits_truncate(mode))?;
        }
        Ok(())
    }

    fn entry(self, from: &Folder, to: &Folder, name: &OsStr, depth: usize) -> io::Result<()> {
        let source = from.stat(name)?;
        match kind(&source) {
            SFlag::S_IFDIR => self.folder_at(&from.child(name)?, &to.made_child(name)?, depth + 1),
            SFlag::S_IFLNK => match from.read_link(name)? {
                target if to.read_link(name).is_ok_and(|old| old == target) => Ok(()),
                target => to.write_link(name, &target),
            },
            SFlag::S_IFREG if to.stat(name).is_ok_and(|old| self.is_same(&source, &old)) => Ok(()),
            SFlag::S_IFREG => copy_file(from.open_file(name)?, to, name),
            _ => {
                to.remove(name)?;
                // A socket or a pipe means nothing without the process that made it.
                if is_whiteout(&source) {
                    stat::mknodat(to.as_fd(), name, SFlag::S_IFCHR, Mode::empty(), 0)?;
                }
                Ok(())
            }
        }
    }

    fn is_same(self, source: &FileStat, target: &FileStat) -> bool {
        let facts = |it: &FileStat| (it.st_mode, it.st_size, it.st_mtime, it.st_mtime_nsec);
        facts(source) == facts(target)
            && !matches!(self, Self::Distrusting(since) if changed_at(target) >= since)
    }
}

fn copy_file(mut source: File, to: &Folder, name: &OsStr) -> io::Result<()> {
    let facts = source.metadata()?;
    to.remove(name)?;
    let mut target = to.create_file(name)?;
    io::copy(&mut source, &mut target)?;
    target.set_permissions(Permissions::from_mode(facts.permissions().mode() & 0o777))?;
    target.set_times(FileTimes::new().set_modified(facts.modified()?))
}

/// Removes from an overlay's own folder whatever would hide something in the shared one.
pub(super) fn uncover(shared: &Folder, own: &Folder) -> io::Result<()> {
    for name in own.names()? {
        let Ok(below) = shared.stat(&name) else { continue };
        let folder = (kind(&below) == SFlag::S_IFDIR).then(|| own.child(&name).ok()).flatten();
        match folder.filter(|folder| !is_opaque(folder)) {
            Some(folder) => uncover(&shared.child(&name)?, &folder)?,
            None => own.remove(&name)?,
        }
    }
    Ok(())
}
