//! However a model server misbehaves, the turn ends in a clear report and the tree is intact.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::{assert_holds, in_order, native_turn, say};
use crate::support::World;
use crate::support::model::{Model, Reply};

#[track_caller]
fn assert_ends(world: &World, url: &str, more: &[&str], outcome: &str, words: &str) -> Value {
    let record = world.ticket("Make it 42");
    let report = native_turn(world, &record, url, more);
    assert_eq!((&report["outcome"], &report["files"]), (&json!(outcome), &json!([])), "{report}");
    assert_holds(&report["text"], words);
    let kept = std::fs::read_to_string(world.place(&record, "bot").join("tree/answer.txt"));
    assert_eq!((kept.unwrap().as_str(), world.reports(&record).len()), ("41\n", 1));
    report
}

#[test]
fn a_server_that_is_down() {
    let gone = format!("http://{}/v1", crate::support::free_address());
    assert_ends(&World::new(), &gone, &[], "paused", "see that it is running");
}

#[test]
fn a_server_that_never_answers() {
    let (_until_the_test_ends, ended) = mpsc::channel::<()>();
    let ended = Mutex::new(ended);
    let model = Model::start(move |_| {
        ended.lock().unwrap().recv().ok();
        say("Too late")
    });
    let idle = ["--set", "limits.idle_seconds=6"];
    assert_ends(&World::new(), &model.url(), &idle, "paused", "sent nothing");
}

#[test]
fn a_server_that_is_cut_off_full_or_talks_nonsense() {
    let arguments = json!({"path": "answer.txt", "new": "4"}).to_string();
    let call = json!({"index": 0, "id": "c", "function": {"name": "edit", "arguments": arguments}});
    let unfinished = json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let full = json!({"error": {"message": "the request exceeds the available context size"}});
    let world = World::new();
    for (reply, outcome, words) in [
        (Reply::Raw(format!("data: {unfinished}\n\n")), "paused", "cut off"),
        (Reply::Json(400, full), "failed", "does not fit the model's context"),
        (Reply::Raw("<html>Welcome</html>".into()), "failed", "not a chat completion"),
        (Reply::Raw("data: {]\n\n".into()), "failed", "broken JSON"),
        (say(""), "failed", "stuck"),
        (Reply::Status(500, None), "paused", "answered 500"),
    ] {
        assert_ends(&world, &in_order(vec![reply]).url(), &[], outcome, words);
    }
}

#[test]
fn a_server_that_fails_between_trial_edits() {
    let model = Model::start(|asked| match asked.body["seed"].as_u64() {
        Some(0) => say("```\n43\n```"),
        _ => Reply::Status(500, None),
    });
    model.page("/props", json!({"chat_template_caps": {"supports_tools": false}}));
    let files = [("answer.txt", "41\n"), ("answer.cfg", "41\n")];
    let world = World::with(&files, "grep -qx 42 answer.cfg");
    let report = assert_ends(&world, &model.url(), &[], "paused", "answered 500");
    assert!(super::attachment(&world, &report, "output.log").contains("Trying answer.cfg:1: 43"));
}
