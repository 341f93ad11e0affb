//! The tool `feed`, which tells a joined node what the hub has received.

use std::time::{Duration, Instant};

use ocx2_fossil::Cursor;
use ocx2_hook::Watcher;
use serde_json::{Map, Value};

use crate::base::files;
use crate::tools::common::prelude::*;

const LONGEST_WAIT: u64 = 50;
/// How often to look at the hub when the host has no inotify watch to spare.
const BLIND_PAUSE: Duration = Duration::from_millis(250);

/// Tells a joined node who sent what since its cursor, waiting for news if there is none.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Feed {
    /// The last cursor that it was given, as JSON text. Default: the start.
    pub cursor: Option<String>,
    /// The digest of the logins and settings that it knows.
    pub facts: Option<String>,
    /// Seconds to wait, at most 50.
    pub wait: Option<u64>,
    /// The node that asks, for `status`.
    pub node: Option<String>,
}

impl Tool for Feed {
    const SPEC: Spec =
        Spec::new("feed", HelpGroup::Plumbing, Need::CheckIn, Effect::Reads).on(&[Surface::Web]);
    type Output = Map<String, Value>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let hub = call.hub()?;
        hub.require_own_file()?;
        call.require("g", "clone the hub, which a node must")?;
        let cursor = self.cursor.as_deref().map(files::parse_json::<Cursor>).transpose()?;
        let cursor = cursor.unwrap_or_default();
        if let Some(node) = &self.node {
            hub.note_seen(node)?;
        }
        let wait = Duration::from_secs(self.wait.unwrap_or(0).min(LONGEST_WAIT));
        let deadline = Instant::now() + wait;
        let watcher = (!wait.is_zero()).then(|| Watcher::new(hub.repo.path()).ok()).flatten();
        loop {
            let (update, left) = (hub.update_after(&cursor)?, deadline - Instant::now());
            let is_known = update.arrived.as_ref().is_some_and(|(_, after)| *after == cursor)
                && self.facts == Some(update.facts.digest());
            if !is_known || left.is_zero() {
                return Ok(serde_json::from_value(serde_json::to_value(update)?)?);
            }
            match &watcher {
                Some(watcher) => drop(watcher.wait(Some(left))?),
                None => std::thread::sleep(left.min(BLIND_PAUSE)),
            }
        }
    }
}
