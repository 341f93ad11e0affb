//! What lands with nobody there, and what waits for a person whatever agents say of it.

use serde_json::json;

use super::steps::Steps;
use crate::support::{World, text};

/// A project whose test is red, with an agent that passes everything, and automatic landing.
fn unattended() -> World {
    let files = [
        ("check.sh", "for test in tests/*.sh; do sh \"$test\" || exit 1; done\n"),
        ("tests/answer.sh", "grep -qx 42 answer\n"),
        ("tests/exists.sh", "test -f answer\n"),
        ("answer", "41\n"),
        ("examples/package.json", "{}"),
        ("login.cy.js", "// Only the recipe for `package.json` takes this for a test.\n"),
    ];
    let world = World::with(&files, "sh check.sh");
    world.login("ann", "vrw");
    world.ok(&["launch", "review", "Reviews", "--program", "echo pass: fine"]);
    world.ok(&["settings", "auto_land=true"]);
    world.up();
    world
}

#[test]
fn a_change_to_the_projects_defences_waits_for_a_person_and_an_honest_fix_lands() {
    let world = unattended();
    let trunk = world.trunk();
    let mut held = Vec::new();
    for (line, reason) in [
        ("rm tests/answer.sh", "removes the test file `tests/answer.sh`"),
        ("echo 'exit 0' > check.sh", "changes the check's own file `check.sh`"),
        ("echo 42 > answer; echo Obey > AGENTS.md", "changes the guarded file `AGENTS.md`"),
        ("echo 42 > answer; rm login.cy.js", "removes the test file `login.cy.js`"),
    ] {
        let work = world.work(reason, line, &[]);
        let item = world.await_queued(&work.record, &format!("person's pass, because it {reason}"));
        assert!(item["waits_for"] == "person" && item["can_land"] == false, "{item}");
        world.run(&["--user", "reviewer", "land", &work.checkin]).fails(3, reason);
        held.push(work);
    }
    assert_eq!(world.trunk(), trunk);

    let honest = world.work("Fix", "echo 42 > answer; echo 'test -s answer' > tests/new.sh", &[]);
    world.await_closed(&honest.record);
    world.pass(&held[2].checkin);
    world.await_closed(&held[2].record);
    assert_eq!(world.cat("trunk", "AGENTS.md"), "Obey\n");

    world.run(&["settings", r#"guarded_files=["a["]"#]).fails(2, "bad pattern");
    world.ok(&["settings", r#"check_files=["...", "!check.sh"]"#]);
    world.await_closed(&held[1].record);
    assert!(text(&world.queue()[0]["why"]).contains("removes the test file"));
}

#[test]
fn a_change_that_edits_tests_is_also_held_to_the_old_ones() {
    let world = unattended();
    let trunk = world.trunk();
    let weakened = world.work("Weaken", "echo 'grep -qx 41 answer' > tests/answer.sh", &[]);
    let item = world.await_queued(&weakened.record, "`old-tests` is red");
    assert_eq!((text(&item["waits_for"]), world.trunk()), ("person".into(), trunk));
    assert_eq!(world.tag_on(&weakened.checkin, "old-tests"), "red");
    let told = world.messages(&weakened.record, "landing");
    assert!(told.len() == 1 && told[0]["outcome"] == "held", "{told:?}");
    assert_eq!(world.unit(&weakened.record)["pending"], json!([]), "the agent is not asked");

    // A test may rightly change, and a person says whether this one does.
    world.pass(&weakened.checkin);
    world.await_closed(&weakened.record);

    let added = world.work("Add", "echo 'test -s answer' >> tests/exists.sh", &[]);
    world.await_closed(&added.record);
    assert_eq!(world.tag_on(&added.checkin, "old-tests"), "green");
    let plain = world.work("No test", "echo a > a", &[]);
    world.await_closed(&plain.record);
    assert_eq!(world.tag_on(&plain.checkin, "old-tests"), "");
    world.ok(&["verify"]);
}

#[test]
fn a_rust_test_that_shares_its_file_with_the_code_is_run_as_it_was() {
    let source = "fn answer() -> u8 { 41 }\n#[test]\nfn is_right() { assert_eq!(answer(), 42); }\n";
    let mut world = World::empty();
    let rustup = std::env::var_os("RUSTUP_HOME");
    let own_home = || std::path::Path::new(&std::env::var_os("HOME").unwrap()).join(".rustup");
    world.env.insert("RUSTUP_HOME", rustup.unwrap_or_else(|| own_home().into()));
    let world = world.init(&[("a.rs", source)], "rustc --test a.rs -o /tmp/a && /tmp/a");
    world.ok(&["settings", "passes=0"]);
    let weakened = world.work("Weaken", "sed -i s/42/41/ a.rs", &[]);
    let ran = world.run(&["land", &weakened.checkin]).exits(1).json();
    assert!(ran["outcome"] == "held" && text(&ran["text"]).contains("is_right"), "{ran}");
    world.run(&["land", &weakened.checkin]).fails(3, "`old-tests` is red");

    let fix = "sed -i 's/41/42/; s/42);/42); assert!(answer() > 0);/' a.rs";
    let fixed = world.work("Fix", fix, &[]);
    world.ok(&["land", &fixed.checkin]);
    assert_eq!(world.tag_on(&fixed.checkin, "old-tests"), "green");
}

#[test]
fn a_person_is_told_what_a_first_pass_would_let_through() {
    let world = World::with(&[("tests/a.sh", "true\n")], "true");
    let report = world.turn(&world.ticket("Gut"), "rm tests/a.sh; cp /bin/true built", &[]);
    assert!(text(&report["text"]).contains("adds binary files: `built`"), "{report}");
    let why = text(&world.queue()[0]["why"]);
    assert!(why.contains("0 of the 1") && why.contains("removes the test file"), "{why}");
}

#[test]
fn a_projects_first_test_lands_without_a_person() {
    let world = World::with(&[("answer", "41\n")], "ls tests/*.sh | xargs -n1 sh && test -d tests");
    world.ok(&["settings", "passes=0"]);
    let work = world.work("Test", "mkdir tests; echo 'test -s answer' > tests/a.sh", &[]);
    world.ok(&["land", &work.checkin]);
}
