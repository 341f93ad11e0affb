//! Short forms of text that reports, prompts and messages share.

use jiff::Timestamp;

use super::escape;

const SUMMARY_CHARACTERS: usize = 120;

/// The first line that says something.
pub fn summary(text: &str) -> String {
    let says_something =
        |line: &&str| !line.starts_with("```") && line.contains(char::is_alphanumeric);
    let line = text.lines().find(says_something).unwrap_or_default();
    let line = escape::printable(line.trim_start_matches(['#', ' ']).trim());
    match line.char_indices().nth(SUMMARY_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Whether a character acts on a terminal, reorders text or takes no room, so that a reader of
/// code would not see it.
pub fn is_hidden(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{e0000}'..='\u{e01ef}')
}

/// One line, with each hidden character spelled out, as in `<U+202E>`.
pub fn visible(line: &str) -> String {
    let mut out = String::with_capacity(line.len());
    for character in line.chars() {
        match character {
            '\r' => out += "<CR>",
            it if is_hidden(it) => out += &format!("<U+{:04X}>", u32::from(it)),
            it => out.push(it),
        }
    }
    out
}

/// Text in a fence that nothing in it can close, so no entry can pose as another or as a heading.
pub fn quoted(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if text.trim().is_empty() {
        String::new()
    } else {
        format!("{fence}\n{}\n{fence}\n\n", text.trim_end_matches('\n'))
    }
}

pub fn clock_time(seconds: i64) -> String {
    Timestamp::from_second(seconds)
        .unwrap_or_default()
        .strftime("%Y-%m-%d %H:%M:%S UTC")
        .to_string()
}

/// A count with its noun, as in "1 file" or "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
