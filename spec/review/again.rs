//! What passes by itself is tried again, and what does not ends in one row for a person.

use serde_json::{Value, json};

use super::steps::{Gates, Steps, project};
use crate::support::{World, eventually, text};

/// A shell line that is red until the file `open` is among the gates.
fn red_until_opened(world: &World) -> String {
    format!("test -e {} || {{ echo timed out; false; }}", world.path("gates/open").display())
}

fn outcomes(reports: &[Value]) -> Vec<String> {
    reports.iter().map(|report| text(&report["outcome"])).collect()
}

#[test]
fn an_agent_gets_a_red_back_twice_and_goes_on_when_a_red_trunk_turns_green() {
    let world = World::with(&[("notes", "one\n")], "test -e mended");
    world.up();
    let record = world.ticket("Add a");
    world.start(&record, "echo a > a; echo worked", &[]);
    let row = world.await_queued(&record, "red on the base");
    assert_eq!((&row["waits_for"], world.queue().len()), (&json!("person"), 1));
    assert_eq!(outcomes(&world.reports(&record)), ["check-failed"; 3]);

    world.open_checkout("desk");
    let still_red = world.commit_by_hand("desk", "other", &[]);
    let waited = &world.await_reports(&record, 4)[3];
    assert_eq!(waited["red_base"]["checkin"], still_red);
    assert!(!text(&waited["text"]).contains("worked"), "the agent was started: {waited}");
    world.commit_by_hand("desk", "mended", &[]);
    assert_eq!(world.await_reports(&record, 5)[4]["outcome"], "committed");
}

#[test]
fn a_last_red_is_run_once_more_and_counted_if_it_is_flaky() {
    let world = project();
    let (gates, record) = (Gates::of(&world), world.ticket("Add a"));
    // A check notes its build when it has run to its end.
    world.arm("written-build.json", "touch gates/open");
    let check = red_until_opened(&world);
    let more = ["--check", &check, "--set", &gates.shown(), "--set", "limits.attempts=0"];
    world.start(&record, "echo a > a", &more);
    assert_eq!(outcomes(&world.await_reports(&record, 1)), ["committed"]);
    let period = world.ok(&["activity"]);
    assert_eq!(
        (&period["flaky"], &period["flakes"][0]["output"]),
        (&json!(1), &json!("timed out"))
    );
}

#[test]
fn what_a_red_run_leaves_behind_does_not_turn_the_second_green() {
    let world = World::with(&[("notes", "one\n")], "test -e ~/ran || { touch ~/ran; false; }");
    assert_eq!(world.turn(&world.ticket("Add a"), "echo a > a", &[])["outcome"], "check-failed");
}

#[test]
fn a_red_in_ci_that_the_agent_answers_with_no_change_is_run_again_once() {
    let world = project();
    world.up();
    let (gates, board, record) = (Gates::of(&world), world.ticket("CI"), world.ticket("Add a"));
    let check = red_until_opened(&world);
    world.ok(&["ci", &board, "ci", &check, "--branch", "bot/*", "--set", &gates.shown()]);
    world.start(&record, "echo a > a", &[]);
    world.await_reports(&record, 3);
    let row = world.await_queued(&record, "is red in `ci`");
    assert_eq!((&row["waits_for"], world.queue().len()), (&json!("person"), 1));
    assert_eq!(outcomes(&world.reports(&board)), ["check-failed"; 2]);

    gates.open("open");
    let why = text(&row["why"]);
    let hint = why.split('`').find_map(|it| it.strip_prefix("ocx2 ")).unwrap();
    world.ok(&Vec::from_iter(hint.split(' ')));
    assert_eq!(world.await_reports(&board, 3)[2]["check"]["flaky"], "timed out");
}

#[test]
fn a_reviewer_that_fails_is_offered_the_check_in_again_and_others_go_first() {
    let world = project();
    world.up();
    let gates = Gates::of(&world);
    let (first, second) = (world.work("A", "echo > a", &[]), world.work("C", "echo > c", &[]));
    let line = format!("{{ test -e c || {}; }} && echo pass", red_until_opened(&world));
    let launch = ["launch", "review", "Reviews", "--program", &line, "--set", &gates.shown()];
    let began = std::time::Instant::now();
    let desk = text(&world.ok(&launch)["record"]);
    let mut reports = world.await_reports(&desk, 2);
    // The first delay lasts at least four seconds. If it has run out before the next turn begins,
    // that turn rightly takes the first check-in again.
    if outcomes(&reports[..2]) == ["failed"; 2] && began.elapsed().as_secs() >= 4 {
        reports = world.await_reports(&desk, 3).split_off(1);
    }
    assert_eq!(outcomes(&reports[..2]), ["failed", "answered"]);
    assert_eq!(reports[1]["base"], second.checkin);
    assert_eq!(world.await_queued(&desk, "offered again")["waits_for"], "clock");
    gates.open("open");
    eventually("the verdict", || world.tag_on(&first.checkin, "audited").starts_with("pass"));
}

#[test]
fn ci_that_could_not_run_takes_the_check_in_again() {
    let world = project();
    world.up();
    let (gates, board) = (Gates::of(&world), world.ticket("CI"));
    let check = format!("{} || exit 127", red_until_opened(&world));
    world.ok(&["ci", &board, "ci", &check, "--branch", "bot/*", "--set", &gates.shown()]);
    let work = world.work("Add a", "echo a > a", &[]);
    let row = world.await_queued(&board, "offered again");
    assert!(row["waits_for"] == "clock" && text(&row["why"]).contains("could not run"), "{row}");
    assert_eq!(world.tag_on(&work.checkin, "ci"), "");
    gates.open("open");
    eventually("the tag", || world.tag_on(&work.checkin, "ci") == "green");
}

#[test]
fn automate_lands_what_was_waiting_and_ci_does_not_repeat_the_landings_check() {
    let world = project();
    world.up();
    let work = world.work("Add a", "echo a > a", &[]);
    world.run(&["automate", "--runner", "nothing"]).fails(2, "nothing");
    assert_eq!(world.ok(&["settings"])["auto_land"], false);
    let board = text(&world.ok(&["automate", "--program", "echo pass"])["ci"]["record"]);
    world.await_closed(&work.record);
    let ran = |report: &Value| !text(&report["text"]).contains("did not run again");
    assert_eq!(Vec::from_iter(world.await_reports(&board, 2).iter().map(ran)), [true, false]);
    assert_eq!(world.tag_on(&world.trunk(), "ci"), "green");
    let again = world.ok(&["automate"]);
    assert_eq!(
        (&again["ci"]["record"], &again["reviewer"]["is_new"]),
        (&json!(board), &json!(false))
    );
}

#[test]
fn ci_skips_a_replaced_check_in_and_takes_no_developers_word_for_a_landing() {
    let world = project();
    let board = world.ticket("CI");
    world.ok(&["ci", &board, "ci", "false"]);
    world.ok(&["stop", &board, "ci"]);
    let work = world.work("Add a", "echo a > a", &[]);
    let later = world.turn(&work.record, "echo c > c", &[]);
    let check = json!({"command": "false", "passed": true, "tree": later["check"]["tree"]});
    let claimed = json!({"ocx": "landing", "outcome": "landed", "check": check});
    world.comment_as("ann", &work.record, &claimed.to_string());
    world.ok(&["restart", &board, "ci"]);
    assert!(text(&world.await_reports(&board, 2)[0]["summary"]).contains("has replaced it"));
    let tags = [&work.checkin, &text(&later["checkin"])].map(|it| world.tag_on(it, "ci"));
    assert_eq!(tags, ["", "red"]);
}
