//! What a tree's `.gitattributes` files say of a path. They are only read: no filter or driver that
//! they name is ever run.

use std::collections::{BTreeMap, HashMap};

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use ocx2_fossil::{File, Files, Mode};

use crate::base::error::Result;
use crate::base::files;

const NAME: &str = ".gitattributes";
const BUILT_IN: &str = "[attr]binary -diff -merge -text";
/// The longest line that is read. Git passes over a longer one too.
const LINE_BYTES: usize = 2047;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    Unspecified,
    Set,
    Unset,
    Value(String),
}

impl State {
    pub(super) fn is(&self, value: &str) -> bool {
        matches!(self, Self::Value(own) if own == value)
    }
}

type Assignments = Vec<(String, State)>;

#[derive(Default)]
pub(crate) struct Attributes {
    /// The lines of each folder's file. The top folder is the empty text, and the others end in `/`.
    rules: HashMap<String, Vec<(Pattern, Assignments)>>,
    macros: HashMap<String, Assignments>,
}

impl Attributes {
    /// `content` gives the bytes of one of the files.
    pub(crate) fn of(
        files: &Files,
        content: impl Fn(&str, &File) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let mut attributes = Self::default();
        attributes.add_line("", BUILT_IN);
        for (path, file) in files.iter().filter(|(_, file)| file.mode != Mode::Link) {
            let folder = path.strip_suffix(NAME).filter(|it| it.is_empty() || it.ends_with('/'));
            let Some(folder) = folder else { continue };
            for line in files::decode(&content(path, file)?).lines() {
                attributes.add_line(folder, line);
            }
        }
        Ok(attributes)
    }

    fn add_line(&mut self, folder: &str, line: &str) {
        let line = line.trim_ascii();
        if line.starts_with('#') || line.len() > LINE_BYTES {
            return;
        }
        let (pattern, rest) = unquoted(line).unwrap_or_else(|| {
            let (pattern, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            (pattern.into(), rest)
        });
        let assignments = rest.split_ascii_whitespace().map(assignment).collect();
        if let Some(name) = pattern.strip_prefix(b"[attr]") {
            if folder.is_empty() {
                self.macros.insert(String::from_utf8_lossy(name).into(), assignments);
            }
        } else if let Some(pattern) = Pattern::from_bytes(&pattern).filter(|it| !it.is_negative()) {
            self.rules.entry(folder.into()).or_default().push((pattern, assignments));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The states of these attributes for a file. The nearest folder's last line decides each.
    pub(crate) fn get<const N: usize>(&self, path: &str, names: [&str; N]) -> [State; N] {
        let mut decided = BTreeMap::new();
        for start in path.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]) {
            let rules = self.rules.get(&path[..start]).into_iter().flatten().rev();
            for (_, assignments) in rules.filter(|it| matches(&it.0, &path[start..], false)) {
                let mut waiting = Vec::from_iter(assignments);
                while let Some((name, state)) = waiting.pop() {
                    if !decided.contains_key(name.as_str()) {
                        decided.insert(name.as_str(), state);
                        let meant = self.macros.get(name).filter(|_| *state == State::Set);
                        waiting.extend(meant.into_iter().flatten());
                    }
                }
            }
        }
        names.map(|name| decided.get(name).map_or(State::Unspecified, |state| (*state).clone()))
    }
}

/// Whether one of git's patterns names a path, which is relative to the pattern's folder.
pub(crate) fn matches(pattern: &Pattern, path: &str, is_folder: bool) -> bool {
    let (name_at, mode) =
        (path.rfind('/').map(|at| at + 1), wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
    pattern.matches_repo_relative_path(path.into(), name_at, Some(is_folder), Case::Sensitive, mode)
}

fn assignment(word: &str) -> (String, State) {
    let (name, state) = match (word.split_at_checked(1), word.split_once('=')) {
        (Some(("-", name)), _) => (name, State::Unset),
        (Some(("!", name)), _) => (name, State::Unspecified),
        (_, Some((name, value))) => (name, State::Value(value.into())),
        _ => (word, State::Set),
    };
    (name.into(), state)
}

/// The pattern that a line begins with in double quotes, and the rest of the line.
fn unquoted(line: &str) -> Option<(Vec<u8>, &str)> {
    let (mut rest, mut pattern) = (line.strip_prefix('"')?, Vec::new());
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        pattern.extend(plain.bytes());
        let Some(escaped) = special.strip_prefix('\\') else {
            return Some((pattern, &special[1..]));
        };
        let (byte, length) = match escaped.bytes().next()? {
            byte @ (b'"' | b'\\') => (byte, 1),
            b't' => (b'\t', 1),
            _ => (u8::from_str_radix(escaped.get(..3)?, 8).ok()?, 3),
        };
        pattern.push(byte);
        rest = &escaped[length..];
    }
}
