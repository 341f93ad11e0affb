//! Small system calls that have no safe wrapper elsewhere.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// Turns a system call's -1 into its error.
pub(crate) fn checked<T: Copy + Into<i64>>(result: T) -> io::Result<T> {
    if result.into() == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// How many bytes written to a pipe have not been read yet. Either end will do.
pub fn unread_bytes(pipe: &File) -> io::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` is one.
    checked(unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}

/// Whether keys written to a terminal's master still wait to be read on its other side.
pub fn has_unread_keys(master: &File) -> io::Result<bool> {
    let flags = libc::O_RDONLY | libc::O_NOCTTY | libc::O_NONBLOCK | libc::O_CLOEXEC;
    // SAFETY: the call takes no pointer, and returns a new descriptor that nothing else owns.
    let peer = unsafe {
        File::from_raw_fd(checked(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags))?)
    };
    // Polling waits for keys that the kernel has yet to hand over; counting alone would not.
    nix::poll::poll(
        &mut [nix::poll::PollFd::new(peer.as_fd(), nix::poll::PollFlags::POLLIN)],
        0_u8,
    )?;
    Ok(unread_bytes(&peer)? > 0)
}

/// A terminal's rows and columns; `None` for anything else, or for a terminal that has no size.
pub fn terminal_size(terminal: impl AsFd) -> Option<(u16, u16)> {
    let mut size = window(0, 0);
    // SAFETY: TIOCGWINSZ writes one winsize, and `size` is one.
    checked(unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size) })
        .ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

pub(crate) fn window(rows: u16, columns: u16) -> libc::winsize {
    libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

pub(crate) fn resize(terminal: &File, rows: u16, columns: u16) -> io::Result<()> {
    // SAFETY: TIOCSWINSZ reads one winsize, which outlives the call.
    checked(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &window(rows, columns)) })
        .map(drop)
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
    // SAFETY: the closure owns the files and only clears a flag on each; it neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            files.iter().try_for_each(|file| {
                checked(libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0)).map(drop)
            })
        })
    };
}

/// Gives freed heap back to the kernel.
pub fn trim_memory() {
    // SAFETY: malloc_trim has no precondition and takes the allocator's own locks.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// A descriptor that stands for this process, in any namespace and even after its number is reused.
pub(crate) fn own_pidfd() -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and returns a new descriptor that nothing else owns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(
            checked(libc::syscall(libc::SYS_pidfd_open, libc::getpid(), 0))? as RawFd
        ))
    }
}

/// Kills the process behind a pidfd, unless it is gone already.
pub(crate) fn kill(pidfd: &OwnedFd) {
    let no_details = std::ptr::null::<libc::siginfo_t>();
    // SAFETY: the only pointer is null, which the call allows.
    unsafe {
        libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), libc::SIGKILL, no_details, 0)
    };
}

/// A path to what an open descriptor refers to, good while it stays open.
pub(crate) fn path_of(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
