//! `verify --rerun`.

use super::steps::{Gates, Steps};
use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, eventually, run, text};

/// Lands one file for each name, and gives the records.
fn landed(world: &World, names: &[&str], more: &[&str]) -> Vec<String> {
    world.ok(&["settings", "passes=0"]);
    let land = |name: &&str| {
        let work = world.work(name, &format!("echo {name} > newest"), more);
        world.ok(&["land", &work.checkin]);
        work.record
    };
    names.iter().map(land).collect()
}

#[test]
fn a_check_that_is_flaky_or_no_longer_runs_is_counted_apart_from_one_that_is_red() {
    let world = World::empty();
    let (gates, folder) = (Gates::of(&world), world.path("gates").display().to_string());
    let check = format!("f={folder}/$(cat newest); [ ! -e $f ] || . $f");
    let world = world.init(&[("newest", "none\n")], &check);
    let records = landed(&world, &["same", "red", "gone", "flaky"], &["--set", &gates.shown()]);
    world.write("gates/red", "echo the world has changed; false");
    world.write("gates/gone", "no-such-tool");
    // It is red while the file says so, and the test takes that back once the first run has read it.
    let waiting = format!("while [ -e {folder}/wait ]");
    world.write("gates/flaky", format!("sh -c '{waiting}; do sleep 0.05; done'; false"));
    gates.open("wait");
    let ran = std::thread::scope(|scope| {
        let rerun = scope.spawn(|| world.run(&["verify", "--rerun"]));
        eventually("the flaky check", || !crate::support::processes_with(&waiting).is_empty());
        ["flaky", "wait"]
            .iter()
            .for_each(|it| std::fs::remove_file(format!("{folder}/{it}")).unwrap());
        rerun.join().unwrap().exits(1).json()
    });
    let reruns = ran["reruns"].as_array().unwrap();
    let findings = Vec::from_iter(reruns.iter().map(|it| text(&it["finding"])));
    assert_eq!(findings, ["reproduced", "not-reproduced", "cannot-run", "flaky"], "{ran}");
    assert!(text(&reruns[1]["output"]).contains("the world has changed"));
    let said = world.plain(&["verify", "--rerun", &records[2]]).exits(0);
    assert!(
        said.out.contains("0 reproduced, 0 not reproduced, 0 flaky, 1 cannot be run"),
        "{said:?}"
    );
    assert!(said.out.contains("no-such-tool") && said.err.contains("1 of 1"), "{said:?}");
}

#[test]
fn a_clone_on_another_node_reruns_with_both_sides_tools_and_goes_on_after_a_kill() {
    let world = World::with(&[("newest", "none\n")], "python3 -c pass");
    landed(&world, &["a", "b", "c"], &[]);
    let other = World::empty();
    other.fossil_in("", &["clone", world.hub().to_str().unwrap(), "hub.fossil"]).exits(0);
    other.write("node/policy.json", r#"{"parallel_turns": 1}"#);
    // The first rerun is held at the end of its second check, until it is killed.
    other.arm("writing-build.json@2", "touch held; while kill -0 $PPID; do sleep 0.05; done");
    let mut first = other.program(crate::support::PROGRAM);
    first.args(["-R", "hub.fossil", "verify", "--rerun"]).stderr(std::process::Stdio::piped());
    let mut first = first.spawn().unwrap();
    let mut line = String::new();
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(first.stderr.as_mut().unwrap()),
        &mut line,
    )
    .unwrap();
    eventually("the second check's end", || other.path("held").exists());
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(line.starts_with("1 of 3"), "{line}");

    let said = other.plain(&["verify", "--rerun"]).exits(0);
    assert!(said.err.contains("Going on after") && !said.err.contains("1 of 3"), "{said:?}");
    assert!(said.out.contains("3 reproduced, 0 not"), "{said:?}");
    assert_eq!(said.out.matches("python: Python 3").count(), 2, "{said:?}");
}

mod bench {
    use super::*;

    #[test]
    #[ignore = "a benchmark"]
    fn a_rerun() {
        const CHECK: &str = "sleep 1";
        let world = World::with(&[("newest", "none\n")], CHECK);
        landed(&world, &["a", "b", "c", "d"], &[]);
        let mut alone = || {
            milliseconds(|| {
                (0..4).for_each(|_| drop(run(world.program("sh").args(["-c", CHECK]), b"")))
            })
        };
        let rerun = |turns: &str| {
            world.ok(&["node", "--set", &format!("parallel_turns={turns}")]);
            milliseconds(|| world.ok(&["verify", "--rerun"]))
        };
        let [one, four, theirs] =
            interleave(3, [&mut || rerun("1"), &mut || rerun("4"), &mut alone]);
        let against = "those checks, one after another";
        record("`verify --rerun` of 4 one-second checks", &one, against, &theirs, "ms", Some(1.2));
        record("the same with `parallel_turns` at 4", &four, against, &theirs, "ms", Some(0.3));
    }
}
