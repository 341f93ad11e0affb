use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{CHECK, World, eventually, free_address, processes_with, run, text};

const COUNT: &str = "echo 42 > answer.txt; echo x >> count";

/// Ends every process of a world at once, as a power cut would.
fn cut_power(world: &World) {
    eventually("darkness", || {
        let pids = processes_with(&world.path("").to_string_lossy());
        for pid in &pids {
            let _ = kill(Pid::from_raw(*pid), SIGKILL);
        }
        pids.is_empty()
    });
}

#[test]
fn the_systemd_unit_brings_sessions_back_after_a_reboot() {
    let mut world = World::empty();
    world.env.insert("OCX2_HOME", world.path("my node, 100% $mine").into());
    let world = world.init(&[("answer.txt", "41\n")], CHECK);
    let up = world.ok(&["up", "--port", &free_address().port().to_string(), "--systemd"]);
    let unit = text(&up["unit"]);
    let name = unit.rsplit('/').next().unwrap();
    let enabled = world.path("home/.config/systemd/user/default.target.wants").join(name);
    assert_eq!(fs::read_link(&enabled).unwrap().to_str(), Some(&*unit));
    let mut analyze = world.program("systemd-analyze");
    analyze.env("XDG_RUNTIME_DIR", world.path("home")).env("SYSTEMD_LOG_LEVEL", "debug");
    let read = run(analyze.args(["--user", "--man=no", "verify", &unit]), b"").exits(0);
    let complaint = format!("{unit}:");
    assert!(!read.err.lines().any(|line| line.starts_with(&complaint)), "{}", read.err);
    // The command as systemd itself has read it, in a shell's quoting.
    let command = |key: &str| {
        let line = read.out.split_once(key).unwrap().1.split_once("Command Line: ").unwrap().1;
        let line = line.lines().next().unwrap().replace(r"\$\$", r"\$");
        let mut command = std::process::Command::new("/bin/sh");
        command.env_clear().args(["-c", &format!("exec {line}")]).stdout(Stdio::null());
        command.stderr(Stdio::null());
        command
    };

    let [idle, busy] = ["Idle", "Busy"].map(|title| world.ticket(title));
    world.start(&idle, COUNT, &[]);
    world.await_reports(&idle, 1);
    world.start(&busy, &format!("[ -e begun ] || {{ touch begun; sleep 600; }}; {COUNT}"), &[]);
    eventually("the turn", || world.place(&busy, "bot").join("tree/begun").exists());
    cut_power(&world);
    let entry = world.post(&idle, "While it was off");

    let mut service = command("ExecStart:").spawn().unwrap();
    assert_eq!(world.await_reports(&idle, 2)[1]["answers"], json!([entry]));
    let outcomes: Vec<_> =
        world.await_reports(&busy, 2).iter().map(|it| text(&it["outcome"])).collect();
    assert_eq!(outcomes, ["interrupted", "committed"]);
    assert_eq!(world.ok(&["status"])["url"], up["url"]);

    let dispatchers = || processes_with(&format!("dispatch -R {}", world.hub().display()));
    let first = dispatchers();
    crate::support::kill(first[0].into());
    eventually("another dispatcher", || dispatchers().iter().any(|pid| !first.contains(pid)));
    assert!(command("ExecStop:").status().unwrap().success());
    assert!(service.wait().unwrap().success());
    world.ok(&["down", "--systemd"]);
    assert!(enabled.symlink_metadata().is_err() && !fs::exists(unit).unwrap());
}

#[test]
fn a_busy_port_is_named_and_the_last_port_is_kept() {
    let world = World::new();
    let address = free_address();
    let (taken, port) = (TcpListener::bind(address).unwrap(), address.port().to_string());
    world.run(&["up", "--port", &port]).fails(4, &format!("port {port}"));
    assert_eq!(world.ok(&["status"])["up"], false);
    drop(taken);
    // A child that another test is just starting can hold the socket for a moment more.
    eventually("the port's release", || TcpStream::connect(address).is_err());
    let url = world.ok(&["up", "--port", &port])["url"].take();
    world.ok(&["down"]);
    assert_eq!(world.ok(&["up"])["url"], url);
}

