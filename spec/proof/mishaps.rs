//! What befalls a hub beside crashes. Each is followed by the checker.

use std::time::Duration;

use super::checker::{self, AGENT, recover_and_check};
use crate::support::{PROGRAM, World, eventually, run, text};

/// A hub that is up, with a unit that has committed once.
fn working() -> (World, String) {
    let world = checker::world();
    world.up();
    let record = world.ticket("Mishap");
    world.start(&record, AGENT, &[]);
    world.post(&record, "add first");
    world.ok(&["wait", &record]);
    (world, record)
}

#[test]
fn a_locked_repository_only_delays() {
    let (world, record) = working();
    world.write("node/faults/seen", "");
    let hold = "(echo 'BEGIN IMMEDIATE;'; echo '.shell touch locked; sleep 17') | sqlite3 -cmd '.timeout 60000' hub.fossil";
    let line =
        format!("cd {:?}; {hold} & until [ -e locked ]; do sleep 0.01; done", world.path(""));
    world.write("node/faults/sending-bot", line);
    world.post(&record, "add second");
    eventually("the lock", || world.path("locked").exists());
    assert_eq!(world.ok(&["wait", &record])["outcome"], "committed");
    recover_and_check(&world, "a lock that outlasts Fossil's patience");
}

#[test]
fn a_rebuild_under_load_changes_nothing() {
    let (world, record) = working();
    for round in 0..3 {
        world.comment_as("boss", &record, &format!("add word{round}"));
        std::thread::sleep(Duration::from_millis(20 * round));
        eventually("a rebuild", || {
            world.fossil_in("", &["rebuild", "hub.fossil", "--compress"]).code == 0
        });
    }
    recover_and_check(&world, "a rebuild");
}

#[test]
fn a_clock_that_jumps_reorders_nothing() {
    let world = checker::world();
    let record = world.ticket("Clock");
    world.turn(&record, AGENT, &[]);
    for (word, jump) in [("ahead", "+400d"), ("behind", "-400d"), ("now", "+0d")] {
        let at_that_time = |arguments: &[&str]| {
            let mut command = world.program("faketime");
            command.envs([("NO_FAKE_STAT", "1"), ("DONT_FAKE_MONOTONIC", "1")]);
            run(
                command.args(["-f", jump, PROGRAM, "-R", "hub.fossil", "--json"]).args(arguments),
                b"",
            )
            .exits(0)
            .json()
        };
        let input = at_that_time(&["post", &record, &format!("add {word}")])["entry"].take();
        let report = at_that_time(&["turn", &record, "bot", "command", "--program", AGENT]);
        assert_eq!((&report["answers"][0], text(&report["files"][0])), (&input, word.into()));
    }
    let warps = "SELECT 'x' FROM plink JOIN event AS parent ON parent.objid = pid WHERE plink.mtime < parent.mtime";
    assert_eq!(world.sql(warps), [""; 0]);
    recover_and_check(&world, "a clock that jumped");
}

/// The node's folder lies on a small disk, which fills at each step that writes in turn.
#[test]
fn a_full_disk_under_the_node_loses_nothing() {
    let world = checker::world();
    let record = world.ticket("Full");
    world.turn(&record, AGENT, &[]);
    let script = r#"set -e
        mv node was; mkdir node; mount -t tmpfs -o size=8m,mode=700 none node; cp -a was/. node; mkdir node/faults; : > node/faults/seen
        for point in writing-turn.json writing-check writing-outbox.json sent-bot; do
            "$0" -R hub.fossil post "$1" "add $point"
            echo "head -c 9000000 /dev/zero > $PWD/node/filler" > node/faults/$point
            if "$0" -R hub.fossil turn "$1" bot command --program "$2" > said 2>&1; then exit 9; fi
            grep -iE 'no space left|disk is full' said || { cat said; exit 8; }
            rm node/filler
            "$0" -R hub.fossil turn "$1" bot command --program "$2"
        done
        rm -r was node/faults; cp -a node was; umount node; rmdir node; mv was node"#;
    world.with_own_mounts(script, &[PROGRAM, &record, AGENT]).exits(0);
    recover_and_check(&world, "a full disk");
}
