//! The message that a helper leaves on its caller's record.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::report::{Attached, Outcome, Pause};

/// What a helper did during another unit's turn. The entry's text holds its task and its answer.
#[derive(Default, Serialize, JsonSchema)]
#[serde(tag = "ocx", rename = "handoff")]
pub struct Handoff {
    /// The caller's record.
    pub record: String,
    /// The caller's login.
    pub from: String,
    /// The helper's login.
    pub login: String,
    /// The helper's runner.
    pub runner: Option<String>,
    /// The node that ran it.
    pub node: String,
    /// How the helper ended.
    pub outcome: Outcome,
    /// With `paused`: why.
    pub pause: Option<Pause>,
    /// The paths that changed while it worked.
    pub files: Vec<String>,
    /// What its model used, as in a report.
    pub usage: Map<String, Value>,
    /// The last link of the hash chain of its tool calls.
    pub calls: Option<String>,
    /// Hosts that the proxy refused.
    pub refused_hosts: Vec<String>,
    /// Its logs.
    pub attachments: Vec<Attached>,
}
