//! The node's line of turns: waiting in it costs nothing, and no death leaves it stuck.

use crate::support::{World, eventually, kill};

/// A hub with room for one turn, which the first unit holds for good. Gives each record with its
/// session's process.
pub fn line_of(waiting: usize, is_up: bool) -> (World, Vec<(String, i64)>) {
    let world = World::new();
    world.ok(&["node", "--set", "parallel_turns=1"]);
    if is_up {
        world.ok(&["up", "--no-server"]);
    }
    let join = |place: usize| {
        let record = world.ticket("In line");
        let line = if place == 0 { "sleep 600" } else { "true" };
        world.start(&record, line, &[]);
        let places = || world.path("node/line").read_dir().map_or(0, Iterator::count);
        eventually("its place in line", || places() == place + 1);
        let pid = world.unit(&record)["pid"].as_i64().unwrap();
        (record, pid)
    };
    let units = (0..=waiting).map(join).collect();
    (world, units)
}

/// How often these processes have gone to sleep, once all of them have stopped doing so.
pub fn sleeps_at_rest(units: &[(String, i64)]) -> u64 {
    let mut last = 0;
    eventually("rest", || {
        std::thread::sleep(std::time::Duration::from_millis(1200));
        let now = sleeps(units);
        std::mem::replace(&mut last, now) == now && units.iter().all(is_polling)
    });
    last
}

fn is_polling((_, pid): &(String, i64)) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") S ")
}

pub fn sleeps(units: &[(String, i64)]) -> u64 {
    let count = |(_, pid): &(String, i64)| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    };
    units.iter().map(count).sum()
}

#[test]
fn neither_time_nor_entries_on_other_records_wake_a_waiting_unit() {
    for is_up in [true, false] {
        let (world, units) = line_of(3, is_up);
        let other = world.ticket("Other");
        // The dispatcher has passed on all earlier news once it has answered a broken message.
        let post_and_settle = |count: usize| {
            world.post(&other, "Unrelated");
            world.comment_as("boss", &other, r#"{"ocx": "stop"}"#);
            eventually("the reply", || !is_up || world.messages(&other, "unheard").len() == count);
        };
        post_and_settle(1);
        let before = sleeps_at_rest(&units[1..]);
        post_and_settle(2);
        assert_eq!(sleeps(&units[1..]), before, "with a dispatcher: {is_up}");
    }
}

#[test]
fn the_line_moves_on_when_the_running_turn_and_the_first_in_line_are_killed() {
    let (world, units) = line_of(3, false);
    kill(units[1].1);
    kill(units[0].1);
    for (record, _) in &units[2..] {
        assert_eq!(world.await_reports(record, 1)[0]["outcome"], "answered");
    }
}

#[test]
fn a_stop_takes_a_unit_out_of_the_line_and_a_higher_cap_lets_the_rest_in() {
    let (world, units) = line_of(2, true);
    world.comment_as("boss", &units[1].0, r#"{"ocx": "stop", "login": "bot"}"#);
    eventually("the session's end", || world.unit(&units[1].0)["pid"].is_null());
    assert!(world.reports(&units[2].0).is_empty());
    world.ok(&["node", "--set", "parallel_turns=2"]);
    assert_eq!(world.await_reports(&units[2].0, 1)[0]["outcome"], "answered");
    assert!(world.reports(&units[1].0).is_empty());
}
