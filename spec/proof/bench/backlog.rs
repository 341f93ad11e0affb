use std::time::Duration;

use super::await_turns;
use crate::proof::line::{line_of, sleeps, sleeps_at_rest};
use crate::support::bench::{Samples, interleave, record};
use crate::support::processes_with;

/// The processor time, in milliseconds, that the node's living processes have used themselves.
fn processor_time(hub: &std::path::Path) -> f64 {
    let own = |pid: i32| {
        let line = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
        line.split(' ').next()?.parse::<f64>().ok()
    };
    processes_with(&hub.to_string_lossy()).into_iter().filter_map(own).sum::<f64>() / 1e6
}

/// Fills the line behind a turn that holds the only slot, stops that turn, and lets the rest run.
fn cost_of_backlog(tickets: usize) -> f64 {
    let (world, units) = line_of(tickets, true);
    world.ok(&["stop", &units[0].0, "bot"]);
    await_turns(&world, tickets + 1);
    processor_time(&world.hub())
}

#[test]
#[ignore = "benchmark"]
fn a_backlog() {
    let [long, short] = interleave(3, [&mut || cost_of_backlog(150), &mut || cost_of_backlog(15)]);
    let measure = "processor time of the dispatcher and sessions for a backlog of 150 tickets";
    record(measure, &long, "for one of 15", &short, "ms", Some(12.0));

    let (world, units) = line_of(100, true);
    let other = world.ticket("Other");
    let before = sleeps_at_rest(&units[1..]);
    for _ in 0..10 {
        world.post(&other, "Unrelated");
        std::thread::sleep(Duration::from_secs(1));
    }
    let wakes = Samples::of(vec![(sleeps(&units[1..]) - before) as f64]);
    let measure = "wake-ups of 100 waiting units in 10 s, with 10 entries elsewhere";
    record(measure, &wakes, "one each", &Samples::of(vec![100.0]), "", Some(0.0));
}
