//! Commands and decisions that a fault or a person cuts short.

use std::fs;

use serde_json::json;

use super::short_faults::{await_landing, await_person, processes};
use crate::support::{World, eventually, run, text};

fn tickets(world: &World) -> Vec<String> {
    world.sql("SELECT tkt_uuid FROM ticket")
}

#[test]
fn a_launch_that_fails_after_opening_its_ticket_says_so_and_one_that_fails_before_does_not() {
    let world = World::new();
    let launch = ["launch", "agent", "Task", "--program", "true"];
    world.arm("sent-boss", "for hub in node/hubs/*; do : > $hub/units; done");
    let error = world.run(&launch).exits(4).json()["error"].take();
    let [ticket] = &tickets(&world)[..] else { panic!("not one ticket") };
    let (message, hint) = (text(&error["message"]), text(&error["hint"]));
    assert!(message.contains(&format!("opened ticket {}", &ticket[..10])), "{message}");
    assert!(message.contains("made the login `agent`"), "{message}");
    assert!(hint.contains("do not repeat") && !hint.contains("try again"), "{hint}");

    world.arm("sending-boss", "mv hub.fossil away.fossil");
    let said = world.run(&launch).exits(4).out;
    fs::rename(world.path("away.fossil"), world.hub()).unwrap();
    assert!(!said.contains("By then"), "{said}");
    assert_eq!(tickets(&world).len(), 1);
}

#[test]
fn a_run_that_its_signature_takes_past_the_limit_writes_nothing() {
    let world = World::new();
    let create = |padding: usize, more: &[&str]| {
        let template = json!({"x-padding": "x".repeat(padding), "process": {"command": ["true"]}});
        world.write("big.json", template.to_string());
        world.run(&[&["create", "--from", "./big.json", "--login", "big"], more].concat())
    };
    let unsigned = ocx2_protocol::message::entry("", &create(0, &["--dry-run"]).exits(0).json());
    let padding = (1 << 20) - unsigned.len() - 50;
    create(padding, &["--dry-run"]).exits(0);
    create(padding, &[]).fails(2, "1 MiB");
    create(padding, &["--thread"]).fails(2, "1 MiB");
    let written = "SELECT type FROM event WHERE type IN ('t', 'f') UNION SELECT login FROM user WHERE login = 'big'";
    assert_eq!(world.sql(written), [""; 0]);
    create(padding - 1000, &["--thread"]).exits(0);
}

#[test]
fn a_person_may_cut_a_turn_off_any_number_of_times() {
    let world = World::new();
    let record = world.ticket("Stop and go");
    world.start(&record, "[ -e ~/go ] || { touch ~/began; sleep 600; }", &[]);
    let home = world.place(&record, "bot").join("home");
    let (stop, restart) = (["stop", &*record, "bot"], ["restart", &*record, "bot"]);
    let ways: [&[&[&str]]; 3] = [&[&stop, &restart], &[&restart], &[&["down"], &restart]];
    for commands in ways.iter().flat_map(|way| [way; 3]) {
        eventually("the agent", || fs::remove_file(home.join("began")).is_ok());
        commands.iter().for_each(|command| drop(world.ok(command)));
    }
    // They left all of the allowance for faults.
    eventually("the agent", || fs::remove_file(home.join("began")).is_ok());
    crate::support::kill(world.unit(&record)["pid"].as_i64().unwrap());
    eventually("its end", || world.unit(&record)["pid"].is_null());
    fs::write(home.join("go"), "").unwrap();
    world.ok(&restart);
    assert_eq!(world.ok(&["wait", &record])["outcome"], "answered");
    let reports = world.reports(&record);
    assert!(reports[..10].iter().all(|report| report["outcome"] == "interrupted"));
    assert_eq!(reports.iter().filter(|report| report["on_purpose"] == true).count(), 9);
}

fn proposing_a_helper() -> (World, String) {
    let world = World::new();
    let record = world.ticket("Ask");
    world.turn(&record, "ocx2 propose --launch agent --text Help", &[]);
    (world, record)
}

#[test]
fn an_approval_that_is_killed_launches_one_helper() {
    for point in ["sending-boss", "sent-boss"] {
        let (world, record) = proposing_a_helper();
        let approve = ["approve", &record, "--program", "true"];
        world.write("node/faults/seen", "");
        world.write(&format!("node/faults/{point}"), "kill -9 $PPID");
        world.run(&approve).exits(-1);
        world.run(&approve);
        let counts = ["run", "decision"].map(|kind| world.messages(&record, kind).len());
        assert_eq!(counts, [2, 1], "killed at {point}");
    }
}

/// Makes a script `bin/fossil`. Another process writes it, since a child that another test is just
/// starting can hold this process's files open, and a file that is open for writing cannot be run.
pub fn install_as_fossil(world: &World, script: &str) {
    world.write("stand-in", script);
    run(world.program("install").args(["-D", "-m", "755", "stand-in", "bin/fossil"]), b"").exits(0);
}

/// Has the node's `fossil` fail to take the next push, as it does on a busy hub.
fn refuse_next_push(world: &mut World) {
    let path = world.env["PATH"].clone();
    let script = format!(
        "#!/bin/sh\nPATH={path:?}\n[ \"$1\" = http ] && rm {:?} 2>/dev/null && exit 1\nexec fossil \"$@\"\n",
        world.write("busy", "")
    );
    install_as_fossil(world, &script);
    world.env.insert("PATH", format!("{}:{}", world.path("bin").display(), path.display()).into());
}

#[test]
fn a_busy_hub_only_delays_what_the_policy_accepts() {
    let mut world = World::new();
    let record = world.ticket("Ask");
    world.turn(&record, "ocx2 propose --ticket Next", &[]);
    world.ok(&["settings", "auto_accept=true"]);
    refuse_next_push(&mut world);
    world.ok(&["up", "--no-server"]);
    eventually("the decision", || !world.messages(&record, "decision").is_empty());
    assert_eq!(world.messages(&record, "decision")[0]["accepted"], true);
    assert!(!world.path("busy").exists());
}

#[test]
fn a_busy_hub_only_delays_a_landing_and_the_queue_says_what_keeps_the_lander_away() {
    let mut world = World::new();
    let record = world.ticket("Land");
    world.turn(&record, "echo 42 > answer.txt", &[]);
    world.ok(&["settings", "auto_land=true", "passes=0"]);
    await_person(&world, &record, "`ocx2 up`");
    let log = world.place("", "").ancestors().nth(2).unwrap().join("lander/log");
    fs::create_dir_all(&log).unwrap();
    refuse_next_push(&mut world);
    world.ok(&["up", "--no-server"]);
    await_person(&world, &record, "lander/log");
    fs::remove_dir(log).unwrap();
    await_landing(&world, &record);
    assert!(!world.path("busy").exists());
    eventually("the lander's end", || processes(&world, "lander").is_empty());
}
