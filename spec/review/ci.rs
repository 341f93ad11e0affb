//! CI, jobs and `listen`.

use jiff::Timestamp;
use serde_json::json;

use super::steps::{Steps, future, project};
use crate::support::{eventually, text};

#[test]
fn ci_tags_each_check_in_of_its_branches_and_red_goes_back_to_the_agent() {
    let world = project();
    world.up();
    let (board, record) = (world.ticket("CI"), world.ticket("Add a"));
    let check = "grep -q tidy a || { echo a is untidy; false; }";
    world.ok(&["ci", &board, "ci", check, "--branch", "bot/*"]);
    world.open_checkout("desk");
    let elsewhere = world.commit_by_hand("desk", "other", &[]);
    world.start(&record, "if grep -q 'a is untidy'; then echo tidy > a; else echo x > a; fi", &[]);

    let (turns, results) = (world.await_reports(&record, 2), world.await_reports(&board, 2));
    let tags: Vec<_> = turns.iter().map(|it| world.tag_on(&text(&it["checkin"]), "ci")).collect();
    assert_eq!(tags, ["red", "green"]);
    assert_eq!(world.attached(&results[0], "check.log"), "a is untidy\n");
    assert_eq!(world.tag_on(&elsewhere, "ci"), "");
    world.pass(&text(&turns[0]["checkin"]));
    world.run(&["land", &text(&turns[0]["checkin"])]).fails(3, "is red in `ci`");
}

#[test]
fn only_a_tag_from_a_ci_login_counts() {
    let world = project();
    world.ok(&["settings", "needs_ci=true"]);
    let (work, board) = (world.passed_work("Add a", "echo a > a", &[]), world.ticket("CI"));
    world.ok(&["ci", &board, "ci", "--branch", "none"]);
    for (sender, user, date, words) in [
        ("ann", "ann", Timestamp::now(), "`ann`, which runs no CI"),
        ("bot", "ci", Timestamp::now(), "the hub got it from `bot`"),
        ("ci", "ci", future(), "dated in the future"),
    ] {
        world.push_tag(sender, user, date, &work.checkin, ("ci", "green"));
        world.run(&["land", &work.checkin]).fails(3, words);
    }
    world.push_tag("ann", "ann", Timestamp::now(), &work.checkin, ("ci", "red"));
    assert_eq!(world.unit(&work.record)["state"], "idle", "a stranger's red is no input");
    world.ok(&["request", &board, "--ref", &work.checkin, "--wait"]);
    world.ok(&["land", &work.checkin]);
}

#[test]
fn a_ci_check_that_hangs_is_cut_off_and_that_trunk_waits_for_a_person() {
    let world = project();
    world.up();
    let board = world.ticket("CI");
    world.ok(&["ci", &board, "ci", "sleep 600", "--set", "limits.seconds=2"]);
    world.open_checkout("desk");
    // The run's process comes before the check, and is held to the same limit.
    let (mut tip, mut turns) = (String::new(), 0);
    eventually("a turn that comes to its check", || {
        turns += 1;
        tip = world.commit_by_hand("desk", &format!("other-{turns}"), &[]);
        let report = world.await_reports(&board, turns).remove(turns - 1);
        assert_eq!(report["limit"], "seconds");
        report["check"].is_object()
    });
    assert_eq!(world.tag_on(&tip, "ci"), "cut-off");
    let first = &world.queue()[0];
    assert_eq!((&first["kind"], &first["checkin"]), (&json!("branch"), &json!(tip)));
}

#[test]
fn a_request_runs_the_fixed_command_at_its_ref_and_its_text_is_only_data() {
    let world = project();
    let (work, board) = (world.work("Edit", "echo two > notes", &[]), world.ticket("Builds"));
    world.run(&["request", &board, "Build"]).fails(2, "no such job");
    let command = "mkdir out; cat > out/asked; seq 100; cat notes; ! grep -q crash out/asked";
    world.ok(&["job", &board, "builder", command, "--attach", "out/*"]);
    world.run(&["request", &board, "Build", "--ref", "nowhere"]).fails(2, "no check-in");
    world.run(&["--user", "ann", "request", &board, "Build"]).fails(3, "does not work for");

    let words = "'; touch out/owned; $(touch out/owned) `touch out/owned` $$secret.x$$";
    let done = world.ok(&["request", &board, words, "--ref", &work.checkin[..10], "--wait"]);
    let (report, tail) = (&done["report"], text(&done["text"]));
    assert!(tail.contains("100\ntwo") && !tail.contains("\n2\n"), "{tail}");
    assert_eq!(world.attached(report, "out/asked"), format!("{words}\n"));
    assert!(world.attached(report, "output.log").starts_with("1\n2\n"));
    assert!(!report["attachments"].to_string().contains("owned"));

    world.post(&board, "A remark is no request");
    let failed = world.run(&["request", &board, "crash", "--wait"]).exits(1).json();
    assert!(text(&failed["text"]).contains("100\none"), "{failed}");
    assert_eq!(world.reports(&board).len(), 2);

    world.up();
    world.comment_as("ann", &board, r#"{"ocx": "request", "to": "builder"}"#);
    let why = text(&world.await_messages(&board, "unheard", 1)[0]["why"]);
    assert!(why.contains("a request runs code"), "{why}");
    assert_eq!(world.reports(&board).len(), 2);
}

#[test]
fn a_unit_follows_another_record_until_it_stops() {
    let world = project();
    world.up();
    let (own, other) = (world.ticket("Watch"), world.ticket("Talk"));
    let program = format!(
        "last=$(grep -v '^`*$' | tail -n 1); case $last in
         enough) ocx2 listen {other} --stop ;; *Watch) ocx2 listen {other} ;; esac >&2; echo \"$last\""
    );
    world.start(&own, &program, &[]);
    world.await_reports(&own, 1);
    world.post(&other, "news");
    assert_eq!(world.await_reports(&own, 2)[1]["text"], "news");
    world.post(&other, "enough");
    world.await_reports(&own, 3);
    world.post(&other, "unwanted");
    let mine = world.post(&own, "direct");
    assert_eq!(world.await_reports(&own, 4)[3]["answers"], json!([mine]));
    assert!(world.reports(&other).is_empty());

    world.run(&["listen", &other]).fails(2, "--on");
    world.run(&["listen", &own, "--on", &own, "--login", "bot"]).fails(2, "own record");
    let by_hand = world.ok(&["listen", &other, "--on", &own, "--login", "bot"]);
    assert_eq!(by_hand["listens"], json!([other]));
}
