//! A workload, and a checker of it that reads only the hub and the process table.

use std::time::{Duration, Instant};

use ocx2_fossil::{Artifact, Checkin, Files, Repository};
use serde_json::json;

use crate::support::{World, processes_with, text};

/// Makes a file for each `add WORD` that it is asked. The tree fails its check while it works, and
/// afterwards too if it is asked to `tear`.
pub const AGENT: &str = r#"echo torn > state; asked=$(sed -n '/^# Answer these/,$p')
echo "$asked" | sed -n 's/^add //p' | xargs -r touch; sleep 0.02
echo "$asked" | grep -qx tear || echo whole > state"#;

pub fn world() -> World {
    World::with(&[("state", "whole\n"), ("notes", "old\n")], "grep -qx whole state")
}

/// The check-ins on a record's branch, oldest first, even once it is closed.
pub fn branch(world: &World, record: &str) -> Vec<String> {
    world.sql(&format!(
        "SELECT uuid FROM tagxref JOIN tag USING(tagid) JOIN blob USING(rid)
         WHERE tagname = 'branch' AND value = 'bot/{record:.10}' ORDER BY rid"
    ))
}

/// What is wrong with a hub that is down and whose records have been answered.
pub fn faults(world: &World) -> Vec<String> {
    // This is less than the minute for which a stray backoffice of Fossil's would stay.
    faults_within(world, Duration::from_secs(30))
}

/// A process counts as left if it has not ended within `patience`.
fn faults_within(world: &World, patience: Duration) -> Vec<String> {
    let (hub, mut faults) = (Repository::open(&world.hub()).unwrap(), Vec::new());
    for record in world.sql("SELECT tkt_uuid FROM ticket") {
        let reports = world.reports(&record);
        let on_record = format!(
            "FROM ticketchng JOIN ticket USING(tkt_id) JOIN blob ON rid = tkt_rid WHERE tkt_uuid = '{record}'"
        );
        let (mut files, mut by_hand) = (Files::new(), Vec::new());
        let checkins = branch(world, &record);
        for (at, hash) in checkins.iter().enumerate() {
            let checkin = hub.checkin(hash).unwrap();
            if at > 0 && checkin.parents[0] != checkins[at - 1] {
                faults.push(format!("forked: {hash}"));
            }
            let before = std::mem::replace(&mut files, hub.files(hash).unwrap());
            for path in before.keys().chain(files.keys()).filter(|_| checkin.user == "boss") {
                if before.get(path) != files.get(path) {
                    by_hand.push((path.clone(), files.get(path).cloned()));
                }
            }
        }
        for (path, _) in by_hand.iter().filter(|(path, file)| files.get(path) != file.as_ref()) {
            faults.push(format!("a person's change undone: {path}"));
        }
        for row in world.sql(&format!(
            "SELECT uuid || substr(icomment, 4) {on_record} AND icomment LIKE 'add %'"
        )) {
            let (input, word) = row.split_once(' ').unwrap();
            let answers: Vec<_> = reports
                .iter()
                .filter(|it| it["answers"].as_array().unwrap().contains(&json!(input)))
                .collect();
            match answers[..] {
                [only]
                    if files.contains_key(word)
                        || by_hand.contains(&(word.into(), None))
                        || text(&only["text"]).contains("third turn in a row") => {}
                [only] => faults.push(format!("lost edit: {word}: {only}")),
                _ => faults.push(format!("answered {} times: {word}", answers.len())),
            }
        }
    }
    let passed = "icomment LIKE '%\"checkin\": \"' || uuid || '\"%\"passed\":true%'";
    let made = "SELECT uuid FROM event JOIN blob ON rid = objid WHERE type = 'ci' AND user = 'bot'";
    let reported =
        world.sql(&format!("{made} AND EXISTS(SELECT 1 FROM ticketchng WHERE {passed})"));
    for checkin in world.sql(made) {
        if hub.content(&hub.files(&checkin).unwrap()["state"].hash).unwrap() != b"whole\n" {
            faults.push(format!("fails its check: {checkin}"));
        }
        if !reported.contains(&checkin) {
            faults.push(format!("unchecked: {checkin}"));
        }
    }
    let (marker, since) = (world.path("").to_string_lossy().into_owned(), Instant::now());
    // The kernel takes a moment to end what a killed process had started.
    while !processes_with(&marker).is_empty() && since.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(20));
    }
    let line = |pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    faults.extend(
        processes_with(&marker).into_iter().map(|pid| format!("process left: {}", line(pid))),
    );
    let verified = world.run(&["verify"]);
    faults.extend((verified.code != 0).then(|| format!("bad receipt: {}", verified.out)));
    let said = world.fossil_in("", &["test-integrity", "--parse", "-R", "hub.fossil"]).out;
    faults.extend(
        (!said.contains(" 0 errors") || said.contains("skip phantom"))
            .then(|| format!("damaged: {said}")),
    );
    faults
}

