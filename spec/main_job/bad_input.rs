use std::os::unix::fs::symlink;

use serde_json::json;

use super::FIX;
use crate::support::{PROGRAM, World, eventually, text};

#[test]
fn mistakes_name_their_cause_and_write_nothing() {
    let world = World::new();
    let record = world.ticket("Mistakes");
    for twin in ["abcd1", "abcd2"] {
        world.comment_as("boss", &format!("{twin:0<40}"), "twin");
    }
    world.login("looker", "r");
    let state = || world.sql("SELECT uuid FROM blob UNION SELECT login FROM user");
    let before = state();
    let turn =
        |more: &[&'static str]| [&["turn", &record, "bot", "--program", "true"], more].concat();
    for (arguments, code, words) in [
        (vec!["standing", "ffffffff"], 2, "no ticket or thread"),
        (vec!["post", "abcd", "hi"], 2, "ambiguous"),
        (vec!["post", &record, " "], 2, "empty"),
        (vec!["post", &record, "--jsno"], 2, "no option"),
        (vec!["post", &record, "```json\n{\"ocx\": \"run\",\n}\n```"], 2, "line 3, column 1"),
        (vec!["post", &record, "hi", "--user", "nobody-at-all"], 3, "no login"),
        (vec!["frobnicate"], 2, "no tool"),
        (vec!["stop", &record], 2, "LOGIN"),
        (vec!["stop", &record, "bot"], 2, "has no run"),
        (vec!["serve", &record, "bot", "--check", "false"], 2, "for a new run"),
        (vec!["launch", "nonesuch", "x"], 2, "no template"),
        (vec!["launch", "agent", "x", "--runner", "nonesuch"], 2, "no runner"),
        (vec!["launch", "agent", "x", "--runner", "command"], 2, "--program"),
        (vec!["launch", "agent", "x"], 4, "no runner is ready"),
        (vec!["turn", &record, "looker", "--program", "true"], 3, "may not check in"),
        (vec!["turn", &record, "../up", "--program", "true"], 2, "login"),
        (turn(&["--set", "limits.secunds=1"]), 2, "secunds"),
        (turn(&["--set", "limits.seconds=soon"]), 2, "limits.seconds"),
        (turn(&["--check", ""]), 2, "cannot fail"),
        (vec!["status", "-R", "nowhere.fossil"], 4, "ocx2 init"),
    ] {
        world.run(&arguments).fails(code, words);
    }
    assert_eq!(
        world.ok(&turn(&["--dry-run", "--set", "limits.seconds=60"]))["limits"]["seconds"],
        60
    );
    assert_eq!(state(), before);
}

#[test]
fn work_that_no_node_will_take_says_so() {
    let world = World::new();
    let record = world.ticket("Misspelt");
    world.start(&record, "true", &["--node", "nope"]);
    assert!(text(&world.unit(&record)["why"]).contains("no node `nope`"));
    world.run(&["wait", &record, "--timeout", "30"]).fails(4, "no node `nope`");
}

#[test]
fn a_failed_init_leaves_nothing() {
    let world = World::empty();
    world.run(&["init", "--from", "nowhere"]).fails(2, "nowhere");
    assert!(!world.hub().exists());
    world.write("hub.fossil", "not a repository");
    assert_ne!(world.run(&["init"]).code, 0);
    assert_eq!(std::fs::read_to_string(world.hub()).unwrap(), "not a repository");
}

#[test]
fn a_missing_program_is_named_with_how_to_install_it() {
    let mut world = World::new();
    let record = world.ticket("Bare");
    let report = world.turn(&record, "true", &["--set", "process.command=[\"no-such-agent\"]"]);
    assert!(
        report["outcome"] == "failed" && text(&report["text"]).contains("no-such-agent"),
        "{report}"
    );
    world.run(&["turn", &record, "bot", "--program", "echo 43 > answer.txt"]).exits(1);

    std::fs::create_dir(world.path("bin")).unwrap();
    symlink(ocx2::node::host::which("fossil").unwrap(), world.path("bin/fossil")).unwrap();
    world.env.insert("PATH", world.path("bin").into());
    let before = world.entries(&record);
    world.run(&["turn", &record, "bot", "--program", FIX]).fails(4, "install bubblewrap");
    world.run(&["turn", &record, "bot", "codex"]).fails(4, "npm install");
    assert_eq!(world.entries(&record), before);
}

#[test]
fn a_broken_message_gets_one_reply() {
    let world = World::new();
    let record = world.ticket("Broken");
    world.up();
    world.comment_as("boss", &record, "```json\n{\"ocx\": \"run\" \"v\": 1}\n```");
    eventually("the reply", || !world.messages(&record, "unheard").is_empty());
    world.ok(&["down"]);
    std::fs::remove_dir_all(world.path("node/index")).unwrap();
    world.up();
    world.turn(&record, "true", &[]);
    let replies = world.messages(&record, "unheard");
    assert!(replies.len() == 1 && text(&replies[0]["why"]).contains("line 2"), "{replies:?}");
}

/// The hub alone lies on a small disk, in a mount namespace of the test's own.
#[test]
fn a_full_disk_loses_nothing() {
    let world = World::new();
    let record = world.ticket("Full");
    // It would make and remove files of the hub while they are copied.
    world.fossil(&["settings", "backoffice-disable", "1"]);
    world.await_backoffice();
    let script = r#"set -e
        mkdir small; mount -t tmpfs -o size=4m none small; cp hub.fossil* small/
        turn() { "$0" -R small/hub.fossil turn "$1" bot --program 'echo 42 > answer.txt; head -c 2000000 /dev/urandom > big; echo x >> ~/starts' --json; }
        head -c 2500000 /dev/zero > small/filler
        turn "$1" > full.json || echo $? > code
        rm small/filler
        turn "$1" > freed.json; rm hub.fossil*; cp small/hub.fossil* ."#;
    world.with_own_mounts(script, &[PROGRAM, &record]).exits(0);
    let read = |name| std::fs::read_to_string(world.path(name)).unwrap();
    assert!(read("code") == "4\n" && read("full.json").contains("disk"), "{}", read("full.json"));
    assert_eq!(
        world.reports(&record).iter().map(|it| &it["outcome"]).collect::<Vec<_>>(),
        [&json!("committed")]
    );
    assert_eq!(
        std::fs::read_to_string(world.place(&record, "bot").join("home/starts")).unwrap(),
        "x\n"
    );
    world.assert_sound();
}

#[test]
fn a_saved_dry_run_gives_each_ticket_its_own_branch_and_ignores_no_option() {
    let world = World::new();
    world.write(
        "saved.json",
        world.ok(&["launch", "agent", "x", "--program", FIX, "--dry-run"]).to_string(),
    );
    for title in ["one", "two"] {
        let launched = world.ok(&["launch", "saved.json", title, "--wait"]);
        assert_eq!(
            launched["report"]["branch"],
            format!("agent/{:.10}", text(&launched["record"]))
        );
    }
    world.run(&["launch", "saved.json", "x", "--program", "true"]).fails(2, "$$program$$");
    world.run(&["launch", "saved.json", "x", "--value", "typo=1"]).fails(2, "$$typo$$");
    assert_eq!(world.ok(&["settings", "check=true"])["check"], "true");
}

#[test]
fn a_mistyped_option_with_a_value_is_not_posted() {
    let world = World::new();
    world.run(&["post", &world.ticket("Typo"), "--usr=bob"]).fails(2, "no option `--usr=bob`");
}

#[test]
fn wait_does_not_pass_an_old_answer_off_as_the_new_one() {
    let world = World::new();
    let record = world.ticket("By hand");
    world.turn(&record, "echo first", &[]);
    world.ok(&["wait", &record]);
    world.post(&record, "And now?");
    let said = world.plain(&["wait", &record]).exits(4).out;
    assert!(said.contains("Later inputs are not answered"), "{said}");
}

#[test]
fn a_comment_that_ends_in_a_pasted_report_is_told_so() {
    let world = World::new();
    let record = world.ticket("Pasted");
    world.turn(&record, "echo first", &[]);
    let report = world.entries(&record).pop().unwrap();
    world.up();
    world.comment_as("boss", &record, &format!("Why this?\n\n{report}"));
    eventually("a reply", || !world.messages(&record, "unheard").is_empty());
    assert!(world.entries(&record).pop().unwrap().contains("it ends in a report"));
}

#[test]
fn the_indexs_log_stays_short_however_many_commands_run() {
    let world = World::new();
    let record = world.ticket("Chatty");
    (0..40).for_each(|number| drop(world.post(&record, &format!("Entry {number}"))));
    let files = std::fs::read_dir(world.path("node/index")).unwrap().flatten();
    let logs = files.filter(|file| file.path().to_string_lossy().ends_with("-wal"));
    let sizes: Vec<_> = logs.map(|log| log.metadata().unwrap().len()).collect();
    assert!(matches!(sizes[..], [size] if size <= 256 << 10), "{sizes:?}");
}
