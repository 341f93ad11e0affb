//! The hub's settings for ocx2. They live in Fossil's own `config` table, which only setup can
//! write and no push can reach.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Hub;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;

const ROW: &str = "ocx2-settings";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Settings {
    /// The project's check: the default for `--check`, and what `land` runs.
    pub check: Option<String>,
    /// The runner that `launch` uses when none is named. Default: the first usable one.
    pub runner: Option<String>,
    /// A fragment merged into every run that a template makes.
    pub run: Map<String, Value>,
    /// Land each check-in as soon as the policy is met.
    pub auto_land: bool,
    /// Passing verdicts, from logins other than the author, that landing needs.
    pub passes: u32,
    /// Landing needs a green `ci` tag.
    pub needs_ci: bool,
    /// The paths that are tests, as lines of a `.gitignore`. The line `...` stands for the defaults.
    pub test_files: Option<Vec<String>>,
    /// The check's own files, which agents change only with a person's pass. Default: those it runs.
    pub check_files: Option<Vec<String>>,
    /// Other paths that need a person's pass. Default: workflows and agents' instruction files.
    pub guarded_files: Option<Vec<String>>,
    /// Accept agents' proposals without a person, up to 50 in 24 hours.
    pub auto_accept: bool,
    /// Let visitors who have not signed in through the port that `up` opens.
    pub public: bool,
    /// Optional sources for `search`: `embeddings`, and `services` by name.
    pub search: Map<String, Value>,
    /// The git repository whose new commits `up` brings in.
    pub follow: Option<String>,
    /// How long to wait between two looks at it.
    pub follow_seconds: u32,
    /// A secret in the vault that signs in to it and to its forge: a token, or `NAME:TOKEN`.
    pub follow_secret: Option<String>,
    /// Its forge, for pull requests and labelled issues.
    pub forge: Option<ForgeSettings>,
    /// Settings of a later release are kept as they are.
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        let (run, search, other) = Default::default();
        Self {
            check: None,
            runner: None,
            run,
            auto_land: false,
            passes: 1,
            needs_ci: false,
            test_files: None,
            check_files: None,
            guarded_files: None,
            auto_accept: false,
            public: false,
            search,
            follow: None,
            follow_seconds: 60,
            follow_secret: None,
            forge: None,
            other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ForgeSettings {
    /// A built-in forge's name, or the absolute path of a script for another.
    pub kind: String,
    /// `HOST/OWNER/NAME`. Default: as in `follow`.
    pub repository: Option<String>,
    /// The accounts there whose comments and labels are heard.
    pub people: Vec<String>,
    /// The label that starts an agent on an issue.
    pub label: Option<String>,
    /// That agent's template.
    pub template: String,
    /// The shell line that it runs, in place of an agent program.
    pub program: Option<String>,
    /// How often one record's pull request may give its agent an input.
    pub rounds: u32,
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: Map<String, Value>,
}

impl Default for ForgeSettings {
    fn default() -> Self {
        let (kind, repository, people, label, program, other) = Default::default();
        Self {
            kind,
            repository,
            people,
            label,
            template: "agent".into(),
            program,
            rounds: 10,
            other,
        }
    }
}

impl ForgeSettings {
    /// Whether this account is heeded. A forge ignores the case of a name, and people write an `@`
    /// before one.
    pub(crate) fn hears(&self, account: &str) -> bool {
        self.people.iter().any(|it| it.trim().trim_start_matches('@').eq_ignore_ascii_case(account))
    }
}

/// Reads another of ocx2's rows in the `config` table. Its `version` must be 1.
pub(crate) fn parse_row<T: DeserializeOwned>(
    row: &str,
    text: &str,
    version: fn(&T) -> u32,
) -> Result<T> {
    let parsed = files::parse_json(text).at(row)?;
    match version(&parsed) {
        1 => Ok(parsed),
        other => Err(Error::unavailable(
            format!("the hub's `{row}` setting has version {other}"),
            "use the release of ocx2 that wrote it",
        )),
    }
}

fn parse(stored: Option<String>) -> Result<Settings> {
    stored.map_or(Ok(Settings::default()), |text| files::parse_json(&text).at(ROW))
}

impl Settings {
    pub(crate) fn of(repository: &ocx2_fossil::Repository) -> Result<Self> {
        parse(repository.setting(ROW)?)
    }
}

impl Hub {
    pub(crate) fn settings(&self) -> Result<Settings> {
        Settings::of(&self.repo)
    }

    /// Replaces the settings with what `change` makes of them, and returns those. Every other
    /// writer of the hub waits meanwhile, so `change` must be quick.
    pub(crate) fn change_settings(
        &self,
        change: impl FnOnce(&Settings) -> Result<Settings>,
    ) -> Result<Settings> {
        let mut after = Settings::default();
        ocx2_fossil::program::change_setting(self.repo.path(), ROW, |stored| -> Result<_> {
            let before = parse(stored)?;
            after = change(&before)?;
            Ok((after != before).then(|| serde_json::to_string(&after)).transpose()?)
        })?;
        Ok(after)
    }
}
