//! Local models as agents, and choosing among runners.

mod accounts;
mod acp;
mod bad_servers;
mod budgets;
mod choosing;
mod dialects;
mod handoff;
mod instructions;
mod native;
mod opencode;
mod outages;
mod real;
mod served;
mod shell;
mod signins;
mod spending;
mod tools;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::{World, text};

/// A model that gives these replies in each turn, one after each tool's result.
fn in_order(replies: Vec<Reply>) -> Model {
    Model::start(move |asked| {
        replies[asked.tool_results_this_turn().len().min(replies.len() - 1)].clone()
    })
}

fn call(tool: &str, arguments: Value) -> Reply {
    Reply::Call(tool.into(), arguments)
}

fn say(words: &str) -> Reply {
    Reply::Say(words.into())
}

/// The edit that makes the usual project's check pass.
fn the_fix() -> Reply {
    call("edit", json!({"path": "answer.txt", "old": "41", "new": "42"}))
}

/// One turn of the native runner as `bot`, whatever its outcome.
#[track_caller]
fn native_turn(world: &World, record: &str, endpoint: &str, more: &[&str]) -> Value {
    let ran =
        world.run(&[&["turn", record, "bot", "local", "--endpoint", endpoint], more].concat());
    assert!(ran.json()["outcome"].is_string(), "{ran:?}");
    ran.json()
}

/// Leaves only the system's programs on PATH: no agent program, and no model server.
fn bare(mut world: World) -> World {
    world.env.insert("PATH", "/usr/bin:/bin".into());
    world
}

fn add_runner(world: &World, runner: Value) {
    world.write(&format!("node/runners/{}.json", text(&runner["name"])), runner.to_string());
}

#[track_caller]
fn assert_holds(whole: &Value, part: &str) {
    assert!(text(whole).contains(part), "`{part}` is not in {whole}");
}

#[track_caller]
fn attachment(world: &World, message: &Value, name: &str) -> String {
    let all = message["attachments"].as_array().unwrap();
    let found = all.iter().find(|it| it["name"] == name).unwrap();
    world.fossil(&["artifact", &text(&found["hash"])])
}
