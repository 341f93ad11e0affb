use std::time::Duration;

use super::await_turns;
use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, eventually};

#[test]
#[ignore = "benchmark"]
fn many_units_at_once() {
    let world = World::with(&[("file", "\n")], "sleep 1");
    world.ok(&["node", "--set", "parallel_turns=32"]);
    world.up();
    let records: Vec<_> = (0..32).map(|_| world.ticket("Parallel")).collect();
    records.iter().for_each(|record| drop(world.start(record, "date +%s%N > file", &[])));
    await_turns(&world, 32);
    let turns = std::cell::Cell::new(32);
    let in_batches_of = |size: usize| {
        milliseconds(|| {
            for batch in records.chunks(size) {
                batch.iter().for_each(|record| world.comment_as("boss", record, "Again."));
                turns.set(turns.get() + size);
                await_turns(&world, turns.get());
            }
        })
    };
    let [together, in_a_row] = interleave(3, [&mut || in_batches_of(32), &mut || in_batches_of(1)]);
    assert_eq!(world.checkins().len(), turns.get() + 2);
    let logs = crate::support::run(
        world.program("sh").args(["-c", "cat node/hubs/*/dispatcher/log node/hubs/*/units/*/log"]),
        b"",
    )
    .out;
    assert!(!logs.contains("locked") && !logs.contains("busy"), "{logs}");
    record(
        "32 units at once, each with a check of 1 s",
        &together,
        "the same 32 in a row",
        &in_a_row,
        "ms",
        Some(0.15),
    );
}

#[test]
#[ignore = "benchmark"]
fn a_flood_of_output() {
    let world = World::new();
    let peak = |bytes: u64| {
        let record = world.ticket("Flood");
        let pid =
            world.start(&record, &format!("yes 'a line of output' | head -c {bytes}"), &[])["pid"]
                .take();
        eventually("the report", || !world.reports(&record).is_empty());
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(world.reports(&record)[0]["outcome"], "answered");
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok()
            })
            .unwrap()
            / 1e3
    };
    let [flood, trickle] = interleave(3, [&mut || peak(1 << 30), &mut || peak(1 << 20)]);
    record(
        "peak memory when an agent prints 1 GB",
        &flood,
        "when it prints 1 MB",
        &trickle,
        "MB",
        Some(2.0),
    );
}
