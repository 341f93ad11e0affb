//! Keys that no agent sees, limits that hold, and receipts that anyone can verify.

mod bench;
mod guards;
mod keys;
mod limits;
mod mirrors;
mod network;
mod own_tools;
mod policy;
mod receipts;
mod redaction;
pub mod servers;
mod services;
mod vault;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{World, run, text};

const FIX: &str = "echo 42 > answer.txt";
/// Stands for a real key. It has characters that each encoding writes differently.
const KEY: &str = "sk-decoy/Zq81+hT5mWx0=pLr7vKc2";

fn save(world: &World, name: &str, value: &str) {
    run(&mut world.command(&["secret", "set", name]), value.as_bytes()).exits(0);
}

/// `--set` before each assignment.
fn set<'a>(assignments: &[&'a str]) -> Vec<&'a str> {
    assignments.iter().flat_map(|assignment| ["--set", assignment]).collect()
}

/// The answer of a turn that must end well.
#[track_caller]
fn answer(report: &Value) -> String {
    assert!(report["outcome"] == "answered" || report["outcome"] == "committed", "{report:#}");
    text(&report["text"])
}

/// The plain files beneath `folder` that hold `needle`.
fn files_with(folder: &Path, needle: &str) -> Vec<String> {
    let mut found = Vec::new();
    let entries = match fs::read_dir(folder) {
        // A session that is still running may remove a folder during the search.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return found,
        entries => entries.unwrap(),
    };
    for entry in entries.flatten() {
        let kind = entry.file_type().unwrap();
        let holds = || {
            String::from_utf8_lossy(&fs::read(entry.path()).unwrap_or_default()).contains(needle)
        };
        if kind.is_dir() {
            found.extend(files_with(&entry.path(), needle));
        } else if kind.is_file() && holds() {
            found.push(entry.path().display().to_string());
        }
    }
    found
}

/// No artifact of the hub, and no file of the node, holds any of `needles`.
#[track_caller]
fn assert_nowhere(world: &World, needles: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    world.fossil(&["deconstruct", folder.path().to_str().unwrap()]);
    assert!(!files_with(folder.path(), "\nZ ").is_empty() && world.path("node").is_dir());
    for needle in needles {
        for place in [folder.path(), &world.path("node")] {
            assert_eq!(files_with(place, needle), [""; 0], "{needle}");
        }
    }
}
