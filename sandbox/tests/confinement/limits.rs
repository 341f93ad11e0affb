//! Each limit, under a small load that would end by itself. Root meets cgroups here, and a plain user the fallbacks.

use std::time::Duration;

use ocx2_sandbox::{Ending, Io, Limits};

use crate::support::{Bench, finish};

crate::cases![
    work_within_every_limit_is_left_alone,
    seconds_end_a_busy_command,
    idle_seconds_end_a_silent_command,
    output_and_touches_are_signs_of_life,
    cpu_seconds_add_up_over_children,
    memory_bytes_add_up_over_children,
    memory_bytes_count_files_in_tmp,
    processes_are_counted,
    output_bytes_are_cut_at_the_limit,
    disk_bytes_bound_growth_only,
    disk_bytes_count_what_is_hidden,
];

const MEBIBYTE: u64 = 1 << 20;

#[track_caller]
fn passes(name: &'static str, limits: Limits, script: &str) {
    let ran = Bench::with(limits).run(script);
    assert!(matches!(ran.ending, Ending::OverLimit(it, _) if it == name), "{ran:?}");
}

fn work_within_every_limit_is_left_alone() {
    for (time, bytes, count) in [(100, 64 * MEBIBYTE, 8), (u64::MAX, u64::MAX, u64::MAX)] {
        let (time, bytes) = (Some(time), Some(bytes));
        let limits = Limits {
            seconds: time,
            idle_seconds: time,
            cpu_seconds: time,
            memory_bytes: bytes,
            processes: Some(count),
            output_bytes: bytes,
            disk_bytes: bytes,
        };
        let script = "ocx2 --act hold 16 0; head -c 1M /dev/zero > file; sleep 0.3 & sleep 0.3; wait; echo done";
        assert_eq!(Bench::with(limits).output(script), "done\n");
    }
}

fn seconds_end_a_busy_command() {
    let script = "trap '' TERM; for i in $(seq 600); do echo tick; sleep 0.1; done";
    passes("seconds", Limits { seconds: Some(1), ..Limits::default() }, script);
}

fn idle_seconds_end_a_silent_command() {
    passes(
        "idle_seconds",
        Limits { idle_seconds: Some(1), ..Limits::default() },
        "exec >&- 2>&-; sleep 60",
    );
}

fn output_and_touches_are_signs_of_life() {
    let bench = Bench::with(Limits { idle_seconds: Some(2), ..Limits::default() });
    std::thread::scope(|scope| {
        scope.spawn(|| bench.output("for i in $(seq 25); do echo tick >&2; sleep 0.1; done"));
        let silent = bench.start("sleep 2.5", Io::Pipes);
        let control = silent.control();
        let waiter = scope.spawn(|| finish(silent).ending);
        while !waiter.is_finished() {
            control.touch();
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(waiter.join().unwrap(), Ending::Exited(0));
    });
}

fn cpu_seconds_add_up_over_children() {
    let script = "for i in 1 2 3 4 5 6 7 8; do ocx2 --act spin 300; done";
    passes("cpu_seconds", Limits { cpu_seconds: Some(1), ..Limits::default() }, script);
}

fn memory_bytes_add_up_over_children() {
    let script = "for i in 1 2 3; do ocx2 --act hold 20 60 & done; wait";
    passes(
        "memory_bytes",
        Limits { memory_bytes: Some(40 * MEBIBYTE), ..Limits::default() },
        script,
    );
}

fn memory_bytes_count_files_in_tmp() {
    let limits = Limits { memory_bytes: Some(16 * MEBIBYTE), ..Limits::default() };
    passes("memory_bytes", limits, "head -c 32M /dev/zero > /tmp/file");
}

fn processes_are_counted() {
    let limits = Limits { processes: Some(5), ..Limits::default() };
    assert_eq!(
        Bench::with(limits).output("for i in 1 2 3 4; do sleep 0.3 & done; wait; echo done"),
        "done\n"
    );
    let ran =
        Bench::with(limits).run("i=0; while [ $i -lt 40 ]; do sleep 60 & echo; i=$((i + 1)); done");
    assert_eq!(ran.ending, Ending::OverLimit("processes", 5));
    assert!(ran.out.len() < 20, "the kernel itself stops the forks: {ran:?}");
}

fn output_bytes_are_cut_at_the_limit() {
    let bench = Bench::with(Limits { output_bytes: Some(1000), ..Limits::default() });
    assert_eq!(bench.output("head -c 1000 /dev/zero").len(), 1000);
    for script in
        ["head -c 500 /dev/zero; head -c 501 /dev/zero >&2", "head -c 10M /dev/zero; sleep 60"]
    {
        let ran = bench.run(script);
        assert_eq!(
            (ran.ending, ran.out.len() + ran.err.len()),
            (Ending::OverLimit("output_bytes", 1000), 1000)
        );
    }
}

fn disk_bytes_bound_growth_only() {
    let bench = Bench::with(Limits { disk_bytes: Some(2 * MEBIBYTE), ..Limits::default() });
    let ran = bench.run("head -c 3M /dev/urandom > kept; sleep 60");
    assert_eq!(ran.ending, Ending::OverLimit("disk_bytes", 2 * MEBIBYTE));
    assert!(bench.path("work/kept").exists());
    bench.output("head -c 1M /dev/urandom > more; ln more again; ln more thrice; ln -s /usr usr");
    assert_eq!(
        bench.run("head -c 3M /dev/urandom > last").ending,
        Ending::OverLimit("disk_bytes", 2 * MEBIBYTE)
    );
}

fn disk_bytes_count_what_is_hidden() {
    let limits = Limits { disk_bytes: Some(2 * MEBIBYTE), ..Limits::default() };
    passes("disk_bytes", limits, "exec 3> gone; rm gone; head -c 3M /dev/urandom >&3; sleep 60");
}
