//! The native runner through the whole path, on a scripted model at an endpoint of one's own.

use serde_json::json;

use super::{
    add_runner, assert_holds, attachment, bare, call, in_order, native_turn, say, the_fix,
};
use crate::support::model::{Model, Reply};
use crate::support::{World, run, text};

#[test]
fn a_model_with_tools_commits_a_fix_and_its_exchanges_are_attached() {
    let (world, read) = (bare(World::new()), call("read", json!({"path": "answer.txt"})));
    let model = in_order(vec![read, the_fix(), call("check", json!({})), say("It is 42 now.")]);
    let record = world.ticket("Make it 42");
    let report =
        native_turn(&world, &record, &format!("{}/v1/", model.url()), &["--model", "m:7b"]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert_eq!(report["usage"], json!({"input_tokens": 400, "output_tokens": 40}));

    let last = model.requests().pop().unwrap();
    assert_eq!((&*last.path, &last.body["model"]), ("/v1/chat/completions", &json!("m:7b")));
    assert_eq!(last.tools(), ["files", "grep", "read", "edit", "sh", "check", "report"]);
    assert_eq!(last.tool_results_this_turn()[0].trim(), "41");
    assert!(attachment(&world, &report, "output.log").contains("tool_calls"));
    assert!(text(&report["text"]).starts_with("It is 42 now."));
    assert!(!world.entries(&record).last().unwrap().contains("tool_calls"));
}

#[test]
fn another_node_rebuilds_the_conversation_from_the_record() {
    let mut world = World::new();
    let model = in_order(vec![call("grep", json!({"pattern": "4[0-9]"})), say("Found it.")]);
    let record = world.ticket("Find the number");
    native_turn(&world, &record, &model.url(), &[]);

    world.env.insert("OCX2_HOME", world.path("other-node").into());
    world.post(&record, "And again");
    let report = native_turn(&world, &record, &model.url(), &[]);
    let first = &model.requests()[2];
    assert!(first.mentions("answer.txt:1: 41") && first.mentions("And again"), "{}", first.body);
    assert_eq!(report["usage"]["input_tokens"], 200);
}

#[test]
fn a_page_past_the_end_is_not_shown_as_no_match() {
    let model = in_order(vec![call("grep", json!({"pattern": "41", "from": 100})), say("Done")]);
    let world = World::new();
    native_turn(&world, &world.ticket("Find"), &model.url(), &[]);
    assert!(model.requests()[1].mentions("call again without `from`"));
}

#[test]
fn mistakes_and_a_red_check_are_fed_back() {
    let edit = |old, new| call("edit", json!({"path": "answer.txt", "old": old, "new": new}));
    let (nameless, wrong, right) = (call("read", json!({})), edit("41", "43"), edit("43", "42"));
    let replies = [nameless, wrong.clone(), wrong, say("Done"), right, say("Really done")];
    let model = Model::start(move |asked| {
        let messages = asked.body["messages"].as_array().unwrap();
        replies[messages.iter().filter(|it| it["role"] == "assistant").count()].clone()
    });
    let world = World::with(&[("answer.txt", "41\n")], "echo wanted 42; grep -qx 42 answer.txt");
    let report = native_turn(&world, &world.ticket("Fix"), &model.url(), &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    let last = model.requests().pop().unwrap();
    for said in
        ["needs the argument \"path\"", "this same call", "The check fails. Fix this:\nwanted"]
    {
        assert!(last.mentions(said), "{said} is not in {}", last.body);
    }
}

#[test]
fn a_model_without_tools_is_sampled_under_a_grammar_against_the_check() {
    let model = Model::start(|asked| {
        let sign = if asked.body["seed"] == 0 { '*' } else { '+' };
        say(&format!("```\n  echo $(($1 {sign} $2))\n```"))
    });
    model.page("/props", json!({"chat_template_caps": {"supports_tools": false}}));
    let code = [("sum.sh", "add() {\n  echo $(($1 - $2))\n}\n")];
    let world = World::with(&code, ". ./sum.sh; test $(add 2 3) = 5");
    let report = native_turn(&world, &world.ticket("add is wrong"), &model.url(), &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert_eq!(world.cat(&text(&report["branch"]), "sum.sh"), code[0].1.replace('-', "+"));
    let requests = model.requests();
    assert!(requests.len() > 1);
    assert!(requests.iter().all(|it| it.tools().is_empty() && it.body["grammar"].is_string()));
}

#[test]
fn a_long_thread_is_cut_to_the_window_that_each_kind_of_server_states() {
    let world = World::new();
    let record = world.ticket("Long");
    world.post(&record, &"Much was said before. ".repeat(2500));
    for (page, body) in [
        ("/props", json!({"default_generation_settings": {"n_ctx": 4096}})),
        ("/v1/models", json!({"data": [{"id": "m", "max_model_len": 4096}]})),
        ("/api/ps", json!({"models": [{"name": "m:latest", "context_length": 4096}]})),
        ("/api/ps", json!({"models": []})),
    ] {
        let model = in_order(vec![say("Read")]);
        model.page(page, body);
        native_turn(&world, &record, &model.url(), &["--model", "m"]);
        let asked = &model.requests()[0];
        assert!(asked.body.to_string().len() < 4096 * 3, "{page}");
        assert!(asked.mentions("Do what this record asks: Long"), "{}", asked.body);
    }
}

#[test]
fn a_turn_stops_at_its_token_limit() {
    let model = Model::start(|asked| {
        call("grep", json!({"pattern": asked.tool_results_this_turn().len().to_string()}))
    });
    let (world, limit) = (World::new(), ["--set", "limits.tokens=400"]);
    let report = native_turn(&world, &world.ticket("Go on"), &model.url(), &limit);
    assert_eq!((&report["outcome"], &report["limit"]), (&json!("over-limit"), &json!("tokens")));
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_saved_key_goes_to_its_own_endpoint_and_to_no_other() {
    let (world, model) = (bare(World::new()), in_order(vec![say("Hello")]));
    let (other, key) = (in_order(vec![say("Hello")]), "a-key-for-this-test");
    run(&mut world.command(&["secret", "set", "LAB"]), key.as_bytes()).exits(0);
    let lab = json!({"name": "lab", "extends": "local", "endpoint": model.url(), "secret": "LAB"});
    add_runner(&world, lab);
    let record = world.ticket("Greet");
    assert_eq!(world.ok(&["turn", &record, "bot"])["runner"], "lab");
    assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {key}"));
    world.ok(&["turn", &record, "bot", "lab", "--endpoint", &other.url()]);
    assert!(!other.requests()[0].headers["authorization"].contains(key));
}

#[test]
fn the_report_tool_sets_the_answer() {
    let model = in_order(vec![call("report", json!({"text": "For people"})), say("Bye")]);
    let world = World::new();
    assert_eq!(native_turn(&world, &world.ticket("Say"), &model.url(), &[])["text"], "For people");
}

#[test]
fn a_missing_server_model_or_address_is_named_before_anything_is_posted() {
    let world = World::new();
    let record = world.ticket("Nothing yet");
    let entries = world.entries(&record);
    world.run(&["turn", &record, "bot", "local"]).fails(4, "`ocx2 model`");
    world.run(&["turn", &record, "bot", "local:big"]).fails(4, "`ocx2 model big`");
    world.run(&["turn", &record, "bot", "--endpoint", "nowhere"]).fails(2, "http://HOST:PORT");
    let world = bare(world);
    world.run(&["turn", &record, "bot", "local"]).fails(4, "--endpoint URL");
    assert_eq!(world.entries(&record), entries);
}

#[test]
fn a_model_that_cannot_be_had_is_an_error_with_its_cause() {
    let (mut world, hub) = (World::empty(), Model::start(|_| Reply::Status(404, None)));
    world.env.insert("HF_ENDPOINT", hub.url().into());
    world.run(&["model"]).fails(4, "answered 404");
    world.run(&["model", "no-such"]).fails(2, "smollm2-135m");
    world.write("notes.gguf", "not a model");
    world.run(&["model", "notes.gguf"]).fails(2, "not a GGUF file");
    world.write("Mine.gguf", "GGUF");
    assert_holds(&world.ok(&["model", "Mine.gguf"])["name"], "mine");
}
