use serde_json::{Value, json};

use super::steps::{Steps, Work, project};
use crate::support::{World, text};

fn landed(world: &World, title: &str, line: &str) -> Work {
    let work = world.passed_work(title, line, &[]);
    world.ok(&["land", &work.checkin]);
    work
}

fn files(world: &World, branch: &str) -> String {
    Vec::from_iter(world.fossil(&["ls", "-r", branch]).lines()).join(" ")
}

fn done(world: &World) -> Vec<Value> {
    let activity = world.ok(&["activity"]);
    activity["done"].as_array().unwrap().iter().map(|it| it["record"].clone()).collect()
}

#[test]
fn a_revert_takes_one_landing_out_and_reopens_its_ticket() {
    let world = project();
    let bad = landed(&world, "Bad", "echo bad > bad; mv notes moved");
    let good = landed(&world, "Good", "echo good > good");
    let failed = world.plain(&["--user", "ann", "audit", &bad.record, "fail", "Slow"]).exits(0);
    assert!(failed.out.contains("ocx2 revert"), "{failed:?}");
    world.run(&["revert", &bad.record, " "]).fails(2, "needs a note");
    world.run(&["revert", &world.ticket("Idle"), "No"]).fails(3, "has not landed");

    let reverted = world.ok(&["revert", &bad.record, "It breaks the build"]);
    assert_eq!(reverted["landed"], world.trunk());
    assert!(text(&reverted["text"]).contains("`bot` still has an earlier input"), "{reverted}");
    assert_eq!(reverted["check"]["passed"], true);
    assert_eq!(files(&world, "trunk"), "good notes");
    assert_eq!([world.status(&bad.record), world.status(&good.record)], ["Open", "Closed"]);
    let entries = world.entries(&bad.record);
    assert!(entries.last().unwrap().contains("It breaks the build"));
    assert_eq!(done(&world), [json!(good.record)]);

    world.run(&["revert", &bad.checkin, "Again"]).fails(3, "already reverted");
    assert_eq!(world.entries(&bad.record), entries);
    world.ok(&["verify"]);
    world.assert_sound();
}

#[test]
fn a_reverted_ticket_waits_for_a_reply() {
    let world = project();
    let bad = landed(&world, "Bad", "echo bad > bad");
    let said = text(&world.ok(&["revert", &bad.record, "It breaks the build"])["text"]);
    assert!(said.contains("No agent takes this up"), "{said}");
    let item = world.await_queued(&bad.record, "a revert left it open");
    assert_eq!((&item["kind"], &item["waits_for"]), (&json!("question"), &json!("person")));
    world.post(&bad.record, "Try again");
    assert_eq!(Vec::from_iter(world.queue().iter().map(|it| text(&it["kind"]))), ["turn"]);
}

#[test]
fn a_revert_that_conflicts_is_done_by_the_agent() {
    let world = project();
    let line = "if grep -qs -- -two /run/ocx2/attachments/*.patch; then echo one, three > notes; \
                else echo two > notes; fi";
    let bad = landed(&world, "Bad", line);
    let later = landed(&world, "Later", "echo two, three > notes");
    let trunk = world.trunk();
    let asked = world.run(&["revert", &bad.record, "Not two"]).exits(1).json();
    assert_eq!((&asked["outcome"], world.trunk()), (&json!("conflict"), trunk));
    world.run(&["revert", &bad.record, "Not two"]).fails(3, "already asked");

    assert!(asked["to"].to_string().contains("bot"), "{asked}");
    let checkin = text(&world.turn(&bad.record, line, &[])["checkin"]);
    world.pass(&checkin);
    world.ok(&["land", &checkin]);
    assert_eq!(world.cat("trunk", "notes"), "one, three\n");
    assert_eq!((&*world.status(&bad.record), done(&world)), ("Open", vec![json!(later.record)]));
    world.await_queued(&bad.record, "a revert left it open");
    world.run(&["revert", &bad.record, "Not two"]).fails(3, "already reverted");
}

#[test]
fn a_revert_that_is_red_leaves_trunk_alone() {
    let world = World::with(&[("a", "")], "! ls a b");
    world.login("ann", "vrw");
    let removal = landed(&world, "Remove a", "rm a");
    landed(&world, "Add b", "echo b > b");
    let asked = world.run(&["revert", &removal.record, "We need a"]).exits(1).json();
    assert_eq!(asked["outcome"], "check-failed");
    assert_eq!(files(&world, "trunk"), "b");
    assert_ne!(world.unit(&removal.record)["pending"], json!([]));
}

#[test]
fn work_lands_in_the_branch_that_it_started_from() {
    let world = project();
    world.open_checkout("desk");
    world.commit_by_hand("desk", "only-released", &["--branch", "release"]);
    let launch = ["launch", "agent", "Fix", "--program", "true", "--base"];
    world.run(&[&launch[..], &["nowhere"]].concat()).fails(2, "no branch `nowhere`");
    assert!(world.sql("SELECT tkt_id FROM ticket").is_empty());

    let work = world.passed_work("Backport", "echo 1 > fix", &["--base", "release"]);
    let review = world.ticket("Review");
    let from = format!("workspace.from={}", work.checkin);
    let line = "grep -q only-released && echo 'It saw the whole branch' || echo Alone";
    world.turn(
        &review,
        line,
        &[
            "--set",
            &from,
            "--set",
            "closing.verdict=true",
            "--set",
            "workspace.branch=null",
            "--set",
            "closing.commit=false",
        ],
    );
    assert!(world.entries(&review).last().unwrap().contains("Alone"));

    // A later run for the same unit keeps the base.
    let work = world.passed_work("Another", "echo 1 > other", &["--base", "release"]);
    let checkin = text(&world.turn(&work.record, "echo 2 > other", &[])["checkin"]);
    world.pass(&checkin);
    assert_eq!(world.ok(&["land", &checkin])["into"], "release");
    assert_eq!(files(&world, "trunk"), "notes");
    assert_eq!(files(&world, "release"), "notes only-released other");
    world.ok(&["revert", &work.record, "Not for this release"]);
    assert_eq!(files(&world, "release"), "notes only-released");
}
