//! What arrives between a look at the hub and the act that follows it.

use serde_json::json;

use super::GATED;
use crate::support::{PROGRAM, World, eventually, processes_with, text};

#[test]
fn a_run_that_is_started_during_a_foreground_turn_gets_its_session() {
    let world = World::new();
    let (first, second) = (world.ticket("By turn"), world.ticket("By run"));
    world.turn(&second, "true", &[]);
    let by_turn = ["turn", &first, "bot", "--program", GATED];
    let by_run = ["run", &second, "--", "sh", "-c", GATED];
    for (record, command, reports) in [(&first, &by_turn[..], 2), (&second, &by_run[..], 3)] {
        let home = world.place(record, "bot").join("home");
        std::thread::scope(|scope| {
            scope.spawn(|| world.ok(command));
            eventually("the turn", || home.join("began").exists());
            world.start(record, "echo Later", &[]);
            std::fs::write(home.join("go"), "").unwrap();
        });
        assert_eq!(world.await_reports(record, reports)[reports - 1]["text"], "Later");
    }
}

#[test]
fn start_names_a_session_that_has_taken_the_unit_but_not_yet_said_so() {
    let world = World::new();
    let record = world.ticket("Twice");
    let second_tries = "[ $(grep -c starting-session node/faults/seen) -ge 2 ]";
    let stall = format!("touch taken; until {second_tries}; do sleep 0.05; done; sleep 1");
    world.arm("writing-process.json", &stall);
    let pids = std::thread::scope(|scope| {
        let first = scope.spawn(|| world.start(&record, "true", &[]));
        eventually("the first session", || world.path("taken").exists());
        [world.start(&record, "true", &[]), first.join().unwrap()].map(|it| it["pid"].as_i64())
    });
    assert_eq!(pids, [Some(world.unit(&record)["pid"].as_i64().unwrap()); 2]);
}

/// A ticket with an entry from a developer.
fn greeted_by_ann() -> (World, String) {
    let world = World::new();
    world.login("ann", "v");
    let record = world.ticket("Work");
    world.comment_as("ann", &record, "Hello");
    (world, record)
}

#[test]
fn a_command_that_began_under_an_older_policy_does_not_fold_by_it() {
    let (world, record) = greeted_by_ann();
    let node = ocx2::node::Node::at(world.path("node")).unwrap();
    let long_lived = ocx2::hub::Hub::open(node, &world.hub()).unwrap();
    let index = crate::truth::refold::index_of(&long_lived);
    let ranked = "SELECT rank FROM sender WHERE login = 'ann'";
    let rank = || index.query_row(ranked, [], |row| row.get::<_, Option<String>>(0)).unwrap();
    assert_eq!(rank(), Some("developer".to_owned()));
    world.ok(&["node", "--set", r#"works_for=["@admin", "ann"]"#]);
    world.ok(&["standing", &record]);
    long_lived.refresh().unwrap();
    assert_eq!(rank(), Some("trusted".to_owned()));
}

#[test]
fn no_reader_sees_a_fold_that_is_being_made_anew() {
    let (world, record) = greeted_by_ann();
    world.ok(&["standing", &record]);
    world.login("ann", "r");
    let count = "sqlite3 node/index/*.sqlite 'SELECT count(*) FROM record' > records";
    world.arm("written-index", count);
    world.ok(&["standing", &record]);
    assert_eq!(std::fs::read_to_string(world.path("records")).unwrap(), "1\n");
}

#[test]
fn a_run_that_comes_while_a_pool_is_claimed_is_judged_before_any_turn() {
    let world = World::new();
    world.login("ann", "v");
    let (record, name) = (world.ticket("Work"), text(&world.ok(&["node"])["policy"]["name"]));
    let pool = json!([name, "other"]);
    let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": {"command": ["true"]}});
    world.arm("sent-bot", &world.commenting("ann", &record, &run.to_string()));
    world.start(&record, "true", &["--set", &format!("node={pool}")]);
    let first = world.await_reports(&record, 1).remove(0);
    assert!(text(&first["text"]).contains("does not work for `ann`"), "{first}");
}

#[test]
fn a_session_that_was_only_starting_does_not_outlive_down() {
    let world = World::new();
    let record = world.ticket("Work");
    world.arm("starting-session", &format!("{PROGRAM} -R hub.fossil down"));
    world.start(&record, "true", &[]);
    let sessions = || processes_with(&format!("serve -R {}", world.hub().display()));
    eventually("the session's end", || sessions().is_empty() || !world.reports(&record).is_empty());
    assert!(world.reports(&record).is_empty());
}
