//! `kill -9` at each fault point, and at random moments. `scripts/crash` runs the long ones.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::checker::{self, AGENT, recover_and_check};
use crate::support::{World, eventually};

/// Shell lines that end one of a hub's processes. The gate is a part of the session.
const VICTIMS: [(&str, &str); 4] = [
    ("itself", "kill -9 $PPID"),
    ("session", "end units/*"),
    ("watcher", "end dispatcher"),
    ("hub", "pkill -9 -f \"fossil (server|http) .*$world\""),
];

/// A victim's line, able to reach only this world's own processes.
fn line(world: &World, victim: &str) -> String {
    let end = r#"end() { for pid in $(for it; do grep -o '"pid":[0-9]*' "$it/process.json"; done | cut -d: -f2); do
        grep -qF "$world" /proc/$pid/cmdline && kill -9 $pid; done; }"#;
    format!("world={:?}; cd \"$world\"node/hubs/*\n{end}\n{victim}\n", world.path(""))
}

/// A new unit, then a second input. `ready` is called just before the first.
fn two_turns(world: &World, ready: impl FnOnce()) {
    let record = world.ticket("Crash");
    world.up();
    let run = world.ok(&["start", &record, "bot", "--program", AGENT, "--dry-run"]);
    world.ok(&["turn", &world.ticket("Makes the login"), "bot", "--program", "true"]);
    world.write("node/faults/seen", "");
    ready();
    world.comment_as("boss", &record, &run.to_string());
    for word in ["one", "two"] {
        world.comment_as("boss", &record, &format!("add {word}"));
        let has_struck = || world.path("node/faults/taken").exists();
        let is_answered = || {
            world.reports(&record).iter().any(|report| report["files"].to_string().contains(word))
        };
        eventually("a turn or the fault", || has_struck() || is_answered());
    }
}

fn points() -> BTreeSet<String> {
    let world = checker::world();
    two_turns(&world, || ());
    world.ok(&["wait", &world.sql("SELECT tkt_uuid FROM ticket WHERE title = 'Crash'")[0]]);
    let points: BTreeSet<_> = fs::read_to_string(world.path("node/faults/seen"))
        .unwrap()
        .lines()
        .map(Into::into)
        .collect();
    for needed in [
        "writing-tree",
        "writing-check",
        "written-outbox.json",
        "sent-bot",
        "removing-outbox.json",
        "writing-index",
    ] {
        assert!(points.contains(needed), "{needed} is not in {points:?}");
    }
    points
}

fn at_each_point(victims: &[(&str, &str)]) {
    for point in points() {
        for (name, victim) in victims {
            let world = checker::world();
            two_turns(&world, || {
                drop(world.write(&format!("node/faults/{point}"), line(&world, victim)))
            });
            let armed = world.path(&format!("node/faults/{point}"));
            // A point that hangs on the clock's grain does not come in every turn.
            let patience = Duration::from_secs(if point.ends_with(".seen") { 2 } else { 120 });
            let has_struck = ocx2::node::presence::wait_until(patience, || !armed.exists());
            fs::remove_dir_all(world.path("node/faults")).unwrap();
            assert!(has_struck || point.ends_with(".seen"), "{point} never came");
            recover_and_check(&world, &format!("killing {name} at {point}"));
            println!("{point}: {name}");
        }
    }
}

#[test]
fn a_process_may_die_at_any_fault_point() {
    at_each_point(&VICTIMS[..1]);
}

#[test]
#[ignore = "long: scripts/crash"]
fn any_other_process_may_die_at_any_fault_point() {
    at_each_point(&VICTIMS[1..]);
}

/// Twenty kills, while three units are kept busy.
fn at_random_moments(seed: u64) {
    let (world, mut random) = (checker::world(), StdRng::seed_from_u64(seed));
    let records: Vec<_> = (0..3).map(|_| world.ticket("Load")).collect();
    world.up();
    records.iter().for_each(|record| drop(world.start(record, AGENT, &[])));
    for moment in 0..20 {
        world.comment_as("boss", &records[random.random_range(0..3)], &format!("add word{moment}"));
        let (name, victim) = VICTIMS[random.random_range(1..4)];
        let (killer, pause) =
            (world.write("kill.sh", line(&world, victim)), random.random_range(0..150));
        std::thread::sleep(Duration::from_millis(pause));
        crate::support::run(world.program("sh").arg(killer), b"");
        if name != "session" {
            world.up();
        }
    }
    recover_and_check(&world, &format!("random kills with seed {seed}"));
}

#[test]
fn processes_may_die_at_random_moments() {
    at_random_moments(0);
}

#[test]
#[ignore = "long: scripts/crash"]
fn processes_may_die_at_a_thousand_random_moments() {
    (1..=50).for_each(at_random_moments);
}
