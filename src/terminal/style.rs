//! What the terminal on standard output allows.

use std::io::IsTerminal;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether escape sequences are wanted on a stream.
pub(crate) fn is_styled(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && variable("NO_COLOR").is_none()
        && variable("TERM").is_some_and(|term| term != "dumb")
}

pub(crate) fn styled(code: u8, text: &str) -> String {
    if is_styled(&std::io::stdout()) { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
}

pub(crate) fn bold(text: &str) -> String {
    styled(1, text)
}

pub(crate) fn faint(text: &str) -> String {
    styled(2, text)
}

/// The columns that a table must fit: `COLUMNS`, or the terminal's. A pipe has no limit.
pub(super) fn width() -> Option<usize> {
    let own = || ocx2_sandbox::terminal_size(std::io::stdout()).map(|(_, columns)| columns.into());
    variable("COLUMNS").and_then(|it| it.parse().ok()).or_else(own).filter(|columns| *columns > 0)
}
