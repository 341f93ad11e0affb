//! A turn's sandbox, as its process finds it.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::{PROGRAM, World, processes_with, run, text};

#[test]
fn a_process_has_no_privilege_and_inherits_nothing() {
    let mut world = World::new();
    world.env.insert("PRIVATE", "mine".into());
    let record = world.ticket("Look around");
    let line = "grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status; ls /proc/self/fd | xargs; echo \"[$PRIVATE]\"; touch ~/made; touch /usr/x 2>&1 | wc -l";
    let leaky =
        "exec 7</etc/passwd; exec \"$0\" -R hub.fossil turn \"$1\" bot --program \"$2\" --json";
    let said = text(
        &run(world.program("sh").args(["-c", leaky, PROGRAM, &record, line]), b"").exits(0).json()
            ["text"],
    );
    let expected = "CapEff: 0000000000000000 CapBnd: 0000000000000000 NoNewPrivs: 1 0 1 2 3 [] 1";
    assert_eq!(said.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    assert_ne!(world.place(&record, "bot").join("home/made").metadata().unwrap().uid(), 0);
}

#[test]
fn a_package_managers_settings_under_usr_are_shown_empty() {
    let world = World::new();
    let script = r#"set -e; mount -t tmpfs none /usr/local/etc; cd /usr/local/etc
        echo _authToken=hidden > npmrc; echo shown > other.ini; cd "$OLDPWD"
        "$0" -R hub.fossil turn "$1" bot --json --program 'cat /usr/local/etc/* 2>&1'"#;
    let ran = world.with_own_mounts(script, &[PROGRAM, &world.ticket("Look around")]);
    assert_eq!(ran.exits(0).json()["text"], "shown");
}

#[test]
fn a_process_has_no_network_unless_the_run_gives_it_one() {
    let world = World::new();
    let (url, record) = (world.up(), world.ticket("Network"));
    let line = format!("curl -sS -o /dev/null {url}");
    assert_eq!(world.turn(&record, &line, &[])["outcome"], "failed");
    assert_eq!(
        world.turn(&record, &line, &["--set", "sandbox.network=host"])["outcome"],
        "answered"
    );
}

#[test]
fn time_limits_end_a_turn_and_all_that_it_started() {
    let world = World::new();
    let (record, marker) = (world.ticket("Slow"), format!("sleep 2000.{}", std::process::id()));
    // The edit is already in the tree, so it counts however little the limit lets the line do.
    world.turn(&record, "echo 42 > answer.txt; false", &[]);
    let talks =
        format!("echo 42 > answer.txt; setsid {marker} & while echo on; do sleep 0.1; done");
    let report = world.turn(&record, &talks, &["--set", "limits.seconds=3"]);
    assert_eq!(
        (&report["outcome"], &report["limit"], &report["files"]),
        (&json!("over-limit"), &json!("seconds"), &json!(["answer.txt"]))
    );
    assert_eq!(
        world.turn(&record, &marker, &["--set", "limits.idle_seconds=1"])["limit"],
        "idle_seconds"
    );
    assert_eq!((processes_with(&marker), world.checkins().len()), (vec![], 2));
}

#[test]
fn bound_tools_speak_for_their_own_unit_alone() {
    let world = World::new();
    let record = world.ticket("Find the answer");
    let line = format!(
        "ocx2 context | grep -q 'Find the answer' && ! ocx2 post {record} hi && ocx2 report - <<END\nSet by hand\nEND\necho ignored"
    );
    assert_eq!(
        world.turn(&record, &line, &[])["text"].as_str().unwrap().lines().next(),
        Some("Set by hand")
    );
    assert_eq!(world.entries(&record).len(), 2);
    world.run(&["report", "hello"]).fails(3, "outside a sandbox");
}
