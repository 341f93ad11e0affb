//! Tells a process that a repository has changed. The after-receive hook and the file watcher both
//! do so by a poke, which is one byte written to a named pipe.

mod locks;
mod wake;
mod watcher;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

pub use locks::{Lock, locks_on};
pub use wake::{Wake, poke};
pub use watcher::Watcher;

/// How long the hook stays for Fossil to finish writing its list of artifacts.
const PATIENCE: Duration = Duration::from_millis(500);

/// The body of the after-receive hook: pokes `fifo`, or calls `start` if nobody listens there.
///
/// Fossil runs the hook inside a write transaction, so `start` must only spawn and return.
pub fn hand_on(fifo: &Path, start: impl FnOnce()) {
    if !poke(fifo) {
        let _ = catch_unwind(AssertUnwindSafe(start));
    }
    discard_input();
}

/// Reads Fossil's input to the hook, because exiting while Fossil still writes would break its
/// pipe.
fn discard_input() {
    let input = io::stdin();
    if input.is_terminal() {
        return;
    }
    let deadline = Instant::now() + PATIENCE;
    let mut buffer = [0; 1 << 16];
    while Instant::now() < deadline && readable(input.as_fd(), Some(deadline)).unwrap_or(false) {
        if !matches!(nix::unistd::read(&input, &mut buffer), Ok(1..)) {
            return;
        }
    }
}

/// Blocks until `fd` can be read (true) or the deadline passes (false).
fn readable(fd: BorrowedFd, deadline: Option<Instant>) -> io::Result<bool> {
    loop {
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()).into());
        match ppoll(&mut [PollFd::new(fd, PollFlags::POLLIN)], left, None) {
            Err(Errno::EINTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}

fn deadline_after(timeout: Option<Duration>) -> Option<Instant> {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}
