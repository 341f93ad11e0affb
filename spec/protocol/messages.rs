//! The reference, the messages that every release must read alike, and broken ones.

use std::fs;
use std::path::{Path, PathBuf};

use ocx2_protocol::message::{Message, Parts};
use serde_json::{Value, json};

use super::{assert_has, comment, create, run_of};
use crate::support::{PROGRAM, World, eventually, run};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Each entry of `v1/`, with what it must be read as. Files are added there, and never changed.
fn v1() -> Vec<(String, String, Value)> {
    let folder = in_project("spec/protocol/v1");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let readings: serde_json::Map<_, _> = serde_json::from_str(&read("readings.json")).unwrap();
    assert_eq!(readings.len() + 1, fs::read_dir(&folder).unwrap().count());
    readings.into_iter().map(|(name, reading)| (name.clone(), read(&name), reading)).collect()
}

fn reading(entry: &str) -> Value {
    match Parts::of(entry).message() {
        None => json!("plain"),
        Some(Message::Other) => json!("ignored"),
        Some(Message::Run(run)) => json!({"run": run}),
        Some(Message::Report(report)) => json!({"report": report}),
        Some(Message::Signal(signal)) => json!({"signal": signal}),
        Some(Message::BadRun { why, .. }) => json!({"refused": why.split('`').nth(1)}),
        Some(Message::Broken(why)) => json!({"broken": why.rsplit(" at ").next()}),
    }
}

/// A later release may add fields, so only those that are named are compared.
fn agrees(read: &Value, wanted: &Value) -> bool {
    match (read, wanted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, it)| agrees(&read[name], it))
        }
        (Value::Array(read), Value::Array(wanted)) => {
            read.len() == wanted.len() && read.iter().zip(wanted).all(|(read, it)| agrees(read, it))
        }
        _ => read == wanted,
    }
}

#[test]
fn every_v1_message_reads_as_it_always_has_however_it_is_saved() {
    for (name, entry, wanted) in v1() {
        let saved =
            format!("\u{feff}{entry}\n  \n").replace("```json", "```JSON").replace('\n', "\r\n");
        for entry in [entry, saved] {
            assert!(agrees(&reading(&entry), &wanted), "{name} is read as {}", reading(&entry));
        }
    }
}

#[test]
fn the_schema_agrees_with_the_parser() {
    let world = World::new();
    world.write("schema.json", world.ok(&["help", "protocol"]).to_string());
    let validate = |messages: &[Value]| {
        let mut validator = world.program("/usr/bin/jsonschema");
        for (number, message) in messages.iter().enumerate() {
            validator.arg("-i").arg(world.write(&format!("{number}.json"), message.to_string()));
        }
        run(validator.arg("schema.json"), b"")
    };
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for (_, entry, wanted) in v1() {
        let message = Parts::of(&entry).value().cloned();
        match wanted.as_object().and_then(|it| it.keys().next()).map(String::as_str) {
            Some("run" | "report" | "signal") => good.extend(message),
            Some("refused") => bad.extend(message),
            _ => {}
        }
    }
    for name in ["agent", "research", "shell", "notify"] {
        good.push(world.ok(&["launch", name, "Work", "--program", "true", "--dry-run"]));
    }
    let record = world.ticket("Work");
    world.turn(&record, "echo 42 > answer.txt", &[]);
    good.extend(world.reports(&record));
    validate(&good).exits(0);
    assert!(!bad.is_empty());
    bad.into_iter().for_each(|message| drop(validate(&[message]).exits(1)));
}

