//! The shape of the files in `data/projects`. Each describes one kind of project and its recipes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::error::{AtPath, Result};
use crate::base::files;

const KINDS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/projects.rs"));

/// Globs under a folder, each with a regular expression. A folder shows these signs if any file
/// that a glob names holds its expression.
pub(crate) type Signs = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kind {
    #[serde(skip)]
    pub name: &'static str,
    /// What makes a folder a project of this kind.
    pub manifests: Signs,
    /// What a subfolder must show as well, where many hold a manifest that sets nothing up.
    pub side_manifests: Signs,
    /// What shows that a project sets up the projects under it.
    pub workspace: Signs,
    /// What shows that a project stands by itself, even under a workspace.
    pub apart: Signs,
    /// Projects of other kinds use this tool too, so their own check is the better suggestion.
    pub is_general: bool,
    /// Paths in the project's folder that are never committed.
    pub ignored: Vec<String>,
    /// Lines of `.gitignore` that name this kind's tests, beside those in `data/changes.json`.
    pub tests: Vec<String>,
    /// The test programs that can run single tests of this kind.
    pub single_tests: Vec<SingleTests>,
    /// Folders that go in front of PATH. `$$own$$` is the steps' own folder in HOME.
    pub path: Vec<String>,
    /// A fragment of a run.
    pub run: Map<String, Value>,
    /// The recipes. The first whose `chosen_by` signs are there applies, or else the first whose
    /// `hinted_by` signs are, or else the last.
    pub recipes: Vec<Recipe>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    pub name: String,
    pub chosen_by: Signs,
    pub hinted_by: Signs,
    /// The first that fits is the one that `init` suggests.
    pub checks: Vec<Check>,
    /// A regular expression. The scripts get its matches in the check as `$named`, one on a line.
    pub from_check: Option<String>,
    /// Without such a match, the recipe has no steps.
    pub only_from_check: bool,
    pub ignored: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub fetch: Option<Fetch>,
    pub build: Option<Build>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Check {
    pub line: String,
    pub when: Signs,
}

/// How one test program runs only some tests. All but `line` are regular expressions.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SingleTests {
    /// The paths of its test files.
    pub paths: String,
    /// What shows, in the check or in a file that it runs, that the project uses it.
    pub when: String,
    /// A shell line. Each argument is `PATH::NAME`, or `PATH::OUTER::NAME` for a test inside
    /// another, and `$names` is a regular expression for all the names.
    pub line: String,
    /// `$names` has the outermost test's name in place of the test's own.
    pub names_outermost: bool,
    /// Shows that a test ran and passed.
    pub passed: String,
    /// Begins the report of one failed test.
    pub failed: String,
    /// Shows, in such a report, that the test only names something that is not there.
    pub missing: String,
}

/// The step that has the network. Its scripts and texts are files in `data/steps`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fetch {
    /// Shell variables, each with the file whose text it holds.
    pub texts: BTreeMap<String, String>,
    pub scripts: Vec<String>,
    /// The files that the scripts can read in an agent's version without running any of it.
    pub data: Vec<String>,
    /// The other files that the step depends on.
    pub code: Vec<String>,
    /// The script that prints the tool's registry and download host.
    pub hosts: Option<String>,
}

/// The step that finishes set-up on an agent's manifests. It runs their code, so it has no network.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Build {
    pub line: String,
    /// The files that it depends on, beside those of the step that fetches.
    pub files: Vec<String>,
}

pub(crate) fn all() -> Result<Vec<Kind>> {
    KINDS
        .iter()
        .map(|(name, text)| Ok(Kind { name, ..files::parse_json(text).at(name)? }))
        .collect()
}
