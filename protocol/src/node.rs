//! The messages about nodes, their keys and their builds. None of them is posted in an entry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What the root key says, in versions of the wiki page `ocx2-keys`. Statements add up in any
/// order, so neither a forged date nor a replay changes what they mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename_all = "kebab-case")]
pub enum Statement {
    /// The signer is a root.
    Root,
    /// The signer hands over to `key`, and nothing else that it signed counts any more.
    Successor { key: String },
    /// `key` is that of `node`.
    Vouch { key: String, node: String },
    /// Of all that `key` signed, only the artifacts that some revocation `keeps` count.
    Revoke { key: String, keeps: Vec<String> },
}

/// The value of the tag `ocx-receipt`, which signs another tag of the same artifact.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "ocx", rename = "tag")]
pub struct SignedTag {
    /// The name of that other tag.
    pub name: String,
}

/// Ends the wiki page `node/NAME`, in which a joined node describes itself. It grants nothing.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "ocx", rename = "node")]
pub struct NodePage {
    #[serde(flatten)]
    pub profile: Profile,
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Profile {
    /// The node's name.
    pub name: String,
    /// The public half of the key that signs its reports.
    pub key: String,
    /// Its release of ocx2.
    pub release: String,
    /// The logins in its care.
    pub logins: Vec<String>,
    /// The most that its policy allows a run.
    pub ceiling: Map<String, Value>,
    /// The fields of a run that it can enforce.
    pub enforces: Vec<String>,
}

/// Ends the tech note that says what a node did with a build.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "ocx", rename = "release")]
pub struct ReleaseNote {
    /// The node's name.
    pub node: String,
    /// The build.
    pub release: Release,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Release {
    /// The format's version: 1.
    pub v: u32,
    /// The first 12 digits of the program's SHA3-256.
    pub id: String,
    /// Its version of ocx2.
    pub version: String,
    /// The check-in that it was built from, as `stage` was told.
    pub checkin: Option<String>,
    /// When it was last staged.
    pub date: String,
    /// Whether it passed every precept. Null for the installed build, which is kept to go back to.
    pub passed: Option<bool>,
    /// The result of each precept.
    pub precepts: Vec<PreceptResult>,
    /// The tech note that holds those results.
    pub note: Option<String>,
    /// The release that it took over from, which `rollback` goes back to.
    pub replaces: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PreceptResult {
    /// The precept's name.
    pub name: String,
    /// Whether the build passed it.
    pub passed: bool,
    /// What holds, or what was seen instead.
    pub detail: String,
    /// How long the trial took.
    pub milliseconds: u64,
}

impl std::fmt::Display for PreceptResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let word = if self.passed { "pass" } else { "FAIL" };
        write!(formatter, "{word} {}: {}", self.name, self.detail)
    }
}
