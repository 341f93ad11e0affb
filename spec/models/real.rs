//! A real model under the real llama.cpp, and the scripts that show and measure it.

use std::process::Command;

use ocx2_runners::models;
use serde_json::json;

use super::{in_order, say};
use crate::support::model::{Model, Reply};
use crate::support::{PROGRAM, Ran, World, eventually, processes_with, run, tools};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SMALL: &str = "smollm2-135m";

/// Runs `scripts/try`, and makes the hub that it leaves this world's own.
fn try_it(world: &World, arguments: &[&str]) -> Ran {
    let mut script = world.program(format!("{ROOT}/scripts/try"));
    script.env("OCX2", PROGRAM).env("OCX2_TOOLS", tools()).env("TMPDIR", world.path(""));
    let ran = run(script.args(arguments), b"");
    for made in std::fs::read_dir(world.path("")).unwrap().flatten() {
        if made.file_name().to_string_lossy().starts_with("ocx2-try.") {
            std::os::unix::fs::symlink(made.path().join("hub.fossil"), world.hub()).unwrap();
        }
    }
    ran
}

#[test]
fn with_no_account_a_real_model_fixes_a_failing_test() {
    let fetched = tools().join("models");
    models::fetch(&fetched, SMALL, &ocx2_fossil::http_agent(), false).unwrap();
    let (mut world, empty_hub) = (World::empty(), in_order(Vec::new()));
    world.env.insert("HF_ENDPOINT", empty_hub.url().into());
    world.ok(&["model", fetched.join(format!("{SMALL}.gguf")).to_str().unwrap()]);

    let ran = try_it(&world, &[]).exits(0);
    assert!(ran.out.contains("qwen3-4b could not be fetched"), "{ran:?}");
    assert!(ran.out.contains(&format!("`{SMALL}` is ready instead")), "{ran:?}");
    let url = ran.out.lines().find_map(|line| line.strip_prefix("The ticket: ")).unwrap();
    assert!(run(world.program("curl").args(["-sS", url]), b"").out.contains("shapes.py"));
    let report = world.ok(&["wait", url])["report"].take();
    assert_eq!((&report["runner"], &report["files"]), (&json!("local"), &json!(["shapes.py"])));
    assert!(report["usage"]["output_tokens"].as_u64().unwrap() > 0);

    let weights = world.path("node/models").to_string_lossy().into_owned();
    assert!(!processes_with(&weights).is_empty());
    world.ok(&["down"]);
    eventually("the model server's end", || processes_with(&weights).is_empty());
}

#[test]
fn the_demonstration_shows_a_failure_as_one_and_takes_no_script() {
    let (world, boaster) = (World::empty(), in_order(vec![say("I fixed it.")]));
    try_it(&world, &["command", "--program", "true"]).exits(2);
    let ran = try_it(&world, &["--endpoint", &boaster.url()]).exits(1);
    assert!(ran.err.contains("Not fixed") && !ran.out.contains("Fixed:"), "{ran:?}");
}

#[test]
fn the_demonstration_takes_a_vendors_agent() {
    let fix = Reply::Shell("sed -i '$s/+/*/' shapes.py".into());
    let (world, model) = (World::empty(), in_order(vec![fix, say("Multiplied.")]));
    let ran = try_it(&world, &["claude", "--endpoint", &model.url()]).exits(0);
    assert!(ran.out.contains("Multiplied.") && ran.out.contains("runner `claude`"), "{ran:?}");
}

fn repair(world: &World, arguments: &[&str]) -> String {
    let own = std::env::split_paths(&world.env["PATH"]);
    let path = std::env::join_paths(own.chain([tools().join("repair/bin")])).unwrap();
    let mut script = world.program("/usr/bin/python3");
    script.arg(format!("{ROOT}/scripts/repair")).env("PATH", path);
    run(script.args(["--ocx2", PROGRAM]).args(arguments), b"").exits(0).out
}

/// A shell call in one piece, since the yardstick asks for no stream.
fn unstreamed(line: &str) -> Reply {
    let function = json!({"name": "bash", "arguments": json!({"command": line}).to_string()});
    let calls = json!([{"id": "c", "type": "function", "function": function}]);
    let message = json!({"role": "assistant", "content": "", "tool_calls": calls});
    let choices = json!([{"index": 0, "finish_reason": "tool_calls", "message": message}]);
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    Reply::Json(200, json!({"id": "r", "model": "m", "choices": choices, "usage": usage}))
}

#[test]
fn every_repair_task_fails_as_given_and_can_be_solved() {
    assert!(repair(&World::empty(), &[]).starts_with("23 tasks"));
}

#[test]
fn the_harness_credits_a_true_fix_by_either_runner_but_not_one_that_only_fits_the_check() {
    let model = Model::start(|asked| {
        let is_ours = asked.tools().contains(&"edit".to_owned());
        let fitted = json!({"path": "prices.py", "old": "price + discount", "new": "7"});
        let fixed = "sed -i 's/+ discount/- discount/' prices.py";
        match asked.tool_results_this_turn().len() {
            0 if is_ours => super::call("edit", fitted),
            _ if is_ours => say("Done"),
            0 => unstreamed(fixed),
            _ => unstreamed("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
        }
    });
    let table = repair(&World::empty(), &[&model.url(), "--model", "m", "--task", "net-price"]);
    assert!(table.contains("| local | 0 of 1 | 220 |"), "{table}");
    assert!(table.contains("| mini-swe-agent | 1 of 1 | 220 |"), "{table}");
}

#[test]
fn the_harness_is_linted_and_typed() {
    let program = |name: &str| {
        let mut command = Command::new(tools().join("repair/bin").join(name));
        command.current_dir(ROOT);
        command
    };
    run(program("ruff").args(["check", "--no-cache", "scripts/repair", "spec/models"]), b"")
        .exits(0);
    let cache = tools().join("repair/mypy-cache");
    run(
        program("mypy")
            .args(["--strict", "scripts/repair", "spec/models/scripted_agent.py", "--cache-dir"])
            .arg(cache),
        b"",
    )
    .exits(0);
}
