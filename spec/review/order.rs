//! What holds a turn back, and what stops one from following another for ever.

use jiff::Timestamp;
use serde_json::json;

use super::steps::{Gates, Steps, future, project};
use crate::support::{eventually, text};

#[test]
fn after_holds_a_run_until_the_record_truly_closes_and_it_starts_from_the_new_trunk() {
    let world = project();
    world.up();
    let (first, second) = (world.passed_work("Add a", "echo a > a", &[]), world.ticket("Use a"));
    world.start(&second, "cat a", &["--after", &first.record]);
    world
        .run(&["start", &first.record, "x", "--program", "true", "--after", &second])
        .fails(3, "cycle");
    world.push_field("bot", "boss", future(), &first.record, ("status", "Closed"));
    assert_eq!(world.status(&first.record), "Closed", "Fossil believes the forgery");
    assert_eq!(world.await_queued(&second, &first.record[..10])["waits_for"], "record");

    let landed = world.ok(&["land", &first.checkin]);
    let report = &world.await_reports(&second, 1)[0];
    assert_eq!((&report["text"], &report["base"]), (&json!("a"), &landed["landed"]));
}

#[test]
fn a_future_dated_status_does_not_outlast_a_later_one() {
    let world = project();
    let record = world.ticket("Talk");
    world.push_field("ann", "ann", future(), &record, ("status", "Closed"));
    world.run(&["start", &record, "bot", "--program", "true"]).fails(3, "closed");
    world.push_field("ann", "ann", Timestamp::now(), &record, ("status", "Open"));
    assert_eq!(world.turn(&record, "echo here", &[])["outcome"], "answered");
}

#[test]
fn the_cap_holds_turns_in_line_by_priority_and_then_by_age() {
    let world = project();
    world.ok(&["node", "--set", "parallel_turns=1"]);
    // A waiting unit sleeps, so a change that is made in Fossil reaches it through the dispatcher.
    world.ok(&["up", "--no-server"]);
    let gates = Gates::of(&world);
    let running = world.ticket("running");
    world.start(&running, &gates.wait("go"), &["--set", &gates.shown()]);
    eventually("the first turn", || world.unit(&running)["state"] == "working");
    let mut records = Vec::new();
    for (title, priority) in [
        ("low", "Low"),
        ("older", "Unheard of"),
        ("newer", "Medium"),
        ("raised", "Zero"),
        ("high", "High"),
    ] {
        let record = world.ticket(title);
        world.set_field(&record, "priority", priority);
        world.start(&record, "true", &[]);
        records.push(record);
        let line = world.path("node/line");
        eventually("its place in line", || line.read_dir().unwrap().count() == records.len() + 1);
    }
    world.await_queued(&records[0], "`parallel_turns` is 1");
    world.set_field(&records[3], "priority", "Immediate");
    let is_first = |it: std::fs::DirEntry| it.file_name().to_string_lossy().starts_with("1-");
    eventually("its new place", || {
        world.path("node/line").read_dir().unwrap().flatten().any(is_first)
    });
    assert!(records.iter().all(|record| world.reports(record).is_empty()));

    gates.open("go");
    world.await_reports(&records[0], 1);
    let order = world.sql(
        "SELECT title FROM ticketchng JOIN ticket USING(tkt_id)
         WHERE icomment LIKE '%\"ocx\": \"report\"%' ORDER BY tkt_rid",
    );
    assert_eq!(order, ["running", "raised", "high", "older", "newer", "low"]);
}

#[test]
fn a_red_check_is_fed_back_as_often_as_attempts_says() {
    let world = project();
    let (stubborn, learner) = (world.ticket("Never"), world.ticket("Learn"));
    let attempts = ["--set", "limits.attempts=2"];
    world.start(&stubborn, "touch a b", &attempts);
    world.start(&learner, "if grep -q 'both are here'; then rm b; else touch a b; fi", &attempts);
    assert_eq!(world.await_queued(&stubborn, "check-failed")["waits_for"], "person");
    assert_eq!(world.reports(&stubborn).len(), 3);
    assert_eq!(world.await_reports(&learner, 2)[1]["outcome"], "committed");
}

#[test]
fn a_turn_changes_neither_fossils_settings_nor_its_protected_check() {
    let world = project();
    let before = world.checkins();
    let settings = "mkdir .fossil-settings; echo '*' > .fossil-settings/crlf-glob";
    let protect = ["--set", r#"closing.protect=["not*"]"#];
    for (line, more) in
        [(settings, &[][..]), ("echo x > notes", &protect), ("mv notes n", &protect)]
    {
        let report = world.turn(&world.ticket("Cheat"), line, more);
        assert!(
            report["outcome"] == "refused" && text(&report["text"]).contains("closing.protect"),
            "{report}"
        );
    }
    assert_eq!(world.checkins(), before);
}

#[test]
fn two_agents_that_answer_each_other_stop_and_say_so() {
    let world = project();
    world.up();
    let record = world.ticket("Argue");
    for (login, other) in [("pro", "con"), ("con", "pro")] {
        let to = format!("to={other}");
        world.ok(&[
            "start",
            &record,
            login,
            "--program",
            "echo No",
            "--set",
            &to,
            "--set",
            "limits.turns=2",
        ]);
    }
    world.await_queued(&record, "limits.turns");
    world.run(&["wait", &record]).exits(1);
    let stopped_at = world.reports(&record).len();
    assert!(stopped_at <= 6, "{stopped_at}");
    world.ok(&["post", &record, "Go on", "--to", "pro", "--to", "con"]);
    assert_eq!(world.await_reports(&record, stopped_at + 1)[stopped_at]["outcome"], "answered");
}

#[test]
fn a_login_whose_daily_tokens_are_spent_waits_for_the_next_day() {
    // The budget starts anew at midnight, UTC.
    eventually("time left today", || Timestamp::now().as_second() % 86_400 < 86_400 - 90);
    let world = project();
    world.ok(&["node", "--set", "daily_tokens.bot=100"]);
    let (first, second) = (world.ticket("One"), world.ticket("Two"));
    world.start(&first, super::queue::SPENDS_120, &["--set", super::queue::READS_USAGE]);
    world.await_reports(&first, 1);
    world.start(&second, "true", &[]);
    assert_eq!(world.await_queued(&second, "daily tokens")["waits_for"], "clock");
    world.ok(&["start", &second, "other", "--program", "true"]);
    assert_eq!(world.await_reports(&second, 1)[0]["login"], "other");
    assert_eq!(world.reports(&second).len(), 1);
}
