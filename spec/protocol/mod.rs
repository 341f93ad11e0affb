//! Protocol v1 as data for the one engine: messages, templates, subscriptions and terminals.

mod attach;
mod bench;
mod manual;
mod messages;
mod screen;
mod subscriptions;
mod templates;
mod workspaces;

use serde_json::{Value, json};

use crate::support::{World, text};

/// A run of a shell line as `bot`, with `layers` merged over it.
fn run_of(line: &str, layers: Value) -> Value {
    let mut run = json!({
        "ocx": "run", "v": 1, "login": "bot",
        "process": {"command": ["sh", "-c", line], "env": {"PATH": "$$path$$"}, "input": "text"},
    });
    ocx2_runners::merge(&mut run, &layers);
    run
}

/// Posts a run from a file on a new ticket, and gives the ticket and the run's entry.
#[track_caller]
fn create(world: &World, run: &Value) -> (String, String) {
    world.write("run.json", run.to_string());
    let created = world.ok(&["create", "--from", "run.json"]);
    (text(&created["record"]), text(&created["run"]))
}

/// Adds an entry with stock Fossil, so that nothing checks it on the way.
#[track_caller]
fn comment(world: &World, record: &str, login: &str, words: &str) {
    world.fossil(&["ticket", "change", record, "icomment", words, "--user", login]);
}

#[track_caller]
fn assert_has(whole: &Value, part: &str) {
    assert!(text(whole).contains(part), "`{part}` is not in: {whole}");
}
