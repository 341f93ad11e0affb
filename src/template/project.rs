//! What a kind of project adds to a run: its caches, and the step that fetches its dependencies.

use serde::Deserialize;
use serde_json::Value;

use crate::error::{AtPath, Result};
use crate::files;
use crate::hub::Hub;
use crate::workspace::snapshot::holds_folder;

const KINDS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/projects.rs"));

#[derive(Deserialize)]
struct Kind {
    /// The file at the top of the main branch that shows a project to be of this kind.
    marker: String,
    run: Value,
}

pub fn fragments(hub: &Hub) -> Result<Vec<Value>> {
    let Some(tip) = hub.repo.branch_tip(&hub.repo.main_branch()?)? else { return Ok(Vec::new()) };
    let tracked = hub.repo.files(&tip)?;
    let kinds: Vec<Kind> =
        KINDS.iter().map(|(name, text)| files::parse_json(text).at(name)).collect::<Result<_>>()?;
    Ok(kinds
        .into_iter()
        .filter(|kind| tracked.contains_key(&kind.marker))
        .map(|Kind { mut run, .. }| {
            if let Some(caches) = run["workspace"]["caches"].as_array_mut() {
                caches.retain(|it| !holds_folder(&tracked, it.as_str().unwrap_or_default()));
            }
            run
        })
        .collect())
}
