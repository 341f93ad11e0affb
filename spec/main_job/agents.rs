//! The vendors' real programs, in the real sandbox, whose one service is a scripted model.

use std::fs;

use serde_json::json;

use super::GATED;
use crate::support::model::{Asked, Model, Reply};
use crate::support::{World, eventually, run, text};

fn script(asked: &Asked) -> Reply {
    match (asked.mentions("Now explain"), asked.tool_results_this_turn().is_empty()) {
        (false, true) => Reply::Shell("echo 42 > answer.txt".into()),
        (false, false) => Reply::Say("Set it to 42.".into()),
        (true, _) => Reply::Say("It was one short.".into()),
    }
}

fn edits_and_resumes(runner: &str, secret: &str) {
    let (world, model) = (World::new(), Model::start(script));
    run(&mut world.command(&["secret", "set", secret]), b"sk-test-0123456789").exits(0);
    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    let launched = world.ok(&["launch", "agent", "Fix the answer", "--set", &upstream, "--wait"]);
    assert_eq!(
        (&launched["runner"], &launched["outcome"]),
        (&json!(runner), &json!("committed")),
        "{launched}"
    );
    assert_eq!(world.cat(&text(&launched["checkin"]), "answer.txt"), "42\n");
    assert!(text(&launched["text"]).starts_with("Set it to 42."));

    let record = text(&launched["record"]);
    world.post(&record, "Now explain");
    let second = world.ok(&["wait", &record]);
    assert_eq!(
        (&second["text"], &second["report"]["usage"]["output_tokens"]),
        (&json!("It was one short."), &json!(10))
    );
    // Only its own saved conversation holds the call that it made.
    assert!(model.requests().last().unwrap().mentions("echo 42 > answer.txt"));

    fs::remove_dir_all(world.place(&record, "agent").join("home")).unwrap();
    world.post(&record, "Now explain again");
    assert_eq!(world.ok(&["wait", &record])["outcome"], "answered");
    assert!(model.requests().last().unwrap().mentions("Fix the answer"));
}

#[test]
fn claude_code_edits_a_file_and_resumes() {
    edits_and_resumes("claude", "ANTHROPIC_API_KEY");
}

#[test]
fn codex_edits_a_file_and_resumes() {
    edits_and_resumes("codex", "OPENAI_API_KEY");
}

#[test]
fn signin_runs_the_vendors_own_program_in_the_logins_own_home() {
    let world = World::new();
    let own = world.write("home/.codex/auth.json", "{\"OPENAI_API_KEY\": \"sk-the-persons-own\"}");
    let record = world.ticket("Sign in");
    world.run(&["turn", &record, "bot", "codex"]).fails(4, "ocx2 signin bot codex");

    run(
        &mut world.command(&["signin", "bot", "codex", "--", "login", "--with-api-key"]),
        b"sk-the-agents-own-key\n",
    )
    .exits(0);
    let model = Model::start(script);
    let address = format!("sandbox.network=[\"127.0.0.1:{}\"]", model.port());
    let base = format!("process.env.OPENAI_BASE_URL={}/v1", model.url());
    assert_eq!(
        world.ok(&["turn", &record, "bot", "codex", "--set", &address, "--set", &base])["outcome"],
        "committed"
    );
    assert!(
        model
            .requests()
            .iter()
            .all(|asked| asked.headers["authorization"] == "Bearer sk-the-agents-own-key")
    );
    assert!(fs::read_to_string(own).unwrap().contains("persons-own"));
}

#[test]
fn a_rotating_signin_file_is_with_one_turn_at_a_time() {
    let world = World::new();
    let (first, second) = (world.ticket("One"), world.ticket("Two"));
    let lent = ["--set", "sandbox.homes=[\"~/token\"]"];
    let rotate = "echo x >> ~/token; wc -l < ~/token";
    world.start(&first, &format!("{GATED}; {rotate}"), &lent);
    let home = world.place(&first, "bot").join("home");
    eventually("the first agent", || home.join("began").exists());
    world.start(&second, rotate, &lent);
    eventually("the second turn", || world.unit(&second)["state"] == "working");
    fs::write(home.join("go"), "").unwrap();
    assert_eq!(
        (&world.ok(&["wait", &first])["text"], &world.ok(&["wait", &second])["text"]),
        (&json!("1"), &json!("2"))
    );
}
