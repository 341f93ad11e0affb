//! Long output for a person at a terminal.

use std::io::{self, Write};
use std::process::{Command, Stdio};

/// Gives `write` the input of `$PAGER` or of `less`, or standard output if there is no such program.
pub(crate) fn paged<T>(write: impl FnOnce(&mut dyn Write) -> T) -> io::Result<T> {
    let line = std::env::var("PAGER").unwrap_or_else(|_| "less".into());
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    // `less` then shows colours, and leaves at once if the text fits the screen.
    command.args(words).env("LESS", std::env::var("LESS").unwrap_or_else(|_| "FRX".into()));
    let Ok(mut pager) = command.stdin(Stdio::piped()).spawn() else {
        return Ok(write(&mut io::stdout().lock()));
    };
    let written = write(&mut pager.stdin.take().expect("its input is a pipe"));
    pager.wait().map(|_| written)
}
