//! The messages by which a record remembers what went to a forge, and what came from one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run::Names;

/// Where a record's work was pushed, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "upstream", default)]
pub struct Offered {
    /// The check-in that was offered.
    pub checkin: String,
    /// The commit that was pushed for it.
    pub commit: String,
    /// The git repository that it was pushed to.
    pub remote: String,
    /// The branch's name there.
    pub branch: String,
    /// The pull request's URL, or the last line that the command which opened it printed.
    pub request: Option<String>,
    /// The pull request's number, if the forge gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    /// The upstream's commit that took the change in.
    pub merged: Option<String>,
    /// The pull request was closed without a merge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub declined: bool,
}

impl Offered {
    pub fn is_open(&self) -> bool {
        self.merged.is_none() && !self.declined
    }
}

/// Ends each entry that came from a tracker's issue, so that a later import knows what is here.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "issue", default)]
pub struct IssueMark {
    /// The issue's number.
    pub number: u64,
    /// The issue's page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The id of the comment that this entry brought.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// A digest of the title that this entry brought.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A digest of the description that this entry brought.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Whether the issue is closed, if this entry brought that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<bool>,
}

/// A `note` that passes on what a forge said. The fold reads it as any other note.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "note", default)]
pub struct ForgeNote {
    /// The logins whose units get it.
    pub to: Names,
    /// The forge's ids of the comments and checks in it, so that none is passed on twice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heard: Vec<String>,
    /// The issue whose label started the record's agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labelled: Option<u64>,
    /// What that label lets agents read: the ids of listed people's comments, and the digest of the
    /// issue's text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vouched: Vec<String>,
    /// The forge had more to say after this many rounds, which was the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_rounds: Option<u32>,
}
