//! The ways in which model servers differ, each in that server's own words.

use serde_json::{Value, json};

use super::{assert_holds, native_turn, say, the_fix};
use crate::support::World;
use crate::support::model::{Model, Reply};

fn refusal(words: &str) -> Reply {
    Reply::Json(400, json!({"error": {"message": words}}))
}

fn streamed(delta: Value, finish: &str) -> Reply {
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": finish}]});
    Reply::Raw(format!("data: {chunk}\n\n"))
}

#[test]
fn a_hosted_model_with_its_own_base_path_and_refused_settings_commits() {
    let model = Model::start(|asked| {
        if asked.path != "/v1beta/openai/chat/completions" {
            Reply::Status(404, None)
        } else if !asked.body["max_tokens"].is_null() {
            refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        } else if !asked.body["temperature"].is_null() {
            refusal("Unsupported value: 'temperature' does not support 0.3 with this model.")
        } else if asked.tool_results_this_turn().is_empty() {
            the_fix()
        } else {
            say("Done")
        }
    });
    let (world, url) = (World::new(), format!("{}/v1beta/openai/", model.url()));
    let report = native_turn(&world, &world.ticket("Make it 42"), &url, &["--model", "m"]);
    assert_eq!(report["outcome"], "committed", "{report}");
    // Each refusal is met once in a turn, and the reply stays capped.
    let asked = model.requests();
    assert_eq!(asked.len(), 5);
    assert!(asked[4].body["max_completion_tokens"].is_u64());
}

#[test]
fn a_model_that_only_thinks_is_asked_to_answer_at_once() {
    let world = World::new();
    for thought in [json!({"reasoning": "Hm"}), json!({"content": "<think>Hm"})] {
        let model = Model::start(move |asked| match asked.body["reasoning_effort"] == "none" {
            true => say("It is 41."),
            false => streamed(thought.clone(), "length"),
        });
        assert_eq!(
            native_turn(&world, &world.ticket("Say"), &model.url(), &[])["text"],
            "It is 41."
        );
    }
    let model = Model::start(|_| streamed(json!({"reasoning_content": "Hm"}), "length"));
    let report = native_turn(&world, &world.ticket("Say"), &model.url(), &[]);
    assert_holds(&report["text"], "only thinks");
}

#[test]
fn an_overflow_inside_a_good_stream_shortens_the_request() {
    let model = Model::start(|asked| {
        let words = "The model is loaded with context length of only 4096 tokens";
        let error = json!({"error": {"message": words}});
        match asked.body.to_string().len() {
            ..16_000 => say("Fits"),
            _ => Reply::Raw(format!("event: error\ndata: {error}\n\n")),
        }
    });
    let world = World::new();
    let record = world.ticket("Long");
    world.post(&record, &"Much was said before. ".repeat(2500));
    assert_eq!(native_turn(&world, &record, &model.url(), &[])["text"], "Fits");
    assert!(model.requests().len() > 1);
}

#[test]
fn a_server_that_was_started_without_tools_is_quoted() {
    let model = Model::start(|_| {
        refusal("\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser")
    });
    let world = World::new();
    let report = native_turn(&world, &world.ticket("Make it 42"), &model.url(), &[]);
    assert_eq!((&report["outcome"], model.requests().len()), (&json!("failed"), 1));
    assert_holds(&report["text"], "--enable-auto-tool-choice");
}

#[test]
fn calls_that_share_an_index_stay_apart_and_keep_their_signatures() {
    let model = Model::start(|asked| {
        let call = |id: &str, name: &str| {
            json!({"index": 0, "id": id, "extra_content": {"signature": id},
                "function": {"name": name, "arguments": r#"{"path": "answer.txt"}"#}})
        };
        match asked.tool_results_this_turn().len() {
            0 => streamed(json!({"tool_calls": [call("a", "read"), call("b", "files")]}), "stop"),
            _ => say("Done"),
        }
    });
    let world = World::new();
    native_turn(&world, &world.ticket("Look"), &model.url(), &[]);
    let last = model.requests().pop().unwrap();
    assert_eq!(last.tool_results_this_turn()[0].trim(), "41");
    assert_eq!(last.body["messages"][2]["tool_calls"][1]["extra_content"]["signature"], "b");
}
