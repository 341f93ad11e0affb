//! Nothing outlives a sandbox or its caller.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::wait::{WaitPidFlag, waitpid};
use ocx2_sandbox::{Ending, Io};

use crate::support::{Bench, eventually, finish, our_descendants};

crate::cases![
    a_child_that_daemonises_ends_with_the_command,
    end_and_drop_kill_everything,
    a_sandbox_outlives_the_thread_that_started_it,
    many_threads_start_sandboxes_at_once,
    a_caller_killed_at_any_moment_leaves_nothing,
];

const DAEMON: &str = "(setsid sh -c 'trap \"\" TERM HUP; touch ready; exec sleep 100' &)
    until [ -e ready ]; do sleep 0.01; done";

/// Orphans become our children, so whatever survives is among our descendants.
fn adopt_orphans() {
    set_child_subreaper(true).unwrap();
}

fn a_child_that_daemonises_ends_with_the_command() {
    adopt_orphans();
    Bench::new().output(DAEMON);
    assert!(our_descendants().is_empty());
}

fn end_and_drop_kill_everything() {
    adopt_orphans();
    let running = || {
        let bench = Bench::new();
        let process = bench.start(&format!("{DAEMON}; sleep 100"), Io::Pipes);
        eventually("the daemon runs", || bench.path("work/ready").exists());
        assert!(our_descendants().len() >= 4);
        process
    };
    drop(running());
    assert!(our_descendants().is_empty());

    let process = running();
    let control = process.control();
    let waiter = std::thread::spawn(|| finish(process).ending);
    control.end();
    assert_eq!(waiter.join().unwrap(), Ending::Ended);
    assert!(our_descendants().is_empty());
    control.end();
}

fn a_sandbox_outlives_the_thread_that_started_it() {
    let bench = Bench::new();
    let process = std::thread::scope(|scope| {
        scope.spawn(|| bench.start("cat; sleep 0.2", Io::Pipes)).join().unwrap()
    });
    assert_eq!(finish(process).ending, Ending::Exited(0));
}

fn many_threads_start_sandboxes_at_once() {
    let bench = &Bench::new();
    std::thread::scope(|scope| {
        for index in 0..8 {
            scope.spawn(move || {
                assert_eq!(bench.output(&format!("cat; printf {index}")), index.to_string())
            });
        }
    });
}

fn a_caller_killed_at_any_moment_leaves_nothing() {
    adopt_orphans();
    let moments = (0..40).map(|step| Some(Duration::from_micros(500 * step)));
    for moment in moments.chain([None]) {
        let mut caller = Command::new("/proc/self/exe")
            .args(["--act", "caller"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(caller.stdout.take().unwrap()).lines();
        assert_eq!(said.next().unwrap().unwrap(), "starting");
        match moment {
            Some(delay) => std::thread::sleep(delay),
            None => assert_eq!(said.next().unwrap().unwrap(), "running"),
        }
        caller.kill().unwrap();
        caller.wait().unwrap();
        eventually("every orphan ends", || {
            waitpid(None, Some(WaitPidFlag::WNOHANG)) == Err(Errno::ECHILD)
        });
    }
    // This also clears away the last caller's cgroup.
    let mut bench = Bench::new();
    bench.sandbox.limits.processes = Some(20);
    bench.output("true");
}
