//! The real OpenCode, described by one data file, on a scripted model.

use serde_json::{Value, json};

use super::{assert_holds, call, in_order, say};
use crate::support::World;
use crate::support::model::{Model, Reply};

fn turn(world: &World, record: &str, model: &Model) -> Value {
    let options = ["--endpoint", &model.url(), "--model", "openai/gpt-4o"];
    world.run(&[&["turn", record, "bot", "opencode"], &options[..]].concat()).json()
}

#[test]
fn it_commits_calls_a_bound_tool_and_resumes() {
    let fix = Reply::Shell("echo 42 > answer.txt".into());
    let model = in_order(vec![fix, call("ocx2_check", json!({})), say("It is 42.")]);
    let world = World::new();
    let record = world.ticket("Make it 42");
    let report = turn(&world, &record, &model);
    assert_eq!(
        (&report["outcome"], &report["files"]),
        (&json!("committed"), &json!(["answer.txt"])),
        "{report}"
    );
    assert_holds(&report["text"], "It is 42.");
    let checked = model.requests().pop().unwrap().tool_results_this_turn().pop().unwrap();
    assert!(checked.contains("passed"), "{checked}");

    world.post(&record, "Once more");
    let again = turn(&world, &record, &model);
    let resumed = &model.requests()[3];
    assert!(resumed.mentions("Once more") && resumed.mentions("echo 42 > answer.txt"));
    for usage in [&report["usage"], &again["usage"]] {
        assert_eq!((&usage["input_tokens"], &usage["output_tokens"]), (&json!(300), &json!(30)));
    }
    assert!(again["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(again["usage"], report["usage"]);
}

/// Left to itself it would wait out the hour in silence.
#[test]
fn a_long_rate_limit_pauses_it_at_once() {
    let (world, model) = (World::new(), in_order(vec![Reply::Status(429, Some(3600))]));
    let report = turn(&world, &world.ticket("Wait"), &model);
    assert_eq!(report["outcome"], "paused", "{report}");
}
