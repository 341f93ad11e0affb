use std::process::Command;

use serde_json::Value;

use super::guards::sandbox_runtime;
use crate::support::bench::{Samples, interleave, milliseconds, record};
use crate::support::{World, run};

/// A sandbox's first process is its caller's own program, so an example of that crate does the timing.
fn timer() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--example", "start_time", "--message-format", "json"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let said = run(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), b"").exits(0).out;
    let built = said.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    built.rev().find_map(|it| it["executable"].as_str().map(Into::into)).unwrap()
}

#[test]
#[ignore = "a benchmark"]
fn sandbox_start() {
    let world = World::empty();
    let rival = sandbox_runtime(&world, &world.path(""), "true");
    let mut timer = world.program(timer());
    timer.arg(rival.get_program()).args(rival.get_args());
    let sides: [Vec<f64>; 5] = serde_json::from_str(&run(&mut timer, b"").exits(0).out).unwrap();
    let [bare, plain, limited, served, runtime] = sides.map(Samples::of);
    record("sandbox start", &plain, "bare bwrap", &bare, "ms", Some(1.5));
    record("sandbox start with cgroups", &limited, "bare bwrap", &bare, "ms", None);
    record("sandbox start with a port for the proxy", &served, "bare bwrap", &bare, "ms", None);
    record("sandbox start", &plain, "sandbox-runtime", &runtime, "ms", Some(0.1));
}

#[test]
#[ignore = "a benchmark"]
fn verifying_a_long_history() {
    let with_turns = |turns: usize| {
        let lock: String = (0..500).map(|name| format!("package-{name} = 1.0.0\n")).collect();
        let world = World::with(&[("lock", &lock)], "true");
        let ticket = world.ticket("Many turns");
        for turn in 0..turns {
            let line = format!("sed -i '{}s/$/.{turn}/' lock", turn * 7 % 500 + 1);
            assert_eq!(world.turn(&ticket, &line, &[])["outcome"], "committed");
        }
        world
    };
    let (long, short) = (with_turns(500), with_turns(50));
    let verify = |world: &World| milliseconds(|| world.ok(&["verify"]));
    let [long, short] = interleave(7, [&mut || verify(&long), &mut || verify(&short)]);
    record("`verify`, 500 turns", &long, "50 turns", &short, "ms", Some(12.0));
}
