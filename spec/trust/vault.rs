use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::servers::Server;
use super::{KEY, answer, assert_nowhere, save, set};
use crate::support::{World, run, text};

const USES_TOKEN: [&str; 2] = ["--set", "process.env.TOKEN=$$secret.TOKEN$$"];

/// The SHA-256 of the value that a run is given for the secret `TOKEN`.
fn digest_in_a_turn(world: &World) -> String {
    answer(&world.turn(&world.ticket("Use"), "printf %s \"$TOKEN\" | sha256sum", &USES_TOKEN))
}

fn digest_of(world: &World, value: &str) -> String {
    run(&mut world.program("sha256sum"), value.as_bytes()).out.trim().into()
}

#[test]
fn a_secret_is_saved_listed_by_a_hint_used_logged_and_removed() {
    let world = World::new();
    save(&world, "TOKEN", &format!("\u{feff}{KEY}\r\n"));
    let listed = world.ok(&["secret", "list"]);
    assert_eq!(
        (&listed["secrets"][0]["name"], &listed["secrets"][0]["hint"]),
        (&json!("TOKEN"), &json!("…vKc2"))
    );
    world.ok(&["secret", "rotate"]);
    world.ok(&["secret", "check"]);
    assert_eq!(digest_in_a_turn(&world), digest_of(&world, KEY));
    assert_nowhere(&world, &[KEY]);

    world.ok(&["secret", "remove", "TOKEN"]);
    assert_eq!(world.ok(&["secret", "list"])["secrets"], json!([]));
    let log = fs::read_to_string(world.path("node/vault/uses.jsonl")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|it| text(&it["action"]))),
        ["set", "rotate", "get", "remove"]
    );
    let fields: Vec<_> = lines[2].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["v", "time", "action", "name", "record", "login", "purpose"]);
    assert_eq!(lines[2]["login"], "bot");
}

#[test]
fn a_prompt_does_not_show_what_is_typed() {
    let world = World::new();
    for (typed, code) in [(format!("{KEY}\n"), 0), ("half\x03".into(), 2)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut command = world.command(&["secret", "set", "TOKEN"]);
        command.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
        let mut asking = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        drop(command);
        let (mut screen, mut shown) = (fs::File::from(terminal.master), vec![0]);
        screen.read_exact(&mut shown).unwrap();
        screen.write_all(typed.as_bytes()).unwrap();
        assert_eq!(asking.wait().unwrap().code(), Some(code));
        screen.read_to_end(&mut shown).ok();
        assert_eq!(String::from_utf8_lossy(&shown).trim(), "The value of TOKEN (not shown):");
    }
    assert_eq!(digest_in_a_turn(&world), digest_of(&world, KEY));
}

#[test]
fn a_key_is_tried_against_its_service_before_it_is_saved() {
    let world = World::empty();
    let service = Server::start(|request| {
        (if request.contains(&format!("x-key: {KEY}")) { 200 } else { 401 }, Vec::new())
    });
    let url = service.url();
    let tried = |action, value: &str| {
        let words = ["secret", action, "TOKEN", "--url", &url, "--header", "X-Key"];
        run(&mut world.command(&words), value.as_bytes())
    };
    tried("set", KEY).exits(0);
    tried("set", "a-mistyped-key").fails(1, "rejected");
    assert!(text(&tried("check", "").exits(0).json()["done"]).contains("accepted"));
    world.run(&["secret", "set", "TOKEN", "--check"]).fails(2, "--url");

    world.ok(&["node", "--set", "privacy=strict"]);
    let known = ["secret", "set", "ANTHROPIC_API_KEY", "--check"];
    run(&mut world.command(&known), KEY.as_bytes()).fails(3, "strict privacy");
}

#[test]
fn a_rotation_killed_at_any_step_loses_nothing() {
    let world = World::new();
    save(&world, "TOKEN", KEY);
    save(&world, "OTHER", "another-decoy-value-0123");
    let (before, seen) = (world.ok(&["secret", "list"]), world.write("node/faults/seen", ""));
    world.ok(&["secret", "rotate"]);
    let steps: Vec<String> = fs::read_to_string(&seen).unwrap().lines().map(Into::into).collect();
    assert!(steps.len() >= 3, "{steps:?}");
    for (place, step) in steps.iter().enumerate() {
        // A point may come more than once, so the trap sets itself again until its turn has come.
        let times = steps[..=place].iter().filter(|it| *it == step).count();
        let trap = format!(
            "cd \"$OCX2_HOME/faults\"; [ $(grep -cx {step} seen) = {times} ] && kill -9 $PPID || cp taken {step}"
        );
        fs::write(&seen, "").unwrap();
        world.write(&format!("node/faults/{step}"), trap);
        world.run(&["secret", "rotate"]).exits(-1);
        assert_eq!(world.ok(&["secret", "list"]), before, "after {step}");
    }
    world.ok(&["secret", "rotate"]);
    assert_eq!(digest_in_a_turn(&world), digest_of(&world, KEY));
}

