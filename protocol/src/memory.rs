//! The messages that add to what an agent is told, and that wake nobody.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::VERSION;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    Working,
    Episodic,
    Semantic,
}

/// Adds to the memory, or corrects, accepts or forgets an earlier `memory` entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "memory")]
pub struct Note {
    pub v: u32,
    /// Whom it reaches: one unit, the record, or the whole project.
    pub scope: Scope,
    /// What to remember.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What its author based it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The unit whose working memory it is. Without one it is every unit's on the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// How long it lasts, from when the hub received it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u32>,
    /// An agent wrote it, so as a project fact it waits to be accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proposed: bool,
    /// The entry that it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrects: Option<String>,
    /// The proposed fact that it accepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepts: Option<String>,
    /// The entry that it withdraws.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forgets: Option<String>,
}

impl Note {
    pub fn new(scope: Scope) -> Self {
        Self { v: VERSION, scope, ..Self::default() }
    }
}

/// A note of work from an editor, a shell or a script.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "event")]
pub struct Event {
    pub v: u32,
    /// Such as `failure`, `passed`, `blocker`, `unblocked`, `next` or `dismiss`.
    pub kind: String,
    /// What happened.
    #[serde(default)]
    pub text: String,
    /// For `dismiss`: how long the suggestion stays silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u32>,
}
