//! Every limit, through the command line, under a small load that would end by itself.

use serde_json::json;

use super::guards::Account;
use super::set;
use crate::support::{PROGRAM, World, text};

/// A limit, its value, and a shell line that exceeds it.
type Load = (&'static str, u64, &'static str);

/// These leave a busy machine time to write the file that must be kept.
const WAITS: [Load; 2] = [("seconds", 6, "sleep 60"), ("idle_seconds", 6, "sleep 60")];
const LOADS: [Load; 6] = [
    ("cpu_seconds", 1, "timeout 100 sh -c 'while :; do :; done'"),
    ("memory_bytes", 32 << 20, "dd if=/dev/zero bs=64M count=1 status=none | sleep 60"),
    ("processes", 8, "for i in $(seq 24); do sleep 60 & done; wait"),
    ("output_bytes", 1000, "head -c 100K /dev/zero | tr '\\0' x"),
    ("disk_bytes", 1 << 20, "head -c 4M /dev/urandom > ~/big"),
    ("paths", 1, "touch another"),
];

/// Each wait has a world of its own, so that it passes beside the other loads.
fn each_limit_holds(account: fn() -> Account) {
    std::thread::scope(|scope| {
        for wait in WAITS {
            scope.spawn(move || each_ends_the_turn_is_named_and_keeps_the_tree(account(), &[wait]));
        }
        each_ends_the_turn_is_named_and_keeps_the_tree(account(), &LOADS);
    });
}

fn each_ends_the_turn_is_named_and_keeps_the_tree(account: Account, loads: &[Load]) {
    for &(limit, most, load) in loads {
        let record = account.ticket();
        let (line, bound) =
            (format!("echo 42 > answer.txt; {load}"), format!("limits.{limit}={most}"));
        let report = account.turn(&record, &line, &set(&[&bound]));
        assert_eq!(
            (&report["outcome"], &report["limit"]),
            (&json!("over-limit"), &json!(limit)),
            "{report}"
        );
        assert!(text(&report["text"]).contains(&format!("`limits.{limit}` ({most})")), "{report}");
        let kept = std::fs::read(account.world.place(&record, "bot").join("tree/answer.txt"));
        assert_eq!(kept.unwrap(), b"42\n");
    }
    assert_eq!(account.world.checkins().len(), 2);
}

#[test]
fn each_limit_holds_for_the_account_that_runs_the_tests() {
    each_limit_holds(Account::own);
}

#[test]
fn each_limit_holds_for_a_plain_user() {
    each_limit_holds(Account::plain);
}

#[test]
fn a_check_is_held_to_the_limits_too() {
    let world = World::new();
    let more = ["--check", "head -c 100K /dev/zero", "--set", "limits.output_bytes=1000"];
    let report = world.turn(&world.ticket("Loud"), "touch new", &more);
    assert_eq!((&report["limit"], &report["checkin"]), (&json!("output_bytes"), &json!(null)));
    let why = "was stopped: it printed more than `limits.output_bytes` (1000)";
    assert!(text(&report["text"]).contains(why), "{report}");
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

#[test]
fn a_run_gets_bounds_from_the_hosts_size_and_so_does_one_that_names_none() {
    let world = World::new();
    let dry = ["launch", "agent", "Work", "--program", "true", "--dry-run"];
    let (printed, memory) = (world.ok(&dry), std::fs::read_to_string("/proc/meminfo").unwrap());
    let bound = |name: &str| printed["limits"][name].as_u64().expect(name);
    let memory = memory.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10;
    let disk = nix::sys::statvfs::statvfs(&world.path("node")).unwrap();
    assert!((1 << 29..memory).contains(&bound("memory_bytes")));
    assert!((1 << 30..disk.blocks() * disk.fragment_size()).contains(&bound("disk_bytes")));
    assert!((256..=32_768).contains(&bound("processes")));

    // With a cgroup the command lies in one of its own, and without one the kernel counts its tasks.
    let line = "cat /proc/self/oom_score_adj; awk '/processes/ {print $3}' /proc/self/limits
        grep -c 'pids:.*ocx2-sandbox\\|^0::.*ocx2-sandbox' /proc/self/cgroup; true";
    for account in [Account::own(), Account::plain()] {
        let report = account.turn(&account.ticket(), line, &set(&["limits={}"]));
        let said = text(&report["text"]);
        let said: Vec<_> = said.lines().collect();
        let is_counted = said[1].parse::<u64>().is_ok_and(|most| most < bound("processes") + 20);
        assert!(said[0] == "1000" && (is_counted || said[2] != "0"), "{said:?}");
    }
}

/// The node's folder lies on a small disk, and the run's own limit is far above that.
/// The agent slows down in the last 500 files, which are the hub's, so that it cannot outrun the meter.
#[test]
fn an_agent_leaves_the_hub_room_on_the_disk_and_can_then_clean_up() {
    let world = World::new();
    let record = world.ticket("Fill");
    let script = r#"set -e
        mv node was; mkdir node; mount -t tmpfs -o size=64m,nr_inodes=4000,mode=700 none node; cp -a was/. node
        turn() { "$0" -R hub.fossil --json turn "$1" bot --program "$2" --set limits.disk_bytes=1000000000000; }
        turn "$1" 'for i in $(seq 240); do head -c 256K /dev/zero >> ~/big; sleep 0.005; done' || true
        head -c 2M /dev/zero > node/room
        turn "$1" 'echo tidy > ~/note; sleep 0.1; rm ~/big'
        turn "$1" 'cd; for i in $(seq 80); do seq -f "$i-%g" 50 | xargs touch; sleep 0.005
            [ $(stat -f -c %d .) -ge 500 ] || sleep 1; done' || true
        touch node/another"#;
    world.with_own_mounts(script, &[PROGRAM, &record]).exits(0);
    let reports = world.reports(&record);
    assert_eq!(
        (&reports[0]["limit"], &reports[1]["outcome"]),
        (&json!("disk_bytes"), &json!("answered"))
    );
    assert_eq!(reports[2]["limit"], "disk_bytes", "empty files can fill a disk too");
}