#[test]
fn a_lost_key_or_a_damaged_vault_stops_everything_and_overwrites_nothing() {
    let world = World::new();
    let record = world.ticket("Stuck");
    save(&world, "TOKEN", KEY);
    world.turn(&record, "true", &[]);
    let (key, secrets) =
        (world.path("node/vault/master.key"), world.path("node/vault/secrets.json"));
    let stuck = |cause: &str| {
        let (before, entries) =
            ([&key, &secrets].map(|it| fs::read(it).ok()), world.entries(&record));
        let turn = ["turn", &record, "bot", "--program", "echo ran", USES_TOKEN[0], USES_TOKEN[1]];
        let secret = |action| vec!["secret", action];
        for words in [
            secret("list"),
            secret("check"),
            secret("rotate"),
            turn.into(),
            vec!["post", &record, "hi"],
        ] {
            world.run(&words).fails(4, cause);
        }
        run(&mut world.command(&["secret", "set", "NEW"]), KEY.as_bytes()).fails(4, cause);
        assert_eq!([&key, &secrets].map(|it| fs::read(it).ok()), before);
        assert_eq!(world.entries(&record), entries);
    };
    fs::rename(&key, world.path("backup")).unwrap();
    stuck("master key");
    world.ok(&["stop", &record, "bot"]);
    fs::rename(world.path("backup"), &key).unwrap();

    let whole = fs::read_to_string(&secrets).unwrap();
    fs::write(&secrets, &whole[..whole.len() / 2]).unwrap();
    stuck("damaged");
    fs::write(&secrets, whole.replace("TOKEN", "MOVED")).unwrap();
    stuck("MOVED is damaged");
    fs::write(&secrets, whole).unwrap();
    assert_eq!(digest_in_a_turn(&world), digest_of(&world, KEY));
}

#[test]
fn bad_names_and_values_are_refused_before_anything_runs() {
    let world = World::new();
    let record = world.ticket("Unknown");
    let turn =
        |more: &[&str]| world.run(&[&["turn", &record, "bot", "--program", "true"], more].concat());
    turn(&USES_TOKEN).fails(2, "ocx2 secret set TOKEN");
    turn(&set(&[r#"sandbox.services.api={"upstream": "http://127.0.0.1:1", "secret": "NONE"}"#]))
        .fails(2, "NONE");
    save(&world, "hub.example", KEY);
    turn(&set(&["process.env.X=$$secret.hub.example$$"]))
        .fails(3, "not allowed by the node's policy");
    assert_eq!(world.entries(&record), [""; 0]);

    world.run(&["secret", "remove", "TOKEN"]).fails(2, "no secret named TOKEN");
    world.run(&["secret", "set", "TOKEN"]).fails(2, "1 to 65536 bytes");
    world.run(&["secret", "show", "TOKEN"]).fails(2, "`list`");
    for words in
        [["secret", "set", &format!("TOKEN={KEY}")].as_slice(), &["secret", "set", "TOKEN", KEY]]
    {
        let said = world.run(words).exits(2).out;
        assert!(!said.contains(KEY) && said.contains("standard input"), "{said}");
    }
}

#[test]
fn the_master_key_may_lie_on_another_disk_and_no_run_is_shown_it() {
    let world = World::new();
    save(&world, "TOKEN", KEY);
    let (usual, apart) = (world.path("node/vault/master.key"), world.write("stick/key", ""));
    fs::rename(&usual, &apart).and_then(|()| symlink(&apart, &usual)).unwrap();
    let before = fs::read(&apart).unwrap();
    world.ok(&["secret", "rotate"]);
    assert!(usual.is_symlink() && fs::read(&apart).unwrap() != before);
    let shown = format!("sandbox.read_only=[{:?}]", world.path("stick"));
    world
        .run(&["turn", &world.ticket("Peek"), "bot", "--program", "true", "--set", &shown])
        .fails(3, "keys");
    fs::remove_file(apart).unwrap();
    world.run(&["secret", "check"]).fails(4, "stick/key is missing");
}
