use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use super::screen::Screen;
use super::{assert_has, comment, create, run_of};
use crate::support::{World, eventually, run, text};

const MANUAL: &str = "process.manual=true";

#[test]
fn a_manual_run_waits_for_a_person_whose_own_commands_never_commit() {
    let world = World::new();
    world.up();
    let program = ["--program", "echo 42 > answer.txt; echo Fixed", "--login", "bot"];
    let created =
        world.ok(&[&["create", "--title", "By hand", "--set", MANUAL], &program[..]].concat());
    let (record, message) = (text(&created["record"]), text(&created["run"]));
    let checkins = world.checkins();
    assert_eq!(world.unit(&record)["state"], "manual");

    let line = "echo 42 > answer.txt; id -un; cat";
    let ran =
        run(&mut world.command(&["run", &message, "--", "sh", "-c", line]), b"piped").exits(0);
    let report = ran.json();
    assert_eq!((&report["answers"], &report["files"]), (&json!([]), &json!(["answer.txt"])));
    assert_has(&world.reports(&record)[0]["text"], "bot\npiped");
    let shell =
        run(&mut world.command(&["run", &message, "--shell"]), b"echo $((6 * 7))x; exit 3\n");
    assert_has(&shell.exits(1).json()["text"], "42x");
    assert_eq!((world.checkins(), &world.unit(&record)["state"]), (checkins, &json!("manual")));

    let report = world.ok(&["run", &message[..10]]);
    assert_eq!((&report["outcome"], &report["answers"]), (&json!("committed"), &json!([message])));
    assert_eq!(world.ok(&["run", &record])["outcome"], "answered");
    assert_eq!(world.reports(&record).len(), 4);
}

#[test]
fn a_failed_check_is_looked_into_from_its_report_while_the_session_lives() {
    let world = World::with(&[(".gitignore", "local.txt\n")], "cat local.txt");
    let record = world.ticket("Why");
    world.start(
        &record,
        "echo only-here > local.txt; date +%N > new.txt",
        &["--set", "limits.attempts=0"],
    );
    let waited = world.run(&["wait", &record]).exits(1).json();
    assert_eq!(waited["outcome"], "check-failed");
    let report = world
        .sql("SELECT uuid FROM blob JOIN ticketchng ON rid = tkt_rid ORDER BY rid DESC")
        .remove(0);

    let seen = world.plain(&["run", &report, "--", "cat", "local.txt"]).exits(0);
    assert_eq!(seen.out, "only-here\n");
    let checked = world.plain(&["run", &report, "--as-check"]).exits(1);
    assert!(checked.out.contains("No such file"), "{checked:?}");
    assert_eq!(world.plain(&["run", &report, "--as-check", "--", "ls"]).exits(0).out, "new.txt\n");

    let mut screen = Screen::open(&world, 31, 99, &["run", &report, "--shell"]);
    screen.shows("$ ");
    screen.types("stty size; exit\r");
    screen.shows("31 99");
    assert_eq!(screen.ends(), Some(0));
    assert!(!screen.is_raw());

    assert_eq!(world.unit(&record)["outcome"], "check-failed");
    let entry = world.post(&record, "Again");
    assert_eq!(world.await_reports(&record, 6)[5]["answers"], json!([entry]));
}

#[test]
fn a_report_of_a_run_with_no_branch_gives_the_tree_that_it_had() {
    let world = World::new();
    let layers = json!({"process": {"waits": true}, "subscriptions": [{"branch": "bot2/*"}]});
    let (watcher, _) = create(&world, &run_of("cat answer.txt", layers));
    let record = world.ticket("Work");
    for (count, line) in [(1, "echo one > answer.txt"), (2, "echo two > answer.txt")] {
        world.ok(&["turn", &record, "bot2", "--program", line, "--check", "true"]);
        world.await_reports(&watcher, count);
    }
    let first = text(&world.reports(&watcher)[1]["receipt"]["previous"]);
    assert_eq!(world.plain(&["run", &first, "--", "cat", "answer.txt"]).exits(0).out, "one\n");
}

