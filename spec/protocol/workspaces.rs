//! Set-up steps, what a workspace holds, and the tunnel.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{assert_has, create, run_of};
use crate::review::steps::Gates;
use crate::support::{World, run, text};

fn steps(steps: Value) -> String {
    format!("workspace.steps={steps}")
}

#[test]
fn a_step_runs_again_when_its_tree_is_made_anew() {
    let world = World::new();
    let step = json!({"command": "mkdir vendor && echo fetched > vendor/it"});
    let layers = json!({"workspace": {"steps": [step]}, "subscriptions": [{"record": "self"}]});
    let (record, _) = create(&world, &run_of("cat vendor/it", layers));
    world.await_reports(&record, 1);
    world.post(&record, "Again");
    assert_eq!(world.await_reports(&record, 2)[1]["text"], "fetched");
}

#[test]
fn a_failed_step_is_reported_with_its_output_and_tried_again() {
    let world = World::new();
    let gates = Gates::of(&world);
    let line = format!(
        "[ -e {:?} ] || {{ echo no such $((6 * 7)) >&2; exit 9; }}",
        world.path("gates/open")
    );
    let (record, steps) = (world.ticket("Build"), steps(json!([{"command": line}])));
    let more = ["--set", &steps, "--set", &gates.shown()];
    let report = world.turn(&record, "echo worked", &more);
    assert_eq!(
        (&report["outcome"], &report["attachments"][0]["name"]),
        (&json!("failed"), &json!("step.log"))
    );
    assert_has(&report["text"], "no such 42");
    assert_has(&report["text"], "exited with 9");
    gates.open("open");
    assert_eq!(world.turn(&record, "echo worked", &more)["summary"], "worked");
}

#[test]
fn a_workspace_is_its_own_and_holds_only_the_branchs_files() {
    let world = World::new();
    world.ok(&["create", "--title", "Private", "--text", "not-for-the-agent"]);
    let (one, other) = (world.ticket("One"), world.ticket("Other"));
    world.turn(&one, "echo mine > answer.txt", &[]);
    let listed = world.turn(&other, "find . ~ -type f -links 1; cat answer.txt", &[]);
    assert_eq!(text(&listed["text"]).trim(), "./answer.txt\n41");

    let hashes = world.sql("SELECT pw FROM user WHERE length(pw) = 40");
    assert!(!hashes.is_empty());
    let mut grep = world.program("grep");
    grep.args(["-rlF", "-e", "not-for-the-agent", "-e", "SQLite format"]);
    grep.args(hashes.iter().flat_map(|hash| ["-e", hash]));
    run(grep.arg(world.place(&other, "bot")), b"").exits(1);
}

#[test]
fn a_sandbox_with_no_network_has_its_bound_tools() {
    let world = World::new();
    let outside = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!(
        "socat -u /dev/null TCP:{} 2>&1 | grep -q refused && ocx2 context | grep -q Tunnel \
         && ocx2 report Reached",
        outside.local_addr().unwrap()
    );
    let report = world.turn(&world.ticket("Tunnel"), &line, &[]);
    assert_eq!((&report["text"], report["calls"].is_string()), (&json!("Reached"), true));
}

#[test]
fn an_agent_can_repair_what_it_broke_for_a_step() {
    let world = World::with(&[("deps", "ok\n")], "true");
    let (record, steps) =
        (world.ticket("Deps"), steps(json!([{"command": "grep -q ok deps", "files": ["deps"]}])));
    for (breaks, outcome, repairs) in [
        ("echo bad > deps", "check-failed", "echo ok again > deps"),
        ("truncate -s 300M huge", "refused", "echo small > huge"),
    ] {
        assert_eq!(world.turn(&record, breaks, &["--set", &steps])["outcome"], outcome);
        assert_eq!(world.turn(&record, repairs, &["--set", &steps])["outcome"], "committed");
    }
}

#[test]
fn a_cache_never_hides_files_that_are_checked_in() {
    let world = World::with(&[("target/kept", "1\n")], "true");
    let (line, caches) = ("echo 2 | tee target/kept target/new", r#"workspace.caches=["target"]"#);
    let report = world.turn(&world.ticket("Cache"), line, &["--set", caches]);
    assert_eq!(report["files"], json!(["target/kept", "target/new"]));
}

#[test]
fn a_file_with_a_long_path_is_attached() {
    let world = World::new();
    let line = "d=$(printf %0150d 0); mkdir $d; echo found > $d/$d.log";
    let report =
        world.turn(&world.ticket("Long"), line, &["--set", r#"closing.attach=["**.log"]"#]);
    assert_eq!(world.fossil(&["artifact", &text(&report["attachments"][0]["hash"])]), "found\n");
}
