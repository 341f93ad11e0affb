//! The report: the message that ends a turn's one entry.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::run::Names;

/// The attachment that holds what a turn left uncommitted.
pub const UNCOMMITTED_PATCH: &str = "uncommitted.patch";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The check passed and the changes are on the unit's branch.
    Committed,
    /// No file changed.
    Answered,
    /// Files changed but no check is named; they are kept in the tree.
    Unchecked,
    CheckFailed,
    OverLimit,
    Refused,
    /// The turn was cut off; its inputs are still pending.
    Interrupted,
    /// The provider is down, or said to wait, sign in or pay; the inputs are still pending.
    Paused,
    /// Also how an outcome from a later release reads.
    #[default]
    #[serde(other)]
    Failed,
}

impl Outcome {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Committed | Self::Answered | Self::Unchecked)
    }

    pub fn takes_inputs(self) -> bool {
        !matches!(self, Self::Interrupted | Self::Paused)
    }
}

/// What kept a provider from answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Pause {
    /// A server error, a broken connection or a silent stream.
    Outage,
    /// It refused the key or the sign-in.
    SignedOut,
    /// The account has no credit.
    NoCredit,
    /// It said to wait. Also how a reason from a later release reads.
    #[serde(other)]
    RateLimit,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Says what one turn did. Readers ignore fields that they do not know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    /// The kind of message: `report`.
    pub ocx: String,
    /// The protocol's version: 1.
    pub v: u32,
    /// The record that it is posted on.
    pub record: String,
    /// The unit's login.
    pub login: String,
    /// The entry that holds the run.
    pub run: String,
    /// The hash of each input taken.
    pub answers: Vec<String>,
    /// How the turn ended.
    pub outcome: Outcome,
    /// One line for lists.
    pub summary: String,
    /// Paths that differ from the branch's tip.
    pub files: Vec<String>,
    /// The check-in that the turn made.
    pub checkin: Option<String>,
    /// This turn's own `input_tokens`, `output_tokens` and `cost_usd`, where the runner gives them.
    pub usage: Map<String, Value>,
    /// The branch of `checkin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// With `checkin`: what its whole branch does to tests and the check, and its new binary files and dependencies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notices: Option<Vec<String>>,
    /// The check-in that the tree began at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// The check, if it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// The check is red without the unit's changes too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub red_base: Option<RedBase>,
    /// The limit that was exceeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// With `interrupted`: a person or a newer run cut the turn off, so it does not count as a fault.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_purpose: bool,
    /// With `paused`: when to try again, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
    /// With `paused`: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// The scheduled time that the turn answered, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled: Option<i64>,
    /// Hosts that the proxy refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
    /// Logs and files attached to the record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attached>,
    /// Logins whose units get this report as an input.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub to: Names,
    /// The runner that took the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// The node that took the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// In a pool: the claim that the turn was taken under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// A person ran another command in the run's sandbox; the unit's state is unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// The turn was taken outside any sandbox, by a person's own agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsandboxed: bool,
    /// The last link of the hash chain of the turn's bound tool calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<String>,
    /// How long the turn took.
    pub milliseconds: u64,
    /// The signature over all of the above.
    pub receipt: Option<Receipt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Check {
    /// The shell line.
    pub command: String,
    /// Whether it exited 0 within its limits.
    pub passed: bool,
    /// The end of its output.
    pub tail: String,
    /// Why it gave no verdict on the files. Absent if it was green or red.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// It was red, and then green on the same tree. This is the end of the red run's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<String>,
    /// A hash of the tree that it ran on: its paths, contents, modes and submodules' pins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    /// For a landing: the version of each tool that it ran with.
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub tools: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RedBase {
    /// The check-in that is red.
    pub checkin: String,
    /// The unit goes on when a new check-in on this branch is green.
    pub branch: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unfinished {
    /// It exceeded a limit, or was stopped or killed.
    CutOff,
    /// Set-up failed, or a program is missing. Also how a reason from a later release reads.
    #[serde(other)]
    CouldNotRun,
}

impl Check {
    /// How the check ended, in words that follow "The check".
    pub fn ending(&self) -> &'static str {
        match self.unfinished {
            None if self.passed => "passed",
            None => "failed",
            Some(Unfinished::CutOff) => "was cut off",
            Some(Unfinished::CouldNotRun) => "could not run",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attached {
    /// The attachment's name on the record.
    pub name: String,
    /// The hash of its content.
    pub hash: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Receipt {
    /// The node's Ed25519 public key, in base64.
    pub key: String,
    /// The entry that holds this unit's previous report.
    pub previous: Option<String>,
    /// SHA3-256 of the answer as posted.
    pub text: String,
    /// Ed25519 over the RFC 8785 form of the message without this field, in base64.
    pub signature: String,
}

impl Report {
    pub fn tokens(&self) -> u64 {
        let count = |name| self.usage.get(name).and_then(Value::as_u64).unwrap_or(0);
        count("input_tokens").saturating_add(count("output_tokens"))
    }
}
