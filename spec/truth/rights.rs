//! Rights that are given later make nothing old count, and rights that are taken away lift nothing.

use serde_json::{Value, json};

use super::passed_work;
use crate::nodes::hosts::Served;
use crate::support::World;

/// A record whose unit has answered once and has no session, and a login that may only comment.
fn answered() -> (World, String) {
    let world = World::new();
    world.login("sam", "c");
    let record = world.ticket("Work");
    world.turn(&record, "echo Done", &[]);
    (world, record)
}

fn pending(world: &World, record: &str) -> usize {
    world.unit(record)["pending"].as_array().unwrap().len()
}

fn message(json: Value) -> String {
    ocx2_protocol::message::entry("", &json)
}

#[test]
fn later_rights_make_no_old_entry_count_whether_or_not_ocx2_saw_it_come() {
    for was_seen in [true, false] {
        let (world, record) = answered();
        let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": {"command": ["true"]}});
        world.change_as("sam", &record, &[("icomment", "An old comment")]);
        world.change_as("sam", &record, &[("icomment", &message(run))]);
        if was_seen {
            assert_eq!(pending(&world, &record), 0);
            world.fossil(&["user", "capabilities", "sam", "a"]);
        } else {
            world.give_later("sam", "a");
        }
        world.change_as("sam", &record, &[("icomment", "A new comment")]);
        assert_eq!(pending(&world, &record), 1);
        world.delete_index();
        world.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
        assert_eq!(pending(&world, &record), 1);
    }
}

#[test]
fn rights_from_a_category_or_from_bare_sql_count_only_from_then_on() {
    let (world, record) = answered();
    world.change_as("sam", &record, &[("icomment", "Before the category changed")]);
    world.give_later("anonymous", "i");
    assert_eq!(pending(&world, &record), 0);
    world.give_later("anonymous", "c");
    assert_eq!(pending(&world, &record), 0);
    world.change_as("sam", &record, &[("icomment", "Before the edit")]);
    world.sql("UPDATE user SET mtime = 1, cap = iif(login = 'sam', 'i', cap)");
    assert_eq!(pending(&world, &record), 0);
}

#[test]
fn entries_from_before_the_upgrade_take_the_rights_at_the_upgrade() {
    let (world, record) = answered();
    world.login("ann", "c");
    for login in ["ann", "sam"] {
        world.change_as(login, &record, &[("icomment", "Under the last release")]);
    }
    world.give_later("ann", "v");
    world.sql("DELETE FROM config WHERE name = 'ocx2-rights'");
    assert_eq!(pending(&world, &record), 1);
    world.give_later("sam", "v");
    world.delete_index();
    assert_eq!(pending(&world, &record), 1);
}

#[test]
fn a_login_that_joins_works_for_starts_nothing_with_its_old_requests() {
    let (world, record) = answered();
    world.login("ann", "v");
    let request = message(json!({"ocx": "request", "v": 1, "to": "bot"}));
    world.comment_as("ann", &record, &request);
    assert_eq!(pending(&world, &record), 0);
    world.ok(&["node", "--set", r#"works_for=["@admin", "ann"]"#]);
    world.comment_as("ann", &record, &request);
    assert_eq!(pending(&world, &record), 1);
    world.delete_index();
    assert_eq!(pending(&world, &record), 1);
}

#[test]
fn a_fail_outlives_its_reviewers_rights_and_a_pass_does_not() {
    let (world, _, checkin) = passed_work();
    world.login("cat", "v");
    world.ok(&["--user", "cat", "audit", &checkin, "fail", "Wrong"]);
    for loss in [
        "UPDATE user SET cap = '' WHERE login = 'cat'",
        "UPDATE user SET login = 'kit' WHERE login = 'cat'",
        "DELETE FROM user WHERE login = 'kit'",
    ] {
        world.fossil(&["sql", loss]);
        world.run(&["land", &checkin]).fails(3, "`cat` failed");
        world.delete_index();
        world.run(&["land", &checkin]).fails(3, "`cat` failed");
    }
    world.ok(&["audit", &checkin, "pass", "Overruled"]);
    world.ok(&["settings", "passes=2"]);
    world.fossil(&["user", "capabilities", "ann", "r"]);
    world.run(&["land", &checkin]).fails(3, "`ann`, who may not check in");
}

#[test]
fn what_an_admin_ended_stays_ended_and_what_they_started_stops() {
    let (world, ended) = answered();
    world.login("ann", "a");
    world.post(&ended, "One more thing");
    world.comment_as("ann", &ended, &message(json!({"ocx": "terminated", "v": 1, "login": "bot"})));
    let started = world.ticket("Started");
    world.start(&started, "echo Done", &["--user", "ann"]);
    world.ok(&["wait", &started]);
    world.fossil(&["user", "capabilities", "ann", "r"]);
    assert_eq!(world.unit(&ended)["state"], "terminated");
    assert_eq!(world.unit(&started)["state"], "stopped");
    world.post(&started, "Go on");
    world.ok(&["restart", &started, "bot"]);
    assert_eq!(world.await_reports(&started, 2)[1]["outcome"], "answered");
}

#[test]
fn a_template_page_from_before_its_writers_rights_is_refused() {
    let (world, record) = answered();
    let page = world.write("page.json", r#"{"process": {"command": ["true"]}}"#);
    world.fossil(&["wiki", "create", "session/old", page.to_str().unwrap(), "--user", "sam"]);
    world.give_later("sam", "a");
    world.run(&["launch", "old", "--record", &record, "--dry-run"]).fails(3, "did not then");
}

#[test]
fn a_node_that_joins_later_knows_what_rights_were() {
    let (world, record) = answered();
    world.change_as("sam", &record, &[("icomment", "An old comment")]);
    world.give_later("sam", "v");
    world.change_as("sam", &record, &[("icomment", "A new comment")]);
    world.ok(&["stop", &record, "bot"]);
    let served = Served::over("http", world);
    let host = served.stranger("far");
    host.join(&["--user", "boss"]).exits(0);
    let seen = host.ok(&["standing", &record])["pending"].take();
    assert_eq!((seen.as_array().unwrap().len(), &seen), (1, &served.hub.unit(&record)["pending"]));
}
