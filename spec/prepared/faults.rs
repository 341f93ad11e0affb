//! Set-up or a check that does not get to a verdict, and `ocx2 check` before the first turn.

use serde_json::{Value, json};

use super::{shared_trees, with_steps};
use crate::review::steps::Steps;
use crate::support::{PROGRAM, World, free_address, run, text};

/// The report of a turn whose process would leave a mark, which must not have run.
#[track_caller]
fn spends_no_turn(world: &World) -> String {
    let record = world.ticket("Work");
    let report = world.turn(&record, "touch ~/ran", &[]);
    assert!(!world.place(&record, "bot").join("home/ran").exists(), "{report}");
    assert_eq!(report["outcome"], "failed");
    assert_eq!(shared_trees(world), Vec::<std::path::PathBuf>::new());
    text(&report["text"])
}

fn step(command: &str) -> Value {
    json!([{"command": command, "network": ["$$registries$$"], "files": ["list.txt"]}])
}

#[test]
fn a_missing_tool_or_a_registry_that_is_down_spends_no_turn() {
    let host = format!("127.0.0.2:{}", free_address().port());
    for (command, cause) in [
        ("touch half; no-such-tool install".to_owned(), "no-such-tool".to_owned()),
        (format!("touch half; curl -fsS http://{host}/it"), format!("{host} could not be reached")),
        ("echo 'error 503 Service Unavailable'; false".into(), "a registry".into()),
        ("touch half; kill -9 $$".into(), "was killed".into()),
    ] {
        let world = with_steps(&[("list.txt", "")], "true", step(&command));
        world.ok(&["node", "--set", &format!("registries={}", json!([host]))]);
        let said = spends_no_turn(&world);
        assert!(said.contains(&cause), "{said}");
    }
}

#[test]
fn a_kill_during_set_up_leaves_nothing_for_the_next_unit() {
    let world = with_steps(&[("list.txt", "")], "true", step("echo once >> made"));
    world.arm("finishing-prepared", "kill -9 $PPID");
    assert_ne!(world.run(&["check"]).code, 0);
    assert_eq!(world.turn(&world.ticket("Next"), "xargs < made", &[])["summary"], "once");
    assert_eq!(shared_trees(&world).len(), 1);
}

#[test]
fn a_broken_manifest_goes_to_the_agent_with_its_error() {
    let read = "grep -q sound list.txt || { echo line $((6 * 7)) is broken; false; }";
    let world = with_steps(&[("list.txt", "broken\n")], "true", step(read));
    let line = "grep -q 'line 42 is broken' && echo sound > list.txt";
    assert_eq!(world.turn(&world.ticket("Mend"), line, &[])["outcome"], "committed");

    let report = world.turn(&world.ticket("Leave"), "echo x > a", &[]);
    assert_eq!(
        (text(&report["outcome"]), text(&report["check"]["unfinished"])),
        ("check-failed".into(), "could-not-run".into())
    );
    assert_eq!(world.attached(&report, "step.log"), "line 42 is broken\n");
}

#[test]
fn any_file_can_be_the_one_that_mends_set_up() {
    let steps = json!([{"command": "sh ./build", "files": ["list.txt"]}]);
    let world = with_steps(&[("list.txt", ""), ("build", "false\n")], "true", steps);
    assert_eq!(world.turn(&world.ticket("Mend"), "echo true > build", &[])["outcome"], "committed");
}

#[test]
fn check_at_the_terminal_is_green_red_or_could_not_run() {
    let world = World::new();
    for (check, code, unfinished, said) in [
        ("echo fine", 0, Value::Null, "fine\nThe check `echo fine` passed."),
        ("echo wrong; false", 1, Value::Null, "wrong\nThe check `echo wrong; false` failed."),
        ("no-such-tool test", 4, json!("could-not-run"), "no-such-tool"),
        ("kill -9 $$", 1, json!("cut-off"), "was killed"),
    ] {
        world.ok(&["settings", &format!("check={}", json!(check))]);
        assert_eq!(world.run(&["check"]).exits(code).json()["unfinished"], unfinished);
        let ran = world.plain(&["check"]);
        assert!(ran.out.contains(said), "{ran:?}");
    }
}

#[test]
fn init_tries_the_check_only_for_a_person_and_keeps_its_exit_code() {
    let world = World::empty();
    world.write("project/a", "");
    let init =
        |hub: &str| format!("{PROGRAM} -R {hub} init --from project --check 'expr 6 + 36; false'");
    let person = run(world.program("script").args(["-qec", &init("a.fossil"), "/dev/null"]), b"");
    let shown = person.exits(0).out;
    assert!(shown.contains("\n42") && shown.contains("failed."), "{shown}");
    let script = run(world.program("sh").args(["-c", &init("b.fossil")]), b"").exits(0);
    assert!(!script.out.contains("failed.") && script.err.is_empty(), "{script:?}");
}

#[test]
fn a_check_that_could_not_run_blames_nobody_in_ci_or_landing() {
    let world = World::with(&[("a", "")], "sh -c \"$(echo no-such-tool)\"");
    world.login("ann", "vrw");
    let (work, board) =
        (world.passed_work("Work", "echo x > a", &["--check", "true"]), world.ticket("CI"));
    world.ok(&["ci", &board, "ci", "--branch", "none"]);
    world.run(&["request", &board, "--ref", &work.checkin, "--wait"]);
    assert_eq!(world.reports(&board)[0]["check"]["unfinished"], "could-not-run");
    assert_eq!(world.tag_on(&work.checkin, "ci"), "");
    world.run(&["land", &work.checkin]).fails(4, "could not run");
    assert_eq!(world.unit(&work.record)["state"], "idle");
}