#[test]
fn a_commands_output_comes_whole_however_slowly_it_is_read() {
    let world = World::new();
    let (_, message) = create(&world, &run_of("true", json!({"process": {"manual": true}})));
    let line = format!(
        "\"$0\" -R hub.fossil run {message} -- seq 400000 | (sleep 1; cksum); seq 400000 | cksum"
    );
    let sums = run(world.program("sh").args(["-c", &line, crate::support::PROGRAM]), b"").out;
    let sums: Vec<_> = sums.lines().collect();
    assert_eq!(sums[0], sums[1]);
}

#[test]
fn in_a_thread_the_result_replies_to_the_run() {
    let world = World::new();
    let made = ["create", "--thread", "--title", "Plan", "--program", "echo hi", "--set", MANUAL];
    let message = text(&world.ok(&made)["run"]);
    let entry = text(&world.ok(&["run", &message, "--", "true"])["entry"]);
    assert!(world.fossil(&["artifact", &entry]).contains(&format!("\nI {message}\n")));
}

#[test]
fn run_refuses_what_a_session_would() {
    let world = World::new();
    let manual = |line| run_of(line, json!({"process": {"manual": true}}));
    let (record, old) = create(&world, &manual("echo old"));
    let plain = world.post(&record, "words");
    world.run(&["run", &plain]).fails(2, "neither a run nor a report");
    world.run(&["run", "ffffffff"]).fails(2, "no ticket or thread");
    world.run(&["run", &world.ticket("Empty")]).fails(2, "has no run");
    world.run(&["run", &old, "--shell", "--", "true"]).fails(2, "exclude");
    world.run(&["run", &old, "--as-check"]).fails(2, "closing.check");
    world.run(&["run", &old, "--", "echo", "$$secret.hub.any$$"]).fails(3, "secret");
    world.login("ann", "v");
    world.run(&["run", &old, "--user", "ann"]).fails(3, "does not work for");

    world.post(&record, &manual("echo new").to_string());
    world.run(&["run", &old]).fails(3, "no longer the current run");
    comment(&world, &record, "ann", &manual("echo hers").to_string());
    let refused = world.run(&["run", &record]).exits(3).json();
    assert_has(&refused["text"], "does not work for `ann`");
    assert_eq!(world.ok(&["run", &record])["text"], "new");

    let mut later = manual("true");
    later["after"] = json!([record]);
    world.run(&["run", &create(&world, &later).1]).fails(3, "`after`");

    let (busy, message) = create(&world, &run_of("sleep 600", json!({})));
    eventually("its turn", || world.unit(&busy)["state"] == "working");
    world.run(&["run", &message, "--", "true"]).fails(3, "middle of a turn");
}

#[test]
fn away_from_the_command_line_a_run_can_be_started_but_no_command_or_file_named() {
    let world = World::new();
    let (record, message) =
        create(&world, &run_of("echo ran", json!({"process": {"manual": true}})));
    let mut server = world.command(&["mcp", "--all"]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let client = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "spec", "version": "1"}});
    writeln!(
        input,
        "{}",
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": client})
    )
    .unwrap();
    replies.next();
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .unwrap();
    let calls = [
        ("run", json!({"message": message, "command": ["id"]}), "only on the command line"),
        ("create", json!({"from": "run.json"}), "no template, file or wiki page"),
        ("create", json!({"from": format!("{}/home", world.up())}), "only on the command line"),
        ("run", json!({"message": message}), "bot"),
    ];
    for (place, (name, arguments, words)) in calls.into_iter().enumerate() {
        let params = json!({"name": name, "arguments": arguments});
        let call =
            json!({"jsonrpc": "2.0", "id": place + 1, "method": "tools/call", "params": params});
        writeln!(input, "{call}").unwrap();
        assert_has(&replies.next().unwrap().unwrap().into(), words);
    }
    drop(input);
    server.wait().unwrap();
    assert_eq!(world.await_reports(&record, 1)[0]["text"], "ran");
}
