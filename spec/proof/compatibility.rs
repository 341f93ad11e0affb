//! What each release wrote and answered, which every later one must match.
//!
//! `released/` has a folder for each: a hub with its node folder, commands with their JSON, and
//! the names in the table of tools. Never edit one; `write_this_release` adds the next.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{World, run, text};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/spec/proof/released");
/// Fields that depend on where and when a command runs.
const PASSING: [&str; 6] = ["request", "hint", "message", "repository", "url", "why"];

fn releases() -> Vec<PathBuf> {
    let folders: Vec<_> = fs::read_dir(RELEASED).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Fields may be added; all that was there must still be.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, at: &str) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields.iter().filter(|(name, _)| !PASSING.contains(&name.as_str()))
            {
                assert!(new.get(name).is_some(), "{at}.{name} is gone");
                assert_kept(value, &new[name], &format!("{at}.{name}"));
            }
        }
        (Value::Array(items), Value::Array(now)) if items.len() == now.len() => {
            items.iter().zip(now).for_each(|(old, new)| assert_kept(old, new, at));
        }
        _ => assert_eq!(old, new, "at {at}"),
    }
}

/// Each tool's words, surfaces, arguments and top-level fields.
fn names() -> Value {
    let set =
        |names: Vec<String>| names.into_iter().map(|name| (name, json!(true))).collect::<Value>();
    let fields = |schema: Value| {
        let forms = schema["anyOf"].as_array().into_iter().flatten().chain([&schema]);
        forms
            .filter_map(|form| form["properties"].as_object())
            .flat_map(|it| it.keys().cloned())
            .collect::<Vec<_>>()
    };
    let rows = ocx2::table::TABLE
        .rows()
        .filter(|row| row.spec.group != ocx2::tools::common::row::HelpGroup::Plumbing);
    rows.map(|row| {
        let words =
            row.spec.words.iter().enumerate().map(|(place, word)| format!("word {place} {word}"));
        let surfaces =
            row.spec.surfaces.iter().map(|surface| format!("on {}", text(&json!(surface))));
        let takes = fields((row.input)()).into_iter().map(|name| format!("takes {name}"));
        let gives = fields((row.output)()).into_iter().map(|name| format!("gives {name}"));
        (row.spec.name, set(words.chain(surfaces).chain(takes).chain(gives).collect()))
    })
    .collect()
}

#[test]
fn every_released_tool_keeps_its_names() {
    for release in releases() {
        assert_kept(&read(release.join("tools.json")), &names(), "tools");
    }
}

#[test]
fn every_released_hub_and_node_answers_as_it_did_and_carries_on() {
    for release in releases() {
        let world = World::empty();
        run(
            world
                .program("tar")
                .args(["--no-same-owner", "-xzf"])
                .arg(release.join("stored.tar.gz")),
            b"",
        )
        .exits(0);
        for step in read(release.join("commands.json")).as_array().unwrap() {
            let words: Vec<_> =
                step["command"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
            let answer = world.run(&words).exits(step["exit"].as_i64().unwrap() as i32).json();
            assert_kept(&step["json"], &answer, &words.join(" "));
        }
        let record = world.sql("SELECT tkt_uuid FROM ticket WHERE title = 'Unfinished'").remove(0);
        let line = "test $(printf %s '$$secret.KEPT$$' | wc -c) = 16 && grep -q 43 answer.txt && echo 42 > answer.txt";
        let report = world.turn(&record, line, &[]);
        assert_eq!(report["outcome"], "committed", "{report}");
        world.ok(&["verify"]);
    }
}

#[test]
#[ignore = "run once for a release"]
fn write_this_release() {
    let (world, folder) = (World::empty(), Path::new(RELEASED).join(env!("CARGO_PKG_VERSION")));
    world.write("node/policy.json", r#"{"name": "fixture"}"#);
    let world =
        world.init(&[("answer.txt", "41\n"), ("other.txt", "\n")], "grep -qx '4[12]' answer.txt");
    run(&mut world.command(&["secret", "set", "KEPT"]), b"not-a-real-value").exits(0);
    let (landed, unfinished) = (world.ticket("Landed"), world.ticket("Unfinished"));
    let checkin = text(&world.turn(&landed, "echo x > other.txt; echo Done", &[])["checkin"]);
    world.turn(&unfinished, "echo 43 > answer.txt", &[]);
    world.post(&unfinished, "Try again.");
    world.ok(&["audit", &checkin, "pass", "Good"]);
    world.ok(&["land", &checkin]);
    world.ok(&["memory", "add", "Answers are numbers."]);
    let commands: [&[&str]; 11] = [
        &["standing", &landed],
        &["standing", &unfinished],
        &["units"],
        &["list", "records"],
        &["settings"],
        &["verify"],
        &["secret", "list"],
        &["memory", "list"],
        &["wait", &unfinished],
        &["standing", "ffffffff"],
        &["land", &checkin],
    ];
    let steps = commands.map(|command| {
        let ran = world.run(command);
        json!({"command": command, "exit": ran.code, "json": ran.json()})
    });
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("commands.json"), format!("{:#}\n", json!(steps))).unwrap();
    let tools = names()
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, it)| format!("{name:?}: {it}"))
        .collect::<Vec<_>>();
    fs::write(folder.join("tools.json"), format!("{{\n{}\n}}\n", tools.join(",\n"))).unwrap();
    // Indexes and logs are hints, and are the only files that name the folder they were made in.
    let pack = [
        "--exclude=index",
        "--exclude=log",
        "--exclude=process.json",
        "--exclude=ext",
        "--exclude=repository.json",
        "--exclude=*.sock",
        "--numeric-owner",
        "-czf",
    ];
    run(
        world
            .program("tar")
            .args(pack)
            .arg(folder.join("stored.tar.gz"))
            .args(["hub.fossil", "node"]),
        b"",
    )
    .exits(0);
}
