//! Lists of paths, written as the lines of a `.gitignore` file are.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Patterns(Gitignore);

impl Patterns {
    /// Whether the list names a file, or a folder that holds it.
    pub(crate) fn matches(&self, path: &str) -> bool {
        self.0.matched_path_or_any_parents(path, false).is_ignore()
    }

    /// Whether a line that begins with `!` has the last word on a file.
    pub(crate) fn excepts(&self, path: &str) -> bool {
        self.0.matched_path_or_any_parents(path, false).is_whitelist()
    }
}

impl Default for Patterns {
    fn default() -> Self {
        Self(Gitignore::empty())
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = ignore::Error;

    fn try_from(lines: Vec<String>) -> Result<Self, Self::Error> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for line in &lines {
            // A `.gitignore` has no `./`, but people write it for the top folder.
            let line = line.strip_prefix('.').filter(|it| it.starts_with('/')).unwrap_or(line);
            builder.add_line(None, line)?;
        }
        builder.build().map(Self)
    }
}