#[test]
fn every_other_kind_keeps_its_json_and_is_in_the_schema_and_the_page() {
    use ocx2_protocol::message::to_json;
    use ocx2_protocol::{handoff, memory, node, upstream};
    let (key, name) = (|| "k".to_owned(), || "n".to_owned());
    let event = memory::Event { v: 1, kind: "next".into(), text: "t".into(), seconds: None };
    let release = node::ReleaseNote { node: name(), release: Default::default() };
    let written = [
        (to_json(&upstream::IssueMark::default()), r#"{"ocx":"issue","v":1,"number":0}"#),
        (to_json(&upstream::Offered::default()), r#"{"ocx":"upstream","v":1,"checkin":"","#),
        (
            to_json(&memory::Note::new(memory::Scope::Working)),
            r#"{"ocx":"memory","v":1,"scope":"working"}"#,
        ),
        (to_json(&event), r#"{"ocx":"event","v":1,"kind":"next","text":"t"}"#),
        (to_json(&handoff::Handoff::default()), r#"{"ocx":"handoff","v":1,"record":"","from":"","#),
        (to_json(&node::SignedTag { name: name() }), r#"{"ocx":"tag","v":1,"name":"n"}"#),
        (
            to_json(&node::NodePage { profile: Default::default() }),
            r#"{"ocx":"node","v":1,"name":"","#,
        ),
        (to_json(&release), r#"{"ocx":"release","v":1,"node":"n","release":{"v":0,"#),
        (to_json(&node::Statement::Root), r#"{"ocx":"root","v":1}"#),
        (
            to_json(&node::Statement::Successor { key: key() }),
            r#"{"ocx":"successor","v":1,"key":"k"}"#,
        ),
        (
            to_json(&node::Statement::Vouch { key: key(), node: name() }),
            r#"{"ocx":"vouch","v":1,"key":"k","node":"n"}"#,
        ),
        (
            to_json(&node::Statement::Revoke { key: key(), keeps: Vec::new() }),
            r#"{"ocx":"revoke","v":1,"key":"k","keeps":[]}"#,
        ),
    ];
    let (world, page) = (World::empty(), ocx2_protocol::reference::page(&[]));
    world.write("schema.json", ocx2_protocol::reference::schema().to_string());
    let mut validator = world.program("/usr/bin/jsonschema");
    for (message, start) in written {
        let kind = message["ocx"].as_str().unwrap();
        assert!(message.to_string().starts_with(start), "{message}");
        assert!(page.contains(&format!("\n### `{kind}`\n")), "{kind} has no section");
        validator.arg("-i").arg(world.write(&format!("{kind}.json"), message.to_string()));
    }
    run(validator.arg("schema.json"), b"").exits(0);
}

#[test]
fn the_reference_page_is_the_one_that_the_tables_give() {
    let printed = run(World::empty().program(PROGRAM).args(["help", "protocol"]), b"").exits(0).out;
    let kept = fs::read_to_string(in_project("docs/protocol.md")).unwrap();
    assert!(printed == kept, "run `cargo run -- help protocol > docs/protocol.md`");
    assert!(
        kept.contains("| `manual` | boolean | Inputs wait until a person starts the process. |")
    );
}

#[test]
fn a_broken_block_gets_one_reply_and_an_untidy_message_runs() {
    let world = World::new();
    let (record, _) = create(&world, &run_of("cat", json!({"process": {"waits": true}})));
    world.up();
    let broken = "Try\n\n```json\n{\"ocx\": \"run\",\n \"login\" \"bot\"}\n```";
    world.run(&["post", &record, broken]).fails(2, "line 5, column 10");
    comment(&world, &record, "boss", broken);
    eventually("the reply", || !world.messages(&record, "unheard").is_empty());
    world.ok(&["down"]);
    world.up();

    let untidy =
        format!("\u{feff}Hello\n\n```JSON\n{:#}\n```\n\n\n", run_of("echo ran", json!({})));
    comment(&world, &record, "boss", &untidy.replace('\n', "\r\n"));
    assert_eq!(world.await_reports(&record, 1)[0]["text"], "ran");
    let replies = world.messages(&record, "unheard");
    assert_eq!(replies.len(), 1);
    assert_has(&replies[0]["text"], "line 5, column 10");
}

#[test]
fn a_run_that_cannot_be_taken_is_refused_by_its_fields_name() {
    let world = World::new();
    let (first, _) = create(&world, &run_of("true", json!({"process": {"manual": true}})));
    let (second, _) = create(&world, &run_of("true", json!({"after": first})));
    world.up();
    world.run(&["start", &first, "bot", "--program", "true", "--after", &second]).fails(3, "cycle");
    world
        .run(&["start", &first, "bot", "--program", "true", "--after", "ffff"])
        .fails(2, "`after`");
    let cases = [
        (json!({"after": second}), "`after`"),
        (json!({"sandbox": {"seccomp": "strict"}}), "sandbox.seccomp"),
        (json!({"sandbox": {"devices": ["/dev/zero"]}}), "sandbox.devices"),
        (json!({"limits": {"seconds": -1}}), "limits.seconds"),
        (json!({"subscriptions": [{"schedule": "soon"}]}), "subscriptions.schedule"),
        (json!({"v": 2}), "`v`"),
    ];
    for (place, (layers, field)) in cases.into_iter().enumerate() {
        comment(&world, &first, "boss", &run_of("true", layers).to_string());
        let report = &world.await_reports(&first, place + 1)[place];
        assert_eq!(report["outcome"], "refused");
        assert_has(&report["text"], field);
    }
    let large = run_of("true", json!({"x-pad": "x".repeat(1 << 20)})).to_string();
    run(&mut world.command(&["post", &first, "-"]), large.as_bytes()).fails(2, "1 MiB");
}

#[test]
fn a_post_gives_back_what_was_said_since_the_entry_that_its_sender_last_read() {
    let world = World::new();
    let record = world.ticket("Talk");
    let read = world.post(&record, "One");
    world.login("ann", "v");
    comment(&world, &record, "ann", "Two");
    let posted = world.ok(&["post", &record, "Three", "--after", &read]);
    let [unread] = &posted["since"].as_array().unwrap()[..] else { panic!("{posted}") };
    assert_eq!((&unread["sender"], &unread["text"]), (&json!("ann"), &json!("Two")));
    let own = posted["entry"].as_str().unwrap();
    assert_eq!(world.ok(&["post", &record, "Four", "--after", own])["since"], json!([]));
    world.run(&["post", &world.ticket("Other"), "Five", "--after", own]).fails(2, "is not on");
}
