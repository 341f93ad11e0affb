//! Changes part of a file, or refuses: it never guesses. It runs inside the sandbox.

mod anchor;
mod locate;
mod marker;

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::browse::{exact_text_of, inside};
use crate::decode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spliced {
    /// The whole file afterwards.
    #[serde(skip)]
    pub text: String,
    pub how: How,
    /// The first line that changed.
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    Exact,
    Whitespace,
    Anchored,
    Whole,
}

/// A range of the text, counted with plain newlines, and what replaces it.
type Change = (Range<usize>, String);

/// Replaces the one place that reads `old` with `new`. Without `old`, `new` is the whole file,
/// or is abbreviated: changes between unchanged lines, with a comment for each part left out.
pub fn splice(original: &str, old: Option<&str>, new: &str) -> Result<Spliced, String> {
    let plain = |text: &str| decode(text.as_bytes()).replace("\r\n", "\n");
    let (text, new) = (plain(original), plain(new));
    let old = old.map(plain).filter(|old| !old.is_empty());
    let (how, changes) = match &old {
        Some(old) => locate::replace(&text, old, &new)?,
        None if marker::abbreviates(&new, &text, true)? => {
            (How::Anchored, anchor::changes(&text, None, &new)?)
        }
        None => (How::Whole, vec![(0..text.len(), new)]),
    };
    let changed = write_into(original, &text, &changes);
    if changed == original && !original.is_empty() {
        return Err("this changes nothing: the file already reads so".into());
    }
    let same = original.split('\n').zip(changed.split('\n')).take_while(|(a, b)| a == b).count();
    Ok(Spliced { text: changed, how, line: same + 1 })
}

/// Splices a file of the tree, or makes it, in one step. Its mode and line endings are kept.
pub fn apply(root: &Path, path: &str, old: Option<&str>, new: &str) -> Result<Spliced, String> {
    let file = inside(root, path)?;
    let named = |why: String| format!("{path}: {why}");
    let original = match file.exists() {
        true => exact_text_of(&file).map_err(named)?,
        false if old.is_none_or(str::is_empty) => String::new(),
        false => return Err(named("no such file; to make it, leave out `old`".into())),
    };
    let spliced = splice(&original, old, new).map_err(named)?;
    replace_file(&file, &spliced.text).map_err(|error| named(error.to_string()))?;
    if fs::read(&file).ok().as_deref() != Some(spliced.text.as_bytes()) {
        return Err(named("it read back differently from what was written; read it again".into()));
    }
    Ok(spliced)
}

fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    let mode = fs::metadata(file).map_or(fs::Permissions::from_mode(0o644), |m| m.permissions());
    draft.as_file().set_permissions(mode)?;
    draft.persist(file)?;
    Ok(())
}

/// Makes the changes in the original, where bytes that stay keep their own line endings.
fn write_into(original: &str, text: &str, changes: &[Change]) -> String {
    let mostly_crlf = original.matches("\r\n").count() * 2 > original.matches('\n').count();
    let mark = original.len() - decode(original.as_bytes()).len();
    let place = |offset: usize| {
        let bytes = original.as_bytes();
        (0..offset).fold(mark, |at, _| at + 1 + usize::from(bytes[at..].starts_with(b"\r\n")))
    };
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in changes {
        let old = &text[range.clone()];
        let before = shared(old.chars(), new.chars());
        let after = shared(old[before..].chars().rev(), new[before..].chars().rev());
        let new = &new[before..new.len() - after];
        result += &original[done..place(range.start + before)];
        result += &if mostly_crlf { new.replace('\n', "\r\n") } else { new.to_owned() };
        done = place(range.end - after);
    }
    result + &original[done..]
}

/// How many bytes two texts start with alike.
fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// A line without its newline, and where it starts.
#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    text: &'a str,
}

impl Line<'_> {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// The lines of a part of `text` that are not blank: blank ones never decide a match.
fn filled_lines(text: &str, part: Range<usize>) -> Vec<Line<'_>> {
    let lines = text[part.clone()].split('\n').scan(part.start, |next, text| {
        let start = std::mem::replace(next, *next + text.len() + 1);
        Some(Line { start, text })
    });
    lines.filter(|line| !line.text.trim().is_empty()).collect()
}

/// The error for an edit that matches at each of `places`.
fn ambiguous(what: &str, text: &str, places: &[usize]) -> String {
    let candidate = |&at: &usize| {
        let n = text[..at].matches('\n').count();
        format!("\nline {}: {}", n + 1, crate::head(text.lines().nth(n).unwrap_or_default(), 120))
    };
    let candidates: String = places.iter().take(8).map(candidate).collect();
    format!("{what} fits more than one place; add lines that tell them apart:{candidates}")
}
