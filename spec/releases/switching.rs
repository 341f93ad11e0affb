use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{PROGRAM, World, eventually, kill, processes_with, text};

fn build(world: &World, name: &str, bytes: impl AsRef<[u8]>) -> String {
    let path = world.write(name, bytes);
    fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path.display().to_string()
}

fn program_of(pid: &Value) -> PathBuf {
    fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default()
}

fn notes(world: &World) -> Vec<String> {
    world.sql("SELECT comment FROM event WHERE type = 'e' ORDER BY objid")
}

#[test]
fn a_turn_ends_on_its_own_build_and_everything_else_moves_over_and_back() {
    let world = World::new();
    let dispatcher = world.ok(&["up", "--port", "0"])["pid"].take();
    // The dispatcher must move by itself. A keeper that looks during the move would start another.
    for keeper in processes_with(&format!("keep -R {}", world.hub().display())) {
        kill(keeper.into());
    }
    let gate = world.write("gate/shut", "").with_file_name("").display().to_string();
    // The new build is the old one with a last line, by which a turn can tell them apart.
    let new = [fs::read(PROGRAM).unwrap(), b"\nthe new build".into()].concat();
    let which =
        "tail -c 13 \"$(command -v ocx2)\" | grep -aq 'the new build' && echo new || echo old";
    let [idle, busy] = ["Idle", "Busy"].map(|title| world.ticket(title));
    let idler = world.start(&idle, which, &[])["pid"].take();
    let slow =
        format!("touch begun; until [ -e {gate}open ]; do sleep 0.1; done; rm begun; {which}");
    let sees_gate = format!("sandbox.read_only=[\"{gate}\"]");
    let worker = world.start(&busy, &slow, &["--set", &sees_gate])["pid"].take();
    eventually("the turn", || world.place(&busy, "bot").join("tree/begun").exists());
    world.await_reports(&idle, 1);
    world.run(&["accept"]).fails(2, "no build is staged");
    world.run(&["rollback"]).fails(3, "no earlier release");

    let staged = world.ok(&["stage", &build(&world, "new build", new), "--checkin", "trunk"]);
    let id = text(&staged["id"]);
    assert!(staged["precepts"].as_array().unwrap().iter().all(|it| it["passed"] == true));
    assert!(world.fossil(&["wiki", "export", "-t", &text(&staged["note"])]).contains("pass kill"));
    assert_eq!(program_of(&idler), PathBuf::from(PROGRAM));

    let shelved = world.path("node/releases").join(&id).join("ocx2");
    fs::rename(&shelved, world.path("tested")).unwrap();
    fs::copy(PROGRAM, &shelved).unwrap();
    world.run(&["accept"]).fails(3, "not the file that was staged");
    fs::rename(world.path("tested"), &shelved).unwrap();

    let accepted = world.ok(&["accept"]);
    let during = world.post(&busy, "During the switch");
    eventually("the move", || [&idler, &dispatcher].iter().all(|pid| program_of(pid) == shelved));
    assert_eq!(program_of(&worker), PathBuf::from(PROGRAM));
    world.write("gate/open", "");
    let reports = world.await_reports(&busy, 2);
    assert_eq!((&reports[0]["text"], &reports[1]["text"]), (&json!("old"), &json!("new")));
    assert_eq!(reports[1]["answers"], json!([during]));
    let mut current = Value::Null;
    // A process is counted once it has taken its folder again, which is after its move.
    eventually("three processes on the new build", || {
        let listed = world.ok(&["releases"])["releases"].take();
        let found = listed.as_array().unwrap().iter().find(|it| it["state"] == "current");
        current = found.unwrap().clone();
        current["processes"] == 3
    });
    assert_eq!((&current["id"], &current["processes"]), (&json!(id), &json!(3)));
    assert_eq!(current["checkin"], json!(world.checkins().last()));

    world.run(&["accept", &text(&accepted["previous"])]).fails(3, "never staged");
    assert_eq!(world.ok(&["rollback"])["current"], accepted["previous"]);
    let after = world.post(&idle, "After going back");
    let report = &world.await_reports(&idle, 2)[1];
    assert_eq!((&report["text"], &report["answers"]), (&json!("old"), &json!([after])));
    let deeds = ["staged; 10 of 10", "accepted", "rolled back"];
    let notes = notes(&world);
    assert!(notes.len() == 3 && notes.iter().zip(deeds).all(|(it, deed)| it.contains(deed)));
}

#[test]
fn a_build_that_commits_unchecked_work_cannot_be_accepted() {
    let world = World::new();
    let careless = format!(
        "#!/bin/sh\ncase \" $* \" in *' turn '*) set -- \"$@\" --check true;; esac\nexec '{PROGRAM}' \"$@\"\n"
    );
    let staged = world.run(&["stage", &build(&world, "careless", careless)]).exits(1).json();
    let failed = staged["precepts"].as_array().unwrap().iter().filter(|it| it["passed"] == false);
    let failed: Vec<_> = failed.map(|it| text(&it["name"])).collect();
    assert_eq!(failed, ["checked-bytes", "sessions"], "{staged}");
    assert!(notes(&world)[0].contains("8 of 10"));
    world.run(&["accept"]).fails(3, "checked-bytes");
    world.run(&["accept", &text(&staged["id"])]).fails(3, "checked-bytes");
    assert!(!world.path("node/releases/current").exists());
}

#[test]
fn what_is_no_build_is_not_staged() {
    let world = World::new();
    world.run(&["stage", "missing"]).fails(2, "no such file");
    world.run(&["stage", "project"]).fails(2, "no such file");
    world.run(&["stage", "project/answer.txt"]).fails(2, "not a build of ocx2");
    world.run(&["stage", "/bin/true"]).fails(2, "not a build of ocx2");
    world.run(&["accept", "../x"]).fails(2, "names 0 releases");
    assert_eq!(world.ok(&["releases"])["releases"], json!([]));
}
