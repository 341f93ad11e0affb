//! The person's own terminal, while it is lent to a process in a sandbox.

use nix::sys::termios::{self, SetArg, Termios};

/// Passes every key on as it is typed, until dropped.
pub(crate) struct Raw(Termios);

impl Raw {
    /// Puts the terminal in raw mode. `None` if standard input is not a terminal.
    pub(crate) fn enter() -> Option<Self> {
        let before = termios::tcgetattr(std::io::stdin()).ok()?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(std::io::stdin(), SetArg::TCSANOW, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// The terminal's rows and columns.
pub(crate) fn size() -> (u16, u16) {
    ocx2_sandbox::terminal_size(std::io::stdin()).unwrap_or((24, 80))
}
