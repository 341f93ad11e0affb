//! What a node says that it can run, runner files of one's own, and `auto`.

use serde_json::{Value, json};

use super::{add_runner, assert_holds, bare, in_order};
use crate::support::{World, run, text};

fn listed(world: &World, name: &str) -> Value {
    let all = world.ok(&["list", "runners"])["runners"].take();
    all.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

fn script(name: &str, line: &str) -> Value {
    json!({"name": name, "preference": 1, "run": {"process": {"command": ["sh", "-c", line]}}})
}

#[test]
fn the_list_says_what_is_installed_signed_in_and_served() {
    let world = World::new();
    for name in ["claude", "codex", "opencode", "local"] {
        let runner = listed(&world, name);
        assert_eq!((&runner["installed"], &runner["usable"]), (&json!(true), &json!(false)));
        assert!(text(&runner["version"]).contains(|it: char| it.is_ascii_digit()), "{runner}");
    }
    assert_holds(&listed(&world, "claude")["needs"], "ocx2 signin agent claude");
    run(&mut world.command(&["secret", "set", "ANTHROPIC_API_KEY"]), b"a-key-for-this-test")
        .exits(0);
    let signed_in = ["claude", "codex", "local"].map(|it| listed(&world, it)["signed_in"].take());
    assert_eq!(signed_in, [json!(true), json!(false), Value::Null]);

    world.write("tiny.gguf", "GGUF");
    world.ok(&["model", "tiny.gguf"]);
    let local = listed(&world, "local");
    assert_eq!((&local["usable"], &local["models"]), (&json!(true), &json!(["tiny"])));
    assert!(world.plain(&["list", "runners"]).out.contains("codex: not signed in\n"));

    let codex = listed(&bare(world), "codex");
    assert_eq!((&codex["installed"], &codex["version"]), (&json!(false), &Value::Null));
    assert_holds(&codex["needs"], "npm install");
}

#[test]
fn the_list_tells_of_a_refused_key_until_another_is_saved() {
    let world = bare(World::new());
    let way =
        json!({"secret": "THE_KEY", "run": {"process": {"account": "mine:$$runner.secret$$"}}});
    let mut runner = script("mine", r#"echo '{"error": "Sign in again"}'; exit 1"#);
    runner["run"]["process"]["output"] = json!({"error": ["error"], "signed_out": ["sign in"]});
    runner["access"] = json!([way]);
    add_runner(&world, runner.clone());
    let is_signed_in_after_saving = || {
        run(&mut world.command(&["secret", "set", "THE_KEY"]), b"a-key-for-this-test").exits(0);
        listed(&world, "mine")["signed_in"] == true
    };
    assert!(is_signed_in_after_saving());
    world.run(&["turn", &world.ticket("Refused"), "bot", "mine"]);
    let mine = listed(&world, "mine");
    assert_eq!((&mine["signed_in"], &mine["usable"]), (&json!(false), &json!(false)));
    assert_holds(&mine["needs"], "ocx2 secret set THE_KEY");
    crate::support::eventually("a key that is newer than the refusal", is_signed_in_after_saving);

    runner["needs"] = json!({"no-such-search": "apt install search"});
    add_runner(&world, runner);
    assert_holds(&listed(&world, "mine")["needs"], "apt install search");
}

#[test]
fn an_endpoint_is_usable_only_while_it_answers() {
    let (world, model) = (bare(World::new()), in_order(Vec::new()));
    model.page("/v1/models", json!({"data": [{"id": "a:7b"}, {"id": "b"}]}));
    add_runner(&world, json!({"name": "mine", "extends": "local", "endpoint": model.url()}));
    let mine = listed(&world, "mine");
    assert_eq!((&mine["usable"], &mine["models"]), (&json!(true), &json!(["a:7b", "b"])));
    drop(model);
    assert_holds(&listed(&world, "mine")["needs"], "start the model server");
    world.run(&["launch", "agent", "Anything"]).fails(4, "no runner is ready");
}

#[test]
fn one_file_adds_a_runner_however_it_was_saved_and_a_wrong_one_is_named() {
    let world = bare(World::new());
    let saved = format!("\u{feff}{:#}\n\n", script("mine", "echo 42 > answer.txt"));
    world.write("node/runners/Mine.JSON", saved.replace('\n', "\r\n"));
    let report = world.ok(&["turn", &world.ticket("Fix"), "bot", "mine"]);
    assert_eq!((&report["outcome"], &report["runner"]), (&json!("committed"), &json!("mine")));
    for (file, words) in [
        ("{", "line 1"),
        (r#"{"name": "x", "comand": []}"#, "comand"),
        (r#"{"name": "x", "extends": "nothing"}"#, "no built-in runner"),
        (r#"{"name": "x", "extends": "local", "v": 2}"#, "version 1"),
        (r#"{"name": "x", "extends": "local", "endpoint": "there"}"#, "HTTP URL"),
        (r#"{"name": "auto", "extends": "local"}"#, "reserved"),
    ] {
        world.write("node/runners/wrong.json", file);
        world.run(&["list", "runners"]).fails(2, words);
        world.run(&["list", "runners"]).fails(2, "wrong.json");
    }
}

#[test]
fn auto_draws_on_the_checks_and_verdicts_of_its_template_and_says_why() {
    let world = bare(World::new());
    add_runner(&world, script("good", "echo 42 > answer.txt; echo >> log"));
    add_runner(&world, script("poor", "echo 43 > answer.txt"));
    let (first, second) = (world.ticket("One"), world.ticket("Two"));
    let mut checkin = String::new();
    for _ in 0..4 {
        checkin = text(&world.ok(&["turn", &first, "bot", "good"])["checkin"]);
        world.run(&["turn", &second, "bot", "poor"]).exits(1);
    }
    let draw = |template: &str| {
        world.ok(&["launch", template, "Next", "--runner", "auto", "--dry-run"])["process"].take()
    };
    // Each draw takes the poor one with a chance of under 1 in 100.
    let good = (0..10).filter(|_| draw("agent")["runner"] == "good").count();
    assert!(good >= 6, "{good}");
    assert_holds(&draw("agent")["chosen"], "(passed 4 of 4)");
    assert_holds(&draw("agent")["chosen"], "(passed 0 of 4)");
    assert!(!text(&draw("research")["chosen"]).contains("of 4"));

    world.ok(&["audit", &checkin, "fail", "Not like this"]);
    assert_holds(&draw("agent")["chosen"], "(passed 3 of 4)");
    let third = world.ticket("Three");
    let report = world.run(&["turn", &third, "bot", "auto"]).json();
    let posted = &world.messages(&third, "run")[0]["process"];
    assert_eq!(posted["runner"], report["runner"]);
    assert_holds(&posted["chosen"], &format!("results: {} ", text(&report["runner"])));
}

#[test]
fn records_are_listed_a_page_at_a_time() {
    let world = World::new();
    let all = ["One", "Two", "Three"].map(|title| world.ticket(title));
    let first = world.ok(&["list", "records", "--limit", "2"]);
    let rest = world.ok(&["list", "records", "--offset", &first["next"].to_string()]);
    assert_eq!((rest["records"].as_array().unwrap().len(), &rest["next"]), (1, &Value::Null));
    assert!(all.iter().all(|record| format!("{first}{rest}").contains(record)));
}

#[test]
fn the_next_page_is_a_later_one_even_with_a_limit_of_zero() {
    let world = World::new();
    for title in ["One", "Two"] {
        let record = world.ticket(title);
        world.post(&record, "More");
        world.turn(&record, "echo 42 > answer.txt", &[]);
        assert_eq!(world.ok(&["thread", &record, "--limit", "0"])["next"], 1);
    }
    for tool in [&["units"][..], &["sessions"], &["queue"], &["list", "records"]] {
        assert_eq!(world.ok(&[tool, &["--limit", "0"]].concat())["next"], 1, "{tool:?}");
    }
    world.run(&["search", "One", "--limit", "0"]).fails(2, "`limit` is 0");
}

#[test]
fn a_persons_own_command_is_no_result_of_the_runner() {
    let world = bare(World::new());
    add_runner(&world, script("good", "echo 42 > answer.txt"));
    let record = world.ticket("One");
    let checkin = world.ok(&["turn", &record, "bot", "good"])["checkin"].take();
    world.run(&["run", &record, "--", "false"]).exits(1);
    let waited = world.ok(&["wait", &record]);
    assert_eq!((&waited["outcome"], &waited["checkin"]), (&json!("committed"), &checkin));
    let run = world.ok(&["launch", "agent", "Next", "--runner", "auto", "--dry-run"]);
    assert_holds(&run["process"]["chosen"], "(passed 1 of 1)");
}
