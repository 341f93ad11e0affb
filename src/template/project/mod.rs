//! What the recipes add to a run: set-up steps, paths that are never committed, and an environment.

mod advice;
pub(crate) mod kinds;
mod steps;
pub(crate) mod survey;

use ocx2_fossil::Files;
use ocx2_protocol::fragment::merge;
use serde_json::{Value, json};

pub(crate) use self::advice::Advice;
use self::survey::{Project, Survey};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::workspace::snapshot::holds_folder;

/// The patterns for test files that come with the kinds of project in a tree.
pub(crate) fn test_patterns(hub: &Hub, tracked: &Files) -> Result<Vec<String>> {
    let (survey, mut patterns) = (Survey { repo: &hub.repo, tracked }, Vec::new());
    for kind in kinds::all()? {
        if !kind.tests.is_empty() && !survey.folders(&kind)?.is_empty() {
            patterns.extend(kind.tests);
        }
    }
    Ok(patterns)
}

/// Whether a run, or a fragment of one, has set-up steps of the user's own. An empty list counts.
fn has_steps(run: &Value) -> bool {
    run["workspace"]["steps"].is_array()
}

/// Adds what each project in the main branch needs. Steps of the user's own, in the run or in the
/// hub's fragment `own`, take the place of the recipes' steps.
pub(crate) fn extend(hub: &Hub, run: &mut Value, own: &Value, check: &str) -> Result<()> {
    let (kinds, tracked) = (kinds::all()?, hub.repo.main_files()?);
    let projects = Survey { repo: &hub.repo, tracked: &tracked }.projects(&kinds, check)?;
    let is_guessing = !has_steps(run) && !has_steps(own);
    let (mut fetching, mut building) = (Vec::new(), Vec::new());
    for (place, project @ Project { kind, recipe, prefix, .. }) in projects.iter().enumerate() {
        if projects[..place].iter().all(|it| it.kind.name != kind.name) {
            merge(run, &kind.run.clone().into());
        }
        let ignored = kind.ignored.iter().chain(&recipe.ignored).map(|it| format!("{prefix}{it}"));
        let ignored: Vec<_> =
            ignored.filter(|it| !holds_folder(&tracked, it) && !tracked.contains_key(it)).collect();
        merge(run, &json!({"workspace": {"caches": ignored}, "process": {"env": recipe.env}}));
        if is_guessing {
            let (fetch, build) = project.steps(check)?;
            fetching.extend(fetch);
            building.extend(build);
        }
    }
    // A step that builds runs the agent's code, so no step with the network may come after it.
    fetching.append(&mut building);
    if !fetching.is_empty() {
        merge(run, &json!({"workspace": {"steps": fetching}}));
    }
    if let Some(Value::String(path)) = run.pointer_mut("/process/env/PATH") {
        path.insert_str(0, &search_path(&projects));
    }
    Ok(())
}

/// The projects' own folders of programs, each with a colon after it.
fn search_path(projects: &[Project]) -> String {
    let mut folders = Vec::new();
    for project @ Project { kind, prefix, .. } in projects {
        for folder in &kind.path {
            if let Some(rest) = folder.strip_prefix("$$own$$") {
                folders.push(format!("$$home$$/{}{rest}:", project.own_folder()));
                continue;
            }
            // Among several projects of a kind, `cd api && pytest` must find that folder's own.
            let (relative, mut others) = (format!("{folder}:"), projects.iter());
            if others.any(|it| it.kind.name == kind.name && it.prefix != *prefix)
                && !folders.contains(&relative)
            {
                folders.insert(0, relative);
            }
            folders.push(format!("$$tree$$/{prefix}{folder}:"));
        }
    }
    folders.concat()
}
