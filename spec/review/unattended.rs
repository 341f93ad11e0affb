//! What lands with nobody there, and what waits for a person whatever agents say of it.

use super::steps::Steps;
use crate::support::{World, text};

/// A project whose test is red, with an agent that passes everything, and automatic landing.
fn unattended() -> World {
    let files = [
        ("check.sh", "for test in tests/*.sh; do sh \"$test\" || exit 1; done\n"),
        ("tests/answer.sh", "grep -qx 42 answer\n"),
        ("tests/exists.sh", "test -f answer\n"),
        ("answer", "41\n"),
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
