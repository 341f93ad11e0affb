//! Tells a comment that stands for left-out lines from one that is meant for the file.

use std::sync::LazyLock;

use regex_lite::Regex;

const OPEN: &str = r"(?://+|#+|/\*+|\{/\*|<!--|--|;+|%|\(\*)";
const CLOSE: &str = r"(?:\*/\}?|-->|\*\))?";
const DOTS: &str = r"(?:\.\.\.+|…)";
const WORDS: &str =
    r"\b(?:existing|unchanged|rest of|remaining|previous|same as|as before|omitted|other)\b";
const PHRASE: &str = concat!(
    r"(?:(?:keep )?existing code(?: here| goes here| unchanged)?|unchanged code|",
    r"(?:the )?rest of (?:the )?(?:code|file|function|class)",
    r"(?: (?:is |remains |stays )?(?:unchanged|the same|here))?)"
);
/// Matches a whole comment such as "other methods remain the same".
const STAYS: &str = concat!(
    r"(?:(?:the |all )?(?:rest|other|remaining|existing)(?: of(?: the)?)?",
    r"(?: (?:code|file|class|classes|functions?|methods?|imports|tests|lines))?|everything else)",
    r" (?:is |are |remains? |stays? )?(?:unchanged|the same|as before|omitted(?: for brevity)?)"
);

static ALONE: LazyLock<Regex> = LazyLock::new(|| {
    let dotted = format!(r"[(\[]?{DOTS}[^=;{{}}]*{WORDS}[^=;{{}}]*");
    let comment =
        format!(r"[(\[]?{DOTS}[)\]]?|[\w ]*{WORDS}[\w ]*{DOTS}|[(\[]?(?:{PHRASE}|{STAYS})[.)\]]?");
    let line = format!(r"(?i)^(?:{OPEN}\s*(?:{comment}|{dotted})|{DOTS} {PHRASE} ?{DOTS}?)");
    Regex::new(&format!(r"{line}\s*{CLOSE}$")).expect("a constant pattern")
});

static AMONG_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i){DOTS}\s*{PHRASE}|{PHRASE}\s*{DOTS}")).expect("a constant pattern")
});

pub fn is_marker(line: &str) -> bool {
    ALONE.is_match(line.trim())
}

/// Whether `new` leaves lines out of `old`, which is the whole file or the text that it replaces.
/// A marker that `old` really holds is only text, except where a whole file is at stake.
pub fn abbreviates(new: &str, old: &str, whole_file: bool) -> Result<bool, String> {
    let held = |line: &str| old.lines().any(|old| old.trim() == line);
    let mut abbreviated = false;
    for line in new.lines().map(str::trim) {
        if is_marker(line) {
            abbreviated |= whole_file || !held(line);
        } else if AMONG_CODE.is_match(line) && !held(line) {
            return Err(format!("`{line}` stands for code that is left out; write that code"));
        } else if line == "..." && whole_file && !old.is_empty() && !held(line) {
            return Err(
                "`...` could be code or lines left out; give the text to replace as `old`".into()
            );
        }
    }
    Ok(abbreviated)
}
