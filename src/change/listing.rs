//! Reads back the patches that [`super::patch`] writes. Committed and uncommitted changes are both
//! shown from their patches, so what a page lists is what `git apply` would do.

use schemars::JsonSchema;
use serde::Serialize;

use super::notices::is_generated;

const HEADING: &str = "diff --git ";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Added,
    Deleted,
    Renamed,
    #[default]
    Edited,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct ChangedFile {
    pub path: String,
    pub kind: Kind,
    /// The path that it was renamed from.
    pub from: Option<String>,
    /// `executable`, `link` or `plain`, if that is new.
    pub mode: Option<&'static str>,
    pub binary: bool,
    /// It is a lock file, or its name or first lines say that a program wrote it.
    pub generated: bool,
    pub added: usize,
    pub removed: usize,
    /// The hunks of its unified diff.
    pub hunks: String,
    /// How many lines `hunks` leaves out, because the answer would be too long.
    pub left_out: usize,
    /// Where a merge has moved lines: from this new line on, add this for its number in the check-in.
    pub shifts: Vec<(usize, i64)>,
}

/// The part of a patch for each file.
pub(crate) fn parts(patch: &str) -> Vec<&str> {
    let starts = patch.match_indices(HEADING).map(|(at, _)| at);
    let starts = starts.filter(|at| *at == 0 || patch[..*at].ends_with('\n'));
    let cuts = Vec::from_iter(starts.chain([patch.len()]));
    cuts.windows(2).map(|cut| &patch[cut[0]..cut[1]]).collect()
}

impl ChangedFile {
    pub(crate) fn read(part: &str) -> Self {
        let (head, hunks) = part.split_at(part.find("\n@@ ").map_or(part.len(), |at| at + 1));
        let mut file = Self { hunks: hunks.into(), ..Self::default() };
        let mode = |digits| match digits {
            "100755" => "executable",
            "120000" => "link",
            _ => "plain",
        };
        for line in head.lines().take_while(|line| !line.starts_with("literal ")) {
            if let Some(names) = line.strip_prefix(HEADING) {
                // A name with a space is quoted, and a quote inside one is written as a number.
                let new = match names.strip_suffix('"') {
                    Some(names) => names.rsplit('"').next(),
                    None => names.rsplit(' ').next(),
                };
                file.path = unquoted(new.and_then(|it| it.get(2..)).unwrap_or_default());
            } else if let Some(digits) = line.strip_prefix("new file mode ") {
                (file.kind, file.mode) =
                    (Kind::Added, Some(mode(digits)).filter(|it| *it != "plain"));
            } else if let Some(digits) = line.strip_prefix("new mode ") {
                file.mode = Some(mode(digits));
            } else if let Some(name) = line.strip_prefix("rename from ") {
                (file.kind, file.from) = (Kind::Renamed, Some(unquoted(name.trim_matches('"'))));
            } else if line.starts_with("deleted file ") {
                file.kind = Kind::Deleted;
            }
            file.binary |= line == "GIT binary patch" || line.starts_with("Binary files ");
        }
        for line in hunks.lines() {
            file.added += usize::from(line.starts_with('+'));
            file.removed += usize::from(line.starts_with('-'));
        }
        let is_marked = |line: &str| line.contains("@generated") || line.contains("DO NOT EDIT");
        file.generated = is_generated(&file.path) || hunks.lines().take(4).any(is_marked);
        file
    }

    /// Keeps only the first lines of its hunks, within both limits. Gives the lines that it kept.
    pub(crate) fn shorten(&mut self, lines: usize, bytes: usize) -> usize {
        let (mut kept, mut end) = (0, 0);
        for line in self.hunks.split_inclusive('\n') {
            if self.left_out > 0 || kept == lines || end + line.len() > bytes {
                self.left_out += 1;
            } else {
                (kept, end) = (kept + 1, end + line.len());
            }
        }
        self.hunks.truncate(end);
        self.hunks.shrink_to_fit();
        kept
    }
}

fn unquoted(name: &str) -> String {
    let mut pieces = name.split('\\');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (number, rest) = piece.split_at_checked(3).unwrap_or(("", piece));
        bytes.extend(u8::from_str_radix(number, 8));
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