#[test]
fn down_leaves_the_nodes_models_to_its_other_hubs() {
    let world = World::new();
    world.ok(&["-R", "other.fossil", "init"]);
    world.ok(&["-R", "other.fossil", "up", "--no-server"]);
    world.write("node/models/tiny.gguf", "");
    let address = world.write("node/models/.tiny.address", "");
    let keeper = fs::File::open(world.write("node/models/.tiny.keeper", "")).unwrap();
    keeper.lock().unwrap();
    world.ok(&["down"]);
    assert!(address.exists());
    std::thread::scope(|scope| {
        scope.spawn(|| world.ok(&["-R", "other.fossil", "down"]));
        eventually("the word to stop", || !address.exists());
        keeper.unlock().unwrap();
    });
}

/// Runs the block of the manual that follows a heading.
fn follow_the_manual(world: &World, heading: &str) {
    let manual = include_str!("../../docs/operating.md");
    let after = manual.split_once(heading).unwrap().1.split_once("```sh\n").unwrap().1;
    let lines = after.split_once("```").unwrap().0.replace("ocx2 up", "ocx2 up --port 0");
    let own = std::path::Path::new(crate::support::PROGRAM).parent().unwrap().display();
    let script = format!("set -e; PATH='{own}':$PATH\n{lines}");
    run(world.program("sh").args(["-c", &script]), b"").exits(0);
}

#[test]
fn a_backup_of_a_running_hub_is_restored_on_another_host_by_the_manual() {
    let (old, new) = (World::new(), World::empty());
    old.up();
    run(&mut old.command(&["secret", "set", "KEY"]), b"a-long-enough-value").exits(0);
    let record = old.ticket("Work");
    old.start(&record, COUNT, &[]);
    let first = old.await_reports(&record, 1).remove(0);
    old.ok(&["stop", &record, "bot"]);
    let waiting = old.post(&record, "Not answered before the backup");
    run(&mut old.command(&["backup", "hub.backup"]), b"short").fails(2, "12 characters");
    old.run(&["backup", "hub.fossil"]).fails(2, "is not a backup");
    old.write("passphrase.txt", "correct horse battery\n");
    follow_the_manual(&old, "### Back up");
    old.run(&["restore", "hub.backup"]).fails(3, "writes over nothing");
    old.ok(&["down"]);
    let sealed = fs::read(old.path("hub.backup")).unwrap();
    for plain in ["SQLite format", "master.key"] {
        assert!(!String::from_utf8_lossy(&sealed).contains(plain));
    }

    new.write("hub.backup", sealed);
    run(&mut new.command(&["restore", "hub.backup"]), b"a wrong one").fails(2, "is wrong");
    assert!(!new.hub().exists() && !new.path("node/node.key").exists());
    new.write("passphrase.txt", "\u{feff}correct horse battery\r\n");
    follow_the_manual(&new, "### Restore");
    new.ok(&["restart", &record, "bot"]);
    let second = new.await_reports(&record, 2).remove(1);
    assert_eq!((&second["answers"], &second["base"]), (&json!([waiting]), &first["checkin"]));
    assert_eq!(second["receipt"]["key"], first["receipt"]["key"]);
    assert_eq!(new.cat(&text(&second["checkin"]), "count"), "x\nx\n");
    new.ok(&["verify"]);
    assert!(new.ok(&["secret", "list"]).to_string().contains("KEY"));
}

#[test]
fn a_hub_leaves_the_nodes_list_when_init_is_undone() {
    let world = World::new();
    let is_listed = || {
        let mut status = world.program(crate::support::PROGRAM);
        run(status.current_dir(world.path("home")).arg("status"), b"").out.contains("hub.fossil")
    };
    assert!(is_listed());
    follow_the_manual(&world, "## Uninstall");
    world.run(&["status"]);
    assert!(!is_listed());
    world.ok(&["init"]);
    assert!(is_listed());
}

#[test]
fn a_hub_moves_to_a_path_with_spaces_and_keeps_its_workspaces() {
    let world = World::new();
    world.ok(&["hook"]);
    world.up();
    let record = world.ticket("Work");
    world.start(
        &record,
        "echo x >> count; [ $(wc -l < count) = 1 ] || echo 42 > answer.txt",
        &["--set", "limits.attempts=0"],
    );
    assert_eq!(world.await_reports(&record, 1)[0]["outcome"], "check-failed");

    world.await_backoffice();
    follow_the_manual(&world, "### Move");
    let moved =
        |arguments: &[&str]| world.run(&[arguments, &["-R", "new place/hub.fossil"]].concat());
    moved(&["post", &record, "Go on"]).exits(0);
    let waited = moved(&["wait", &record]);
    let examined = moved(&["doctor"]);
    moved(&["down"]).exits(0);
    assert_eq!(waited.exits(0).json()["outcome"], "committed");
    examined.exits(0);
}
