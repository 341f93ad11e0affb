//! A check goes on from an earlier build, but only from one that can be trusted.

use serde_json::Value;

use crate::review::steps::Steps;
use crate::support::{World, text};

const MAKEFILE: &str = "all: $(patsubst src/%,out/%,$(wildcard src/*))\n\
    out/%: src/%\n\t@mkdir -p out; cp $< $@; printf '%s ' $*\n";
/// Prints what it built, and passes while what was built holds `good`.
const CHECK: &str = "make -s all; echo built; grep -qs good out/*";

fn project() -> World {
    let files =
        [(".gitignore", "out\n"), ("Makefile", MAKEFILE), ("src/a", "good\n"), ("src/b", "1\n")];
    let world = World::with(&files, CHECK);
    world.ok(&["settings", "run.workspace.steps=[]"]);
    world.login("ann", "vrw");
    world
}

#[track_caller]
fn assert_check(report: &Value, outcome: &str, built: &str) {
    assert_eq!(
        (text(&report["outcome"]), text(&report["check"]["tail"])),
        (outcome.into(), built.into())
    );
}

#[test]
fn a_check_builds_only_what_changed_since_its_own_last_build() {
    let world = project();
    let record = world.ticket("Build");
    assert_check(&world.turn(&record, "echo 2 > src/b", &[]), "committed", "a b built");
    assert_check(&world.turn(&record, "echo 3 > src/b", &[]), "committed", "b built");
    assert_check(&world.turn(&record, "echo 1 > src/c", &[]), "committed", "c built");
}

#[test]
fn a_check_never_passes_on_a_stale_build() {
    let world = project();
    for edit in [
        "echo evil > src/a; touch -d 2001-01-01 src/a",
        "rm src/a",
        "mv src/a elsewhere",
        "sed -i 's/cp $< $@/touch $@/' Makefile",
    ] {
        let line = format!("make -s all; ocx2 check; {edit}");
        let report = world.turn(&world.ticket("Stale"), &line, &[]);
        assert_eq!(report["outcome"], "check-failed", "after `{edit}`: {report}");
    }
}

#[test]
fn python_does_not_run_what_it_cached_of_an_edit_from_the_same_second() {
    let files = [(".gitignore", "__pycache__\n"), ("m.py", "x = 0\n")];
    let world = World::with(&files, "python3 -c 'import m; print(m.x)'");
    let line = "for x in 1 2 3 4; do echo \"x = $x\" > m.py; ocx2 check | head -n 1; done | xargs";
    assert_eq!(world.turn(&world.ticket("Quick"), line, &[])["summary"], "1 2 3 4");
}

#[test]
fn a_check_that_needs_a_clean_tree_gets_one() {
    let world =
        World::with(&[(".gitignore", "build\n")], "mkdir build && test ! -e left && touch left");
    let report = world.turn(&world.ticket("Twice"), "ocx2 check && ocx2 check && echo x > a", &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
}

#[test]
fn a_build_that_was_cut_off_is_not_used() {
    let check = "mkdir -p out; [ ! -e out/half ] || exit 0; touch out/half; \
        [ ! -e hang ] || { head -c 100K /dev/zero; sleep 30; }; false";
    let world = World::with(&[(".gitignore", "out\n")], check);
    // A limit of time could cut off the agent's process, before any check began.
    let (record, limit) = (world.ticket("Hang"), ["--set", "limits.output_bytes=1000"]);
    let report = world.turn(&record, "touch hang", &limit);
    assert_eq!(
        (text(&report["outcome"]), text(&report["check"]["unfinished"])),
        ("over-limit".into(), "cut-off".into())
    );
    assert_eq!(world.turn(&record, "true", &limit)["outcome"], "over-limit");
}

#[test]
fn landing_and_ci_go_on_only_from_what_the_main_branch_built() {
    let world = project();
    let land = |line: &str| {
        let work = world.passed_work("Work", line, &["--check", "true"]);
        world.run(&["land", &work.checkin]);
        let landing = world.messages(&work.record, "landing").pop().unwrap();
        world.ok(&["stop", &work.record, "bot"]);
        (text(&landing["outcome"]), text(&landing["check"]["tail"]))
    };
    assert_eq!(land("echo 2 > src/b"), ("landed".into(), "a b built".into()));
    assert_eq!(land("echo 3 > src/b"), ("landed".into(), "b built".into()));
    assert_eq!(land("echo bad > src/a"), ("check-failed".into(), "a built".into()));
    // Had the rejected build been kept, `a` would be built again.
    assert_eq!(land("echo 4 > src/b"), ("landed".into(), "b built".into()));

    let board = world.ticket("CI");
    world.ok(&["ci", &board, "ci", "--branch", "none"]);
    for (line, built) in
        [("echo 1 > src/c", "c built"), ("echo 1 > src/c; echo 1 > src/d", "c d built")]
    {
        let work = world.work("Work", line, &["--check", "true"]);
        world.ok(&["request", &board, "--ref", &work.checkin, "--wait"]);
        assert_eq!(world.reports(&board).pop().unwrap()["check"]["tail"], built);
    }
}

#[test]
fn a_rejected_check_that_hides_its_tampering_still_reaches_no_later_landing() {
    let check = "make -s all; eval \"$(cat ex*)\"; grep -qs good out/a";
    let files =
        [(".gitignore", "out\n"), ("Makefile", MAKEFILE), ("src/a", "good\n"), ("extra", "")];
    let world = World::with(&files, check);
    world.ok(&["settings", "run.workspace.steps=[]"]);
    world.login("ann", "vrw");
    let land = |line: &str| {
        let work = world.passed_work("Work", line, &["--check", "true"]);
        let code = world.run(&["land", &work.checkin]).code;
        world.ok(&["stop", &work.record, "bot"]);
        code
    };
    assert_eq!(land("echo 1 > one"), 0);
    let same_size_and_time = "cp -p out/a out/t; echo evil > out/a; touch -r out/t out/a; rm out/t";
    assert_ne!(land(&format!("echo '{same_size_and_time}' > extra")), 0);
    assert_eq!(land("echo 2 > two"), 0);
}

#[test]
fn a_trial_edit_is_made_only_in_the_checks_copy() {
    let world = World::new();
    let line = "ocx2 check --path answer.txt --old 41 --new 42 && cat answer.txt";
    let report = world.turn(&world.ticket("Try"), line, &[]);
    assert_eq!(report["outcome"], "answered");
    assert!(text(&report["text"]).ends_with("passed.\n41"), "{report}");
}
