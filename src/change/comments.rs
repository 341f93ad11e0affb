//! Comments on lines. They are lines of a verdict's note, `PATH:LINE: text` or `PATH:FIRST-LAST: text`,
//! so a page, a terminal and a reviewing agent all write them alike. The numbers are the check-in's.

use std::sync::LazyLock;

use ocx2_fossil::Files;
use ocx2_protocol::escape;
use ocx2_protocol::text::quoted;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::workspace::{lines, renames};

const QUOTED_LINES: usize = 40;

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    let list_mark = r"(?:[-*] |\d+\. )?";
    let place = r"(?:\./)?(\S.*?):(\d{1,9})(?:-(\d{1,9}))?";
    Regex::new(&format!(r"^{list_mark}[`*]*{place}[`*]*:[`*]*(?: +|$)(.*)"))
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Comment {
    pub path: String,
    /// The first and the last line, from 1.
    pub first: usize,
    pub last: usize,
    pub text: String,
    /// Those lines, as the judged check-in has them.
    pub code: String,
    /// How many lines the file has there, unless the check-in has deleted it.
    #[serde(skip)]
    pub length: Option<usize>,
    /// Whether those lines have changed in the check-in that is shown.
    pub changed: bool,
    /// The path and the last line of its place in the check-in that is shown.
    pub now: Option<(String, usize)>,
}

/// A verdict's note, taken apart.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Note {
    /// What is said of the change as a whole.
    pub text: String,
    pub comments: Vec<Comment>,
}

impl Note {
    /// A comment goes on until a blank line or the next comment. One that names no file is plain text.
    pub(crate) fn read(hub: &Hub, checkin: &str, note: &str) -> Result<Self> {
        if !note.lines().any(|line| PLACE.is_match(line)) {
            return Ok(Self { text: note.into(), comments: Vec::new() });
        }
        let (old_files, files) = super::sides(hub, checkin, &hub.repo.main_tip()?)?;
        let (mut read, mut is_in_comment) = (Self::default(), false);
        for line in note.lines() {
            let found = PLACE.captures(line).and_then(|found| {
                let path = path_in(&files, &found[1]).or_else(|| path_in(&old_files, &found[1]))?;
                Some((path, found))
            });
            is_in_comment = found.is_some() || (is_in_comment && !line.trim().is_empty());
            if let Some((path, found)) = found {
                let number = |at| found.get(at).and_then(|it| it.as_str().parse::<usize>().ok());
                let (one, other) = (number(2).unwrap_or(1), number(3).or(number(2)).unwrap_or(1));
                let (first, last) = (one.min(other).max(1), one.max(other).max(1));
                let bytes = files.get(&path).map(|it| hub.repo.content(&it.hash)).transpose()?;
                let all = lines::split(bytes.as_deref().unwrap_or_default());
                let count = (last - first + 1).min(QUOTED_LINES);
                let shown = |line: &&[u8]| {
                    let line = String::from_utf8_lossy(line);
                    format!("{:.500}\n", line.trim_end_matches(['\r', '\n']))
                };
                let code = all.iter().skip(first - 1).take(count).map(shown).collect();
                let (text, length) = (found[4].to_owned(), bytes.as_ref().map(|_| all.len()));
                let now = Some((path.clone(), last));
                let changed = false;
                read.comments.push(Comment { path, first, last, text, code, length, changed, now });
            } else if let Some(comment) = read.comments.last_mut().filter(|_| is_in_comment) {
                comment.text += &format!("\n{}", line.strip_prefix("  ").unwrap_or(line));
            } else {
                read.text += &format!("{line}\n");
            }
        }
        read.text = read.text.trim().into();
        Ok(read)
    }

    /// Finds each comment's place in a later check-in, and whether its lines have changed there.
    pub(crate) fn follow(&mut self, hub: &Hub, judged: &str, later: &str) -> Result<()> {
        if self.comments.is_empty() || judged == later {
            return Ok(());
        }
        let (old, new) = (hub.repo.files(judged)?, hub.repo.files(later)?);
        let renamed = renames::between(&old, &new, |hash| Ok(hub.repo.content(hash)?))?;
        for comment in &mut self.comments {
            let path = renamed.get(&comment.path).unwrap_or(&comment.path).clone();
            let (Some(before), Some(after)) = (old.get(&comment.path), new.get(&path)) else {
                comment.changed = old.contains_key(&comment.path) != new.contains_key(&path);
                comment.now = None;
                continue;
            };
            let (before, after) = (hub.repo.content(&before.hash)?, hub.repo.content(&after.hash)?);
            let mut last = comment.last;
            for hunk in lines::hunks(&lines::split(&before), &lines::split(&after)) {
                if hunk.old.start >= comment.last {
                    break;
                }
                comment.changed |= hunk.old.end >= comment.first;
                last = hunk.new.end + comment.last.saturating_sub(hunk.old.end);
            }
            comment.now = Some((path, last.max(1)));
        }
        Ok(())
    }

    /// The note with the code under each comment, in Markdown.
    pub(crate) fn with_code(&self) -> String {
        let mut text = format!("{}\n\n", self.text);
        for Comment { path, first, last, text: said, code, .. } in &self.comments {
            let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
            text += &format!("`{path}:{lines}`: {}\n\n{}", said.trim(), quoted(code));
        }
        text.trim().into()
    }
}

/// The path that a note means by `name`. A note holds no control characters, so they are left out
/// of the path when comparing.
fn path_in(files: &Files, name: &str) -> Option<String> {
    let exact = files.get_key_value(name).map(|(path, _)| path);
    exact.or_else(|| files.keys().find(|path| escape::printable(path) == name)).cloned()
}
