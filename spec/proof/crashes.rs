//! `kill -9` at each fault point, and at random moments. `scripts/crash` runs the long ones.

use std::time::Duration;

use ocx2::base::threads::wait_until;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::checker::{self, AGENT, recover_and_check};
use super::kills::{self, Point, Victim};
use crate::support::{World, eventually};

const OTHERS: [Victim; 3] = [Victim::Session, Victim::Watcher, Victim::Hub];

/// A new unit commits, a person commits on top, and the unit merges that, fails its check and
/// commits again. `ready` is called just before the first input.
fn workload(world: &World, ready: impl FnOnce()) {
    let record = world.ticket("Crash");
    world.up();
    let run = world.ok(&["start", &record, "bot", "--program", AGENT, "--dry-run"]);
    world.ok(&["turn", &world.ticket("Makes the login"), "bot", "--program", "true"]);
    kills::watch(world);
    ready();
    world.comment_as("boss", &record, &run.to_string());
    let mut is_mended = false;
    let mut ask = |words: &str| {
        world.comment_as("boss", &record, words);
        let entry = format!(
            "SELECT uuid FROM ticketchng JOIN blob ON rid = tkt_rid WHERE icomment = '{words}'"
        );
        let entry = world.sql(&entry).remove(0);
        eventually(&format!("the answer to `{words}`"), || {
            let mut reports = world.reports(&record).into_iter();
            let is_answered = reports.any(|report| report["answers"].to_string().contains(&entry));
            // The work goes on after the kill, so that what it left behind meets the merge.
            if !is_answered && !is_mended && kills::has_struck(world) {
                world.up();
                is_mended = true;
            }
            is_answered
        });
    };
    ask("add one");
    checker::commit_by_hand(world, checker::branch(world, &record).last().expect("no check-in"));
    ask("tear");
    ask("add two");
    let outbox = world.place(&record, "bot").join("outbox.json");
    eventually("the last turn's end", || !outbox.exists() || kills::has_struck(world));
}

/// The points of a clean run: those that CI tries, and the rest.
fn points() -> (Vec<Point>, Vec<Point>) {
    let world = checker::world();
    workload(&world, || ());
    let points = kills::seen(
        &world,
        &[
            "taken-slot",
            "writing-tree",
            "writing-check",
            "written-outbox.json",
            "sent-bot",
            "removing-outbox.json",
            "replacing-file",
            "writing-index",
        ],
    );
    recover_and_check(&world, "no kill");
    // The merge ends by noting its new base, at a point that has come before.
    let merge = points.iter().position(|it| it.name == "replacing-file").unwrap();
    let noting = points[merge..].iter().filter(|it| it.name.ends_with("-checkout.json"));
    let noting: Vec<_> = noting.take(2).cloned().collect();
    points.into_iter().partition(|it| it.nth == 1 || noting.contains(it))
}

fn at_each(points: &[Point], victim: Victim) {
    let mut hits = 0;
    for point in points {
        let world = checker::world();
        workload(&world, || point.arm(&world, victim));
        // How often these come hangs on the clock's grain, and on how inputs fall into turns.
        let may_not_come = point.name.ends_with(".seen")
            || (point.nth > 1 && !point.name.ends_with("-checkout.json"));
        let patience = Duration::from_secs(if may_not_come { 1 } else { 120 });
        wait_until(patience, || kills::has_struck(&world));
        let has_come = point.disarm(&world);
        assert!(has_come || may_not_come, "{point} never came");
        let has_hit = kills::hits(&world, victim) > 0;
        assert!(has_hit == has_come || victim != Victim::Itself, "{point} killed nothing");
        hits += usize::from(has_hit);
        recover_and_check(&world, &format!("killing {victim:?} at {point}"));
    }
    println!("{victim:?}: hit at {hits} of {} points", points.len());
    assert!(hits * 2 > points.len(), "{victim:?} was hit at {hits} of {points:?}");
}

#[test]
fn a_process_may_die_at_any_fault_point() {
    at_each(&points().0, Victim::Itself);
}

#[test]
#[ignore = "long: scripts/crash"]
fn a_process_may_die_whenever_a_fault_point_comes_again() {
    at_each(&points().1, Victim::Itself);
}

#[test]
#[ignore = "long: scripts/crash"]
fn any_other_process_may_die_at_any_fault_point() {
    let points = points().0;
    OTHERS.into_iter().for_each(|victim| at_each(&points, victim));
}

/// Twenty kills, while three units are kept busy. Gives the hits on each of `OTHERS`.
fn at_random_moments(seed: u64) -> [usize; 3] {
    let (world, mut random) = (checker::world(), StdRng::seed_from_u64(seed));
    let records: Vec<_> = (0..3).map(|_| world.ticket("Load")).collect();
    world.up();
    records.iter().for_each(|record| drop(world.start(record, AGENT, &[])));
    for moment in 0..20 {
        world.comment_as("boss", &records[random.random_range(0..3)], &format!("add word{moment}"));
        let victim = OTHERS[random.random_range(0..3)];
        let (killer, pause) =
            (world.write("kill.sh", victim.line(&world)), random.random_range(0..150));
        std::thread::sleep(Duration::from_millis(pause));
        crate::support::run(world.program("sh").arg(killer), b"");
        if victim != Victim::Session {
            world.up();
        }
    }
    recover_and_check(&world, &format!("random kills with seed {seed}"));
    OTHERS.map(|victim| kills::hits(&world, victim))
}

fn with_seeds(seeds: std::ops::RangeInclusive<u64>) {
    let rounds: Vec<_> = seeds.map(at_random_moments).collect();
    for (at, victim) in OTHERS.iter().enumerate() {
        let hits: usize = rounds.iter().map(|round| round[at]).sum();
        println!("{victim:?}: {hits} hits");
        assert!(hits >= rounds.len(), "{victim:?} was hit {hits} times");
    }
}

#[test]
fn processes_may_die_at_random_moments() {
    with_seeds(0..=0);
}

#[test]
#[ignore = "long: scripts/crash"]
fn processes_may_die_at_a_thousand_random_moments() {
    with_seeds(1..=50);
}
