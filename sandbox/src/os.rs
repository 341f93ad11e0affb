//! Small system calls on pipes, terminals and descriptors.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::poll::{PollFd, PollFlags, poll};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionread};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use rustix::termios::{Winsize, tcgetwinsize, tcsetwinsize};

/// Turns a system call's -1 into its error.
pub(crate) fn checked<T: Copy + Into<i64>>(result: T) -> io::Result<T> {
    if result.into() == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// How many bytes written to a pipe have not been read yet. Either end will do.
pub fn unread_bytes(pipe: impl AsFd) -> io::Result<u64> {
    Ok(ioctl_fionread(pipe)?)
}

/// Whether keys written to a terminal's master still wait to be read on its other side.
pub fn has_unread_keys(master: &File) -> io::Result<bool> {
    let never_blocks = OpenptFlags::from_bits_retain(libc::O_NONBLOCK as u32);
    let peer =
        ioctl_tiocgptpeer(master, OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC | never_blocks)?;
    // Polling waits for keys that the kernel has yet to hand over; counting alone would not.
    poll(&mut [PollFd::new(peer.as_fd(), PollFlags::POLLIN)], 0_u8)?;
    Ok(unread_bytes(&peer)? > 0)
}

/// A terminal's rows and columns; `None` for anything else, or for a terminal that has no size.
pub fn terminal_size(terminal: impl AsFd) -> Option<(u16, u16)> {
    let size = tcgetwinsize(terminal).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

pub(crate) fn resize(terminal: impl AsFd, rows: u16, columns: u16) -> io::Result<()> {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(tcsetwinsize(terminal, size)?)
}

/// Makes `command` start in a session of its own, with no descriptor but its three standard streams.
pub fn detach(command: &mut Command) {
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            close_others_on_exec()
        })
    };
}

pub(crate) fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: this only sets a flag, so no descriptor is closed under its owner.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Lets `command` inherit these descriptors under their present numbers.
pub(crate) fn pass_on(command: &mut Command, files: Vec<File>) {
    let keep_open =
        move || Ok(files.iter().try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))?);
    // SAFETY: the closure owns the files and only clears a flag on each; it neither allocates nor locks.
    unsafe { command.pre_exec(keep_open) };
}

/// Gives freed heap back to the kernel.
pub fn trim_memory() {
    // SAFETY: malloc_trim has no precondition and takes the allocator's own locks.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// A path to what an open descriptor refers to, good while it stays open.
pub(crate) fn path_of(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
