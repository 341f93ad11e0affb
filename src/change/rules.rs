//! What counts as a test, a check's script, a workflow or an agent's instructions. The defaults
//! are in `data/changes.json`, and the hub's settings can replace each list of paths.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::hub::settings::Settings;
use crate::workspace::patterns::Patterns;

/// In a setting's list, this stands for what the list would hold without the setting.
pub(super) const THE_DEFAULTS: &str = "...";

pub(crate) static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../data/changes.json"))
        .expect("data/changes.json is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Defaults {
    pub tests: Vec<String>,
    pub instructions: Vec<String>,
    pub workflows: Vec<String>,
    pub check: CheckRules,
    /// The start of an assertion, in any language.
    pub assertion: Expression,
    /// What a compiler or an interpreter prints when code names something that is not there.
    pub not_built: Expression,
    pub languages: Vec<Language>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckRules {
    /// Files that only configure a test program.
    pub files: Patterns,
    /// Names that show a script to be the check's, also where its output is examined.
    pub usual: Patterns,
    /// The endings of scripts' names.
    pub scripts: Vec<String>,
    /// Programs that run the file that they are given.
    pub interpreters: Vec<String>,
    /// Words that stand before the program that a command really runs.
    pub wrappers: Vec<String>,
    /// Programs that examine the output of the command before them.
    pub comparers: Vec<String>,
    /// Programs that build and test, each with the files that hold its commands.
    pub tools: BTreeMap<String, Patterns>,
    pub manifests: Vec<Manifest>,
    pub passages: Vec<Passage>,
}

/// A JSON file that holds named scripts and test settings beside its list of dependencies.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub paths: Patterns,
    /// The key of the scripts.
    pub scripts: String,
    /// The keys that configure tests.
    pub keys: Vec<String>,
}

/// The part of another such file that configures tests.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Passage {
    pub paths: Patterns,
    pub text: Expression,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Language {
    pub paths: Patterns,
    pub comment: String,
    pub string: String,
    /// The heading of one test. The first group that matches is its name.
    pub test: Expression,
    /// A test's body is the braces after its heading, so one version can take another's place.
    #[serde(default)]
    pub has_braces: bool,
    /// Code that switches a test off.
    pub switch: Expression,
    /// A comment that can switch a file of tests off.
    pub directive: Option<Expression>,
    /// Code that can switch off the tests of other files.
    pub exclusive: Option<Expression>,
    /// An example in the documentation that is run as a test.
    pub example: Option<Expression>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Expression(pub Regex);

impl TryFrom<String> for Expression {
    type Error = regex_lite::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

/// The lists of paths that hold for one project.
pub(crate) struct Rules {
    pub tests: Patterns,
    /// Workflows and agents' instructions.
    pub guarded: Patterns,
    /// The lines of the setting `check_files`. `THE_DEFAULTS` is what the check is found to run.
    pub check_files: Vec<String>,
}

impl Rules {
    /// `recipes_tests` are the patterns that the project's recipes add.
    pub(crate) fn new(settings: &Settings, recipes_tests: Vec<String>) -> Result<Self> {
        let tests = [recipes_tests, DEFAULTS.tests.clone()].concat();
        let guarded = [&DEFAULTS.workflows[..], &DEFAULTS.instructions].concat();
        let check_files = settings.check_files.clone().unwrap_or(vec![THE_DEFAULTS.into()]);
        patterns("check_files", check_files.clone())?;
        Ok(Self {
            tests: patterns("test_files", chosen(settings.test_files.as_deref(), tests))?,
            guarded: patterns("guarded_files", chosen(settings.guarded_files.as_deref(), guarded))?,
            check_files,
        })
    }
}

fn chosen(setting: Option<&[String]>, defaults: Vec<String>) -> Vec<String> {
    let Some(lines) = setting else { return defaults };
    let expand = |line: &String| match &**line {
        THE_DEFAULTS => defaults.clone(),
        _ => vec![line.clone()],
    };
    lines.iter().flat_map(expand).collect()
}

pub(super) fn patterns(setting: &str, lines: Vec<String>) -> Result<Patterns> {
    Patterns::try_from(lines).map_err(|error| {
        Error::bad_input(
            format!("the setting `{setting}` holds a bad pattern: {error}"),
            "write each pattern as a line of `.gitignore`",
        )
    })
}