/// Brings the hub up, lets it finish, takes it down and checks it.
#[track_caller]
pub fn recover_and_check(world: &World, after: &str) {
    world.up();
    for record in world.sql("SELECT tkt_uuid FROM ticket") {
        let waited = world.run(&["wait", &record, "--timeout", "170"]);
        assert!(waited.code <= 1, "after {after}: {waited:?}");
    }
    world.ok(&["down"]);
    assert_eq!(faults(world), [""; 0], "after {after}");
}

/// A check-in that no gate made. It is one artifact, so its files must be ones that the hub has.
fn commit(world: &World, login: &str, parent: &str, change: impl FnOnce(&mut Files)) -> String {
    let mut checkin = Checkin {
        parents: vec![parent.into()],
        tags: Vec::new(),
        date: jiff::Timestamp::now(),
        user: login.into(),
        ..Repository::open(&world.hub()).unwrap().checkin(parent).unwrap()
    };
    change(&mut checkin.files);
    let checkin = Artifact::Checkin(checkin);
    world.push_as(login, &checkin);
    ocx2_fossil::hash(&checkin.to_bytes().unwrap())
}

/// A person edits `notes`, and reverts the agent's `one` if it is there.
pub fn commit_by_hand(world: &World, parent: &str) -> String {
    commit(world, "boss", parent, |files| {
        files.insert("notes".into(), files["state"].clone());
        files.remove("one");
    })
}

#[test]
fn the_checker_catches_a_planted_fault_of_each_kind() {
    type Plant = fn(&World, &str, &serde_json::Value) -> Option<std::process::Child>;
    let plants: [(&str, Plant); 11] = [
        ("answered 0 times", |world, record, _| {
            world.comment_as("boss", record, "add two");
            None
        }),
        ("answered 2 times", |world, record, _| {
            world.comment_as("bot", record, &world.entries(record).pop()?);
            None
        }),
        ("lost edit", |world, _, report| {
            commit(world, "bot", &text(&report["checkin"]), |files| drop(files.remove("one")));
            None
        }),
        ("a person's change undone: one", |world, _, report| {
            let revert = commit_by_hand(world, &text(&report["checkin"]));
            let hub = Repository::open(&world.hub()).unwrap();
            commit(world, "bot", &revert, |it| *it = hub.files(&text(&report["checkin"])).unwrap());
            None
        }),
        ("a person's change undone: notes", |world, _, report| {
            let edit = commit_by_hand(world, &text(&report["checkin"]));
            commit(world, "bot", &edit, |files| drop(files.remove("notes")));
            None
        }),
        ("forked", |world, _, report| {
            commit_by_hand(world, &text(&report["checkin"]));
            commit(world, "boss", &text(&report["checkin"]), |_| ());
            None
        }),
        // Bad bytes under a passing report, then good bytes under none.
        ("fails its check", |world, record, _| {
            world.turn(record, "echo torn > state", &["--check", "true"]);
            None
        }),
        ("unchecked", |world, _, report| {
            commit(world, "bot", &text(&report["checkin"]), |_| ());
            None
        }),
        ("process left", |world, _, _| {
            world.program("tail").arg("-f").arg(world.write("left", "")).spawn().ok()
        }),
        ("bad receipt", |world, record, _| {
            world.comment_as(
                "bot",
                record,
                &world.entries(record).pop()?.replace("Committed", "Approved"),
            );
            None
        }),
        ("damaged", |world, _, _| {
            let run = "(SELECT min(tkt_rid) FROM ticketchng)";
            world.sql(&format!("UPDATE blob SET size = size + 1 WHERE rid = {run}"));
            None
        }),
    ];
    for (kind, plant) in plants {
        let world = world();
        let record = world.ticket("Planted");
        world.turn(&record, AGENT, &[]);
        world.post(&record, "add one");
        let report = world.turn(&record, AGENT, &[]);
        assert_eq!(faults(&world), [""; 0]);
        let child = plant(&world, &record, &report);
        let found = match child {
            Some(_) => faults_within(&world, Duration::from_secs(5)),
            None => faults(&world),
        };
        child.into_iter().for_each(|mut child| drop(child.kill().and_then(|()| child.wait())));
        assert!(found.iter().any(|fault| fault.starts_with(kind)), "{kind} is not in {found:?}");
        if ["fails its check", "unchecked"].contains(&kind) {
            assert_eq!(found.len(), 1, "{found:?}");
        }
    }
}
