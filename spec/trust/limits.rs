//! Every limit, through the command line, under a small load that would end by itself.

use serde_json::json;

use super::guards::Account;
use super::set;
use crate::support::{World, text};

const LOADS: [(&str, u64, &str); 8] = [
    ("seconds", 2, "sleep 60"),
    ("idle_seconds", 2, "sleep 60"),
    ("cpu_seconds", 1, "timeout 100 sh -c 'while :; do :; done'"),
    ("memory_bytes", 32 << 20, "dd if=/dev/zero bs=64M count=1 status=none | sleep 60"),
    ("processes", 8, "for i in $(seq 24); do sleep 60 & done; wait"),
    ("output_bytes", 1000, "head -c 100K /dev/zero | tr '\\0' x"),
    ("disk_bytes", 1 << 20, "head -c 4M /dev/urandom > ~/big"),
    ("paths", 1, "touch another"),
];

fn each_limit_ends_the_turn_is_named_and_keeps_the_tree(account: Account) {
    for (limit, most, load) in LOADS {
        let record = account.ticket();
        let (line, bound) =
            (format!("echo 42 > answer.txt; {load}"), format!("limits.{limit}={most}"));
        let report = account.turn(&record, &line, &set(&[&bound]));
        assert_eq!(
            (&report["outcome"], &report["limit"]),
            (&json!("over-limit"), &json!(limit)),
            "{report}"
        );
        assert!(text(&report["text"]).contains(&format!("limits.{limit}")));
        let kept = std::fs::read(account.world.place(&record, "bot").join("tree/answer.txt"));
        assert_eq!(kept.unwrap(), b"42\n");
    }
    assert_eq!(account.world.checkins().len(), 2);
}

#[test]
fn each_limit_holds_for_the_account_that_runs_the_tests() {
    each_limit_ends_the_turn_is_named_and_keeps_the_tree(Account::own());
}

#[test]
fn each_limit_holds_for_a_plain_user() {
    each_limit_ends_the_turn_is_named_and_keeps_the_tree(Account::plain());
}

#[test]
fn a_check_is_held_to_the_limits_too() {
    let world = World::new();
    let more = ["--check", "head -c 100K /dev/zero", "--set", "limits.output_bytes=1000"];
    let report = world.turn(&world.ticket("Loud"), "touch new", &more);
    assert_eq!((&report["limit"], &report["checkin"]), (&json!("output_bytes"), &json!(null)));
}

#[test]
fn attempts_and_turns_end_a_unit_that_would_go_on_for_ever() {
    let world = World::new();
    for (limits, last) in [
        ("limits={\"attempts\": 2}", "check-failed"),
        ("limits={\"attempts\": 9, \"turns\": 2}", "over-limit"),
    ] {
        let record = world.ticket("Red");
        world.start(&record, "echo x >> answer.txt", &set(&[limits]));
        world.await_reports(&record, 3);
        world.run(&["wait", &record]);
        let outcomes: Vec<_> =
            world.reports(&record).iter().map(|it| text(&it["outcome"])).collect();
        assert_eq!(outcomes, ["check-failed", "check-failed", last]);
    }
}

#[test]
fn a_limit_that_nothing_could_hold_is_refused_by_name() {
    let world = World::new();
    let uncounted = set(&["limits.tokens=100", "sandbox.network=host"]);
    let words = ["turn", &world.ticket("Uncounted"), "bot", "--program", "true"];
    world.run(&[&words[..], &uncounted].concat()).fails(3, "limits.tokens");
}
