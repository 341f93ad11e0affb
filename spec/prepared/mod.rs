//! Prepared trees: set-up once for each node, checks that trust no stale build, and new dependencies.

mod bench;
mod builds;
mod dependencies;
mod faults;
mod sharing;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::World;

/// A shell word that differs each time that it runs.
const FRESH: &str = "$(od -An -N8 -tx8 /dev/urandom)";

/// A hub on which every run has these steps.
fn with_steps(files: &[(&str, &str)], check: &str, steps: Value) -> World {
    let world = World::with(files, check);
    world.ok(&["settings", &format!("run.workspace.steps={steps}")]);
    world
}

/// The prepared trees that the node shares, finished or not.
fn shared_trees(world: &World) -> Vec<PathBuf> {
    let store = world.place("any", "any").ancestors().nth(2).unwrap().join("prepared");
    let all = std::fs::read_dir(store).into_iter().flatten().map(|entry| entry.unwrap().path());
    all.filter(|path| path.is_dir()).collect()
}
