use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::support::bench::{Samples, interleave, record};
use crate::support::{World, eventually, run, text};

const CLOCK: &str = "date +%s%N";
const WAKE: &str = "entry stored → agent started";

fn nanoseconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as f64
}

/// Posts an entry, and gives the time of the first write to the hub's file with what `then` did at it.
fn on_write<T: Send>(world: &World, record: &str, then: impl FnOnce() -> T + Send) -> (f64, T) {
    std::thread::sleep(Duration::from_millis(200));
    let watcher = ocx2_hook::Watcher::new(&world.hub()).unwrap();
    std::thread::scope(|scope| {
        let seen = scope.spawn(|| watcher.wait(None).map(|_| (nanoseconds(), then())).unwrap());
        world.comment_as("boss", record, "Again.");
        seen.join().unwrap()
    })
}

/// A hub that is up, whose first record's agent tells the time.
fn clocks(sessions: usize) -> (World, String) {
    let world = World::new();
    world.up();
    let records: Vec<_> = (0..sessions).map(|_| world.ticket("Clock")).collect();
    for record in &records {
        world.start(record, CLOCK, &[]);
        world.ok(&["wait", record]);
    }
    (world, records[0].clone())
}

fn wake((world, record): &(World, String)) -> f64 {
    let before = world.reports(record).len();
    let (stored, ()) = on_write(world, record, || ());
    std::thread::sleep(Duration::from_millis(100));
    (text(&world.await_reports(record, before + 1)[before]["text"]).parse::<f64>().unwrap()
        - stored)
        / 1e6
}

#[test]
#[ignore = "benchmark"]
fn waking() {
    let (one, hundred, bare) = (clocks(1), clocks(100), World::new());
    let ticket = bare.ticket("Bare");
    let mut bare_wake = || {
        let sandbox = [
            "--unshare-all",
            "--ro-bind",
            "/",
            "/",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "date",
            "+%s%N",
        ];
        let (stored, started) =
            on_write(&bare, &ticket, || run(Command::new("bwrap").args(sandbox), b"").exits(0).out);
        (started.trim().parse::<f64>().unwrap() - stored) / 1e6
    };
    let [ours, crowded, theirs] =
        interleave(31, [&mut || wake(&one), &mut || wake(&hundred), &mut bare_wake]);
    record(WAKE, &ours, "a bare inotify wake that starts `bwrap`", &theirs, "ms", Some(5.0));
    record(
        WAKE,
        &ours,
        "a 30 s poller's mean wait (arithmetic)",
        &Samples::of(vec![15_000.0]),
        "ms",
        Some(0.01),
    );
    record("one wake with 100 idle sessions", &crowded, "with one", &ours, "ms", Some(1.5));

    let units = hundred.0.ok(&["units"])["units"].take();
    let pids: Vec<_> =
        units.as_array().unwrap().iter().map(|unit| unit["pid"].as_i64().unwrap()).collect();
    let field = |pid: &i64, file: &str, name: &str| -> f64 {
        let lines = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        lines
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
            .unwrap()
    };
    let memory =
        Samples::of(pids.iter().map(|pid| field(pid, "smaps_rollup", "Pss:") / 1e3).collect());
    record(
        "an idle session's PSS, one of 100",
        &memory,
        "3 MB",
        &Samples::of(vec![3.0]),
        "MB",
        Some(1.0),
    );
    let switches =
        || pids.iter().map(|pid| field(pid, "status", "voluntary_ctxt_switches:")).sum::<f64>();
    std::thread::sleep(Duration::from_secs(6));
    let before = switches();
    std::thread::sleep(Duration::from_secs(10));
    record(
        "wake-ups of 100 idle sessions in 10 s",
        &Samples::of(vec![switches() - before]),
        "one each",
        &Samples::of(vec![100.0]),
        "",
        Some(0.0),
    );
}

/// Fossil runs its hook at most once a minute, so this is a second entry soon after a first.
#[test]
#[ignore = "benchmark"]
fn waking_by_the_stock_hook() {
    let (watched, hooked) = (clocks(1), clocks(1));
    let (world, ticket) = &hooked;
    world.ok(&["down"]);
    world.ok(&["hook"]);
    world.login("ann", "v");
    let server = world.serve_with_stock_fossil();
    world.checkout(&server.url, "ann");
    let mut by_hook = || {
        let before = world.reports(ticket).len();
        world.fossil_in("ann", &["ticket", "change", ticket, "icomment", "Again."]).exits(0);
        world.fossil_in("ann", &["sync"]).exits(0);
        let stored = nanoseconds();
        eventually("the hook", || world.reports(ticket).len() > before);
        (text(&world.reports(ticket)[before]["text"]).parse::<f64>().unwrap() - stored) / 1e6
    };
    let [ours, theirs] = interleave(1, [&mut || wake(&watched), &mut by_hook]);
    record(WAKE, &ours, "Fossil's hook alone, soon after another entry", &theirs, "ms", None);
}
