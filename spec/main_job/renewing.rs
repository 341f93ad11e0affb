//! Corrected settings reach the units that are already at work.

use serde_json::{Value, json};

use super::FIX;
use crate::support::{CHECK, World, text};

fn logins(units: &Value) -> Vec<String> {
    let mut logins: Vec<_> =
        units.as_array().into_iter().flatten().map(|unit| text(&unit["login"])).collect();
    logins.sort();
    logins
}

fn launch(world: &World, template: &str, login: &str, more: &[&str]) -> String {
    let record = world.ticket(login);
    let start = ["launch", template, "Go", "--record", &record, "--login", login, "--wait"];
    world.run(&[&start, more, &["--set", "limits.attempts=0"]].concat());
    record
}

#[test]
fn settings_names_outdated_units_and_renew_keeps_their_work_and_their_own_choices() {
    let world = World::with(&[("answer.txt", "41\n")], "false");
    // Only the first turn edits the file, so a later commit shows that the tree was kept.
    let once = format!("[ -e ~/done ] || {FIX}; touch ~/done");
    let red = launch(&world, "agent", "red", &["--program", &once, "--set", "limits.seconds=77"]);
    launch(&world, "agent", "own", &["--program", FIX, "--check", "false"]);
    let template = world.write("mine.json", r#"{"x-extends": "agent", "limits": {"turns": 3}}"#);
    let filed = launch(&world, "mine.json", "filed", &["--program", FIX]);
    std::fs::remove_file(template).unwrap();
    world.ok(&["stop", &filed, "filed"]);
    let watch = world.ticket("Watch");
    world.ok(&["ci", &watch, "ci", "--branch", "none"]);
    world.ok(&["launch", "review", "--record", &watch, "--program", "echo pass"]);
    assert_eq!(world.ok(&["settings", "auto_accept=true"]).get("outdated"), None);

    let said = world.ok(&["settings", &format!("check={CHECK}")]);
    assert_eq!(logins(&said["outdated"]), ["ci", "filed", "red"]);
    assert_eq!(said["outdated"][0]["fields"], json!(["closing.check"]));
    assert!(text(&said["next"]).contains("`ocx2 renew`"));
    let all = ["ci", "filed", "own", "red", "reviewer"];
    let limits = r#"run.limits={"seconds": 99, "processes": 500}"#;
    assert_eq!(logins(&world.ok(&["settings", limits])["outdated"]), all);

    assert_eq!(logins(&world.ok(&["renew"])["renewed"]), all);
    assert_eq!(world.ok(&["settings"]).get("outdated"), None);
    let run_on = |record: &str| world.messages(record, "run").pop().unwrap();
    assert_eq!(run_on(&red)["limits"]["seconds"], 77);
    assert_eq!(run_on(&filed)["limits"]["seconds"], 99);
    assert_eq!(run_on(&filed)["limits"]["turns"], 3);
    assert_eq!(world.unit(&red)["pending"], json!([]), "renewing starts no turn");
    assert!(world.unit(&filed).to_string().contains("stopped"));

    world.post(&red, "Try again");
    assert_eq!(world.await_reports(&red, 2)[1]["outcome"], "committed");
}

#[test]
fn renew_retries_on_request_and_takes_a_run_written_by_hand_only_by_name() {
    let world = World::with(&[("answer.txt", "41\n")], "false");
    let (red, by_hand) = (launch(&world, "agent", "red", &["--program", FIX]), world.ticket("Own"));
    let run = world.ok(&[
        "start",
        &by_hand,
        "red",
        "--program",
        FIX,
        "--dry-run",
        "--set",
        "limits.attempts=0",
    ]);
    world.up();
    world.post(&by_hand, &format!("```json\n{run}\n```"));
    world.await_reports(&by_hand, 1);

    let advice = text(&world.ok(&["settings", &format!("check={CHECK}")])["next"]);
    assert!(advice.contains(&by_hand[..10]), "{advice}");
    assert_eq!(world.ok(&["renew", "--retry"])["renewed"].as_array().unwrap().len(), 1);
    world.ok(&["renew", &by_hand, "--retry"]);
    for record in [red, by_hand] {
        assert_eq!(world.await_reports(&record, 2)[1]["outcome"], "committed");
    }
}
