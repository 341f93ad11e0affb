use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::nodes::hosts::Served;
use crate::support::{PROGRAM, Ran, World, run, text};

/// Each check with this status, as its code and its fix.
fn with_status(ran: &Ran, status: &str) -> Vec<(String, String)> {
    let checks = ran.json()["checks"].take();
    let checks = checks.as_array().unwrap().iter().filter(|it| it["status"] == status);
    checks.map(|it| (text(&it["code"]), it["fix"].as_str().unwrap_or_default().into())).collect()
}

#[track_caller]
fn assert_fails(ran: Ran, expected: &[(&str, &str)]) {
    let ran = ran.exits(4);
    let failed = with_status(&ran, "fail");
    let is_as_expected =
        failed.iter().zip(expected).all(|(it, (code, fix))| it.0 == *code && it.1.contains(fix));
    assert!(failed.len() == expected.len() && is_as_expected, "{failed:#?}\n{}", ran.out);
}

fn shell(world: &World, line: &str) -> String {
    run(world.program("sh").args(["-c", line]), b"").exits(0).out
}

/// Leaves the agents' programs off PATH, since each takes a second to say its version.
fn plain(mut world: World) -> World {
    world.env.insert("PATH", "/usr/bin:/bin".into());
    world
}

#[test]
fn a_sound_hub_passes_under_stable_codes_and_nothing_changes() {
    let world = plain(World::empty());
    run(world.program(PROGRAM).arg("doctor"), b"").exits(0);
    assert!(!world.path("node").exists());

    let world = world.init(&[("answer.txt", "41\n")], "true");
    assert!(with_status(&world.run(&["doctor"]), "warn").iter().all(|it| it.0 != "vouched"));
    world.turn(&world.ticket("Work"), "true", &[]);
    world.ok(&["hook"]);
    world.up();
    world.ok(&["down"]);
    let state = || {
        let files =
            shell(&world, "find node home -type f ! -path 'node/index/*' | sort | xargs cksum");
        let rows = "SELECT uuid FROM blob UNION ALL SELECT login || pw || cap FROM user
            UNION ALL SELECT name || hex(value) FROM config WHERE name LIKE 'ocx2%' OR name = 'hooks'";
        (files, world.sql(rows))
    };
    let (before, ran) = (state(), world.run(&["doctor"]).exits(0));
    assert_eq!(before, state());
    let checks = ran.json()["checks"].take();
    let mut codes: Vec<_> = checks.as_array().unwrap().iter().map(|it| text(&it["code"])).collect();
    codes.dedup();
    assert_eq!(
        codes.join(" "),
        "fossil bwrap user-namespaces sandbox landlock seccomp limit-cpu limit-memory \
         limit-processes limit-output cgroups node node-key vault privacy disk release hub disk \
         hook extension waking vouched login runner"
    );
    let lacks_runner = |it: &Value| it["code"] == "runner" && it["fix"].is_string();
    assert!(checks.as_array().unwrap().iter().any(lacks_runner), "{checks}");
}

#[test]
fn each_fault_is_found_with_a_fix_that_works() {
    let world = plain(World::new());
    world.turn(&world.ticket("Work"), "true", &[]);
    world.ok(&["hook"]);
    run(&mut world.command(&["secret", "set", "KEY"]), b"a-long-enough-value").exits(0);
    world.up();
    shell(
        &world,
        "mv node/vault/master.key . && chmod 644 node/node.key && rm node/hubs/*/ocx2-hook node/hubs/*/ext/ocx2",
    );
    world.fossil(&["user", "capabilities", "bot", "r"]);
    assert_fails(
        world.run(&["doctor"]),
        &[
            ("vault", "restore it from a backup"),
            ("privacy", "chmod 600"),
            ("hook", "ocx2 hook"),
            ("extension", "doctor --fix"),
            ("login", "fossil user capabilities bot i"),
        ],
    );
    shell(&world, "mv master.key node/vault");
    world.ok(&["hook"]);
    world.fossil(&["user", "capabilities", "bot", "i"]);
    world.ok(&["doctor", "--fix"]);
    shell(&world, "chmod 644 node/hubs/*/root.key");
    assert_fails(world.run(&["doctor"]), &[("privacy", "root.key")]);
    world.ok(&["doctor", "--fix"]);

    assert_fails(world.run(&["doctor", "-R", "project/answer.txt"]), &[("hub", "ocx2 init")]);
    let policy = fs::read(world.path("node/policy.json")).unwrap();
    world.write("node/policy.json", "{\"hosts\": 1}");
    assert_fails(world.run(&["doctor"]), &[("node", "correct it")]);
    world.write("node/policy.json", policy);
}

#[test]
fn a_host_that_lacks_something_is_told_what_to_do() {
    let mut world = plain(World::empty());
    // As in a container, or under AppArmor: no further user namespace can be made.
    let mut confined = world.program("bwrap");
    confined.args(["--unshare-user", "--uid", "1000", "--disable-userns", "--dev-bind", "/", "/"]);
    let ran = run(confined.args([PROGRAM, "doctor", "--json"]), b"");
    let fix = with_status(&ran, "fail")[0].1.clone();
    assert!(fix.contains("seccomp=unconfined") && fix.contains("apparmor_parser -r"), "{ran:?}");
    assert_fails(ran, &[("user-namespaces", "userns,")]);

    let mut cramped = world.program("bwrap");
    cramped.args(["--unshare-user", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs"]);
    cramped.arg(world.path("home")).args(["--setenv", "TMPDIR"]).arg(world.path("home"));
    let ran = run(cramped.args([PROGRAM, "doctor", "--json"]), b"");
    assert!(with_status(&ran, "fail").iter().any(|it| it.0 == "disk"), "{ran:?}");

    let old =
        world.write("bin/fossil", "#!/bin/sh\necho This is fossil version 2.9 [0fd79a3e09]\n");
    fs::set_permissions(old, PermissionsExt::from_mode(0o755)).unwrap();
    world.env.insert("PATH", world.path("bin").into());
    let ran = run(world.program(PROGRAM).args(["doctor", "--json"]), b"");
    assert_fails(ran, &[("fossil", "2.21"), ("bwrap", "bubblewrap")]);
}

#[test]
fn a_joined_node_learns_that_its_secret_or_its_hub_is_gone() {
    let mut served = Served::new();
    let mut host = served.host("far");
    host.world.env.insert("PATH", "/usr/bin:/bin".into());
    host.ok(&["doctor"]);
    served.hub.fossil(&["user", "password", "bot", "another"]);
    assert_fails(host.run(&["doctor"]), &[("login", "ocx2 node join")]);
    host.join(&["--user", "boss"]).exits(0);
    host.ok(&["doctor"]);
    served.cut();
    assert_eq!(with_status(&host.run(&["doctor"]), "fail")[0].0, "hub");
}

#[test]
fn after_an_undo_nothing_starts_and_every_hint_is_init() {
    let world = plain(World::new());
    world.ok(&["init", "--undo"]);
    for command in ["up", "hook"] {
        world.run(&[command]).fails(3, "run `ocx2 init`");
    }
    let checks = world.run(&["doctor"]).exits(4).json()["checks"].take();
    let login = checks.as_array().unwrap().iter().find(|it| it["code"] == "login").unwrap();
    assert_eq!([&login["subject"], &login["fix"]], ["ocx2", "run `ocx2 init`"]);
    world.ok(&["init"]);
    world.up();
    world.ok(&["doctor"]);
}
