//! The node's folder is deleted under a running hub.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use super::short_faults::{await_landing, await_person, processes};
use crate::support::{World, eventually, run, text};

/// A hub that is up, with a reviewer that passes everything. Gives the reviewer's record.
fn reviewed_hub() -> (World, String) {
    let world = World::new();
    world.up();
    let review = world.ok(&["launch", "review", "Reviews", "--program", "echo pass: fine"]);
    world.ok(&["settings", "auto_land=true"]);
    (world, text(&review["record"]))
}

fn fix(world: &World) -> String {
    let launch = ["launch", "agent", "Fix", "--program", "echo 42 > answer.txt", "--wait"];
    text(&world.ok(&launch)["record"])
}

#[test]
fn init_says_what_was_lost_and_the_command_that_it_names_brings_the_units_back() {
    for deleted in ["node", "node/hubs"] {
        let (world, review) = reviewed_hub();
        let (name, old) = (text(&world.ok(&["status"])["node"]), processes(&world, ""));
        assert!(world.ok(&["init"])["lost_node"].is_null());
        eventually("the deletion", || fs::remove_dir_all(world.path(deleted)).is_ok());
        let said = world.plain(&["init"]).exits(0).out;
        assert!(said.contains(&format!("`ocx2 init --replace-node {name}`")), "{said}");
        assert!(!said.contains("Nothing had to change"), "{said}");
        eventually("the old processes' end", || {
            processes(&world, "").iter().all(|it| !old.contains(it))
        });

        assert!(world.run(&["up", "--port", "0"]).exits(0).err.contains("--replace-node"));
        let record = fix(&world);
        await_person(&world, &review, if deleted == "node" { &name } else { "not in the care" });
        world.run(&["init", "--replace-node", "nobody-knows"]).fails(2, "no node");
        assert!(world.ok(&["init", "--replace-node", &name])["lost_node"].is_null());
        await_landing(&world, &record);
        world.ok(&["verify"]);
        assert!(world.plain(&["init"]).out.contains("Nothing had to change"));
    }
}

#[test]
fn down_ends_the_processes_of_a_deleted_folder_and_none_of_another_node() {
    let world = World::new();
    let (own, others) = (world.ticket("Own"), world.ticket("Another node's"));
    let as_other = |arguments: &[&str]| {
        run(world.command(arguments).env("OCX2_HOME", world.path("other")), b"").exits(0).json()
    };
    let kept = as_other(&["start", &others, "far", "--program", "true"])["pid"].take();
    as_other(&["wait", &others]);
    world.start(&own, "touch ~/began; sleep 600", &[]);
    let began = world.place(&own, "bot").join("home/began");
    eventually("the agent", || began.exists());
    fs::rename(world.path("node"), world.path("trash")).unwrap();
    let ended = world.ok(&["down"]);
    let left = processes(&world, "serve");
    as_other(&["down"]);
    assert_eq!(ended["sessions"], 1);
    assert_eq!(left, [kept.as_i64().unwrap() as i32]);
}

#[test]
fn the_processes_of_up_end_by_themselves_once_their_folder_is_deleted() {
    let (world, _) = reviewed_hub();
    fs::rename(world.path("node"), world.path("trash")).unwrap();
    eventually("the end of every process", || processes(&world, "").is_empty());
}

/// Between its fork and the start of bubblewrap, a sandbox has its session's command line.
#[test]
fn up_ends_a_session_with_no_folder_but_no_sandbox_that_is_just_starting() {
    let world = World::new();
    let script = "import os, sys\nos.chdir('/')\nis_fork = os.fork() == 0\nos.setsid()\n\
        os.write(1, b'.')\nsys.stdin.read()\nprint('lives' if is_fork else 'stray')";
    world.write("serve", script);
    let mut session = world.program("/usr/bin/python3");
    session.args(["serve", "-R"]).arg(world.hub()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut session = session.spawn().unwrap();
    session.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
    world.up();
    assert_eq!(session.wait_with_output().unwrap().stdout, b"lives\n");
}
