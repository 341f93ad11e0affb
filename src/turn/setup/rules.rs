//! What ocx2 knows of all projects' set-up and builds, from `data/set-up.json`.

use std::sync::LazyLock;

use globset::Glob;
use serde::Deserialize;

pub(crate) static RULES: LazyLock<Rules> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../data/set-up.json")).expect("a test reads it")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    /// With `locks`, the `data` of a step that lists none.
    pub data: Vec<String>,
    /// Files that tools rewrite by themselves.
    pub locks: Vec<String>,
    /// Output which shows that a step failed because of a registry or the host.
    outage: String,
    /// Files that build tools often fail to notice a change in.
    pub describes_build: Vec<String>,
    /// A file that the check names describes the build too, if it has one of these endings or none.
    pub script_endings: Vec<String>,
    /// Output which shows that a check failed because of files that its last run left.
    leftover_in_the_way: String,
}

impl Rules {
    pub(super) fn shows_outage(&self, output: &str) -> bool {
        is_found(&self.outage, output)
    }

    pub(crate) fn shows_leftover(&self, output: &str) -> bool {
        is_found(&self.leftover_in_the_way, output)
    }
}

fn is_found(pattern: &str, text: &str) -> bool {
    regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// Whether a glob matches this very name. Unlike in `files`, a folder's name does not match what is
/// in that folder.
pub(crate) fn is_match(glob: &str, name: &str) -> bool {
    Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name))
}
