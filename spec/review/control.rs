//! The maintainer stays in charge: questions, `close` and `reopen`, `hold` and `resume`, and names.

use serde_json::{Value, json};

use super::steps::{Gates, Steps, project};
use crate::support::{PROGRAM, World, text};

fn kinds(world: &World) -> Vec<String> {
    world.queue().iter().map(|it| text(&it["kind"])).collect()
}

fn resolution(world: &World, ticket: &str) -> String {
    world.sql(&format!("SELECT resolution FROM ticket WHERE tkt_uuid = '{ticket}'")).concat()
}

/// A shell line that runs the program on the hub, for a fault point.
fn running(words: &str) -> String {
    format!("{PROGRAM} -R hub.fossil {words}")
}

#[test]
fn a_question_waits_for_a_person_until_a_reply_or_the_closing() {
    let world = project();
    let record = world.ticket("Ask");
    let asks = "echo 'I looked.'; echo 'Which API should I use?'";
    world.turn(&record, asks, &[]);
    let item = world.await_queued(&record, "Which API should I use?");
    assert_eq!((&item["kind"], &item["waits_for"]), (&json!("question"), &json!("person")));
    assert_eq!(world.ok(&["activity"])["blocked"][0]["record"], record);

    world.post(&record, "The new one");
    assert_eq!(kinds(&world), ["turn"]);
    world.turn(&record, asks, &[]);
    assert_eq!(kinds(&world), ["question"]);
    world.ok(&["close", &record]);
    assert_eq!(kinds(&world), [""; 0]);
}

#[test]
fn a_notifier_hears_of_a_question_but_not_of_work_that_lands_by_itself() {
    let world = project();
    world.ok(&["settings", "auto_land=true", "passes=0"]);
    let notifier = text(&world.ok(&["launch", "notify", "--program", "head -n 1"])["record"]);
    world.up();
    world.await_closed(&world.work("Lands", "echo a > a", &[]).record);
    world.turn(&world.ticket("Asks"), "echo 'Which one?'", &[]);
    let told = text(&world.await_reports(&notifier, 1)[0]["text"]);
    assert!(told.starts_with("Asks (") && told.contains("Which one?"), "{told}");

    world.ok(&["settings", "passes=1"]);
    world.ok(&["hold", &notifier, "--reason", "Quiet, please"]);
    world.work("Unreviewed", "echo c > c", &[]);
    world.ok(&["resume", &notifier]);
    let told = text(&world.await_reports(&notifier, 2)[1]["text"]);
    assert!(told.starts_with("Unreviewed (") && told.contains("passing verdicts"), "{told}");
}

#[test]
fn closing_leaves_open_a_branch_that_the_record_did_not_begin() {
    let world = project();
    world.fossil(&["branch", "new", "release", "trunk"]);
    let work = world.work("Add a", "echo a > a", &["--set", "workspace.branch=release"]);
    world.ok(&["close", &work.record]);
    assert_eq!(world.fossil(&["branch", "list", "--closed"]).trim(), "");
}

#[test]
fn closing_drops_the_work_and_reopening_brings_it_back() {
    let world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    let gates = Gates::of(&world);
    let line = format!("echo c > c; {}", gates.wait("never"));
    world.start(&work.record, &line, &["--set", &gates.shown()]);
    let tree = world.place(&work.record, "bot").join("tree");
    crate::support::eventually("the second turn", || tree.join("c").exists());

    world.run(&["close", &work.record, "--resolution", "Meh"]).fails(2, "not a resolution");
    let closed = world.ok(&["close", &work.checkin, "Not wanted"]);
    assert_eq!(closed["removed"][0]["files"], json!(["c"]), "{closed}");
    assert_eq!(
        [world.status(&work.record), resolution(&world, &work.record)],
        ["Closed", "Rejected"]
    );
    assert!(world.queue().is_empty() && !tree.exists());
    assert!(world.fossil(&["branch", "list", "--closed"]).contains("bot/"));
    world.run(&["land", &work.checkin]).fails(3, "ocx2 reopen");
    world.run(&["close", &work.record]).fails(3, "is closed");

    world.ok(&["reopen", &work.record]);
    world.run(&["reopen", &work.record]).fails(3, "not closed");
    assert_eq!(world.unit(&work.record)["state"], "pending");
    world.ok(&["land", &work.record]);
    assert_eq!(world.cat("trunk", "a"), "a\n");
}

#[test]
fn reopening_gives_an_agent_the_work_that_it_had_not_committed() {
    let world = project();
    let record = world.ticket("Add c");
    world.turn(&record, "echo unsaved > c; false", &[]);
    world.ok(&["close", &record]);
    world.ok(&["reopen", &record, "Go on"]);
    let apply = "git apply $(grep -o '/run/.*bot-uncommitted-before-closing.patch')";
    let report = world.turn(&record, apply, &[]);
    assert_eq!(world.cat(&text(&report["checkin"]), "c"), "unsaved\n");
}

#[test]
fn a_reviewer_skips_what_was_closed_and_takes_it_on_reopening() {
    let world = project();
    let launch = ["launch", "review", "Reviews", "--program", "echo pass"];
    let desk = text(&world.ok(&launch)["record"]);
    world.ok(&["hold", &desk, "--reason", "Not yet"]);
    let work = world.work("Add a", "echo a > a", &[]);
    world.ok(&["close", &work.record]);
    world.up();
    world.ok(&["resume", &desk]);
    assert!(text(&world.await_reports(&desk, 1)[0]["summary"]).contains("is not reviewed"));
    assert_eq!(world.tag_on(&work.checkin, "audited"), "");

    world.ok(&["reopen", &work.record]);
    world.await_reports(&desk, 2);
    assert!(world.tag_on(&work.checkin, "audited").starts_with("pass"));
}

#[test]
fn closing_calls_off_a_revert_that_was_handed_to_the_agent() {
    let world = project();
    let [first, _] = ["echo two > notes", "echo two, three > notes"].map(|line| {
        let work = world.passed_work("Notes", line, &[]);
        world.ok(&["land", &work.checkin]);
        work.record
    });
    world.run(&["revert", &first, "Not two"]).exits(1);
    world.ok(&["close", &first, "It can stay"]);
    world.ok(&["reopen", &first, "Add more"]);
    world.turn(&first, "echo more > more", &[]);
    world.pass(&first);
    let landing = world.ok(&["land", &first]);
    assert_eq!((&landing["reverts"], &*world.status(&first)), (&Value::Null, "Closed"));
}

#[test]
fn only_a_ticket_whose_fields_mean_live_work_lands() {
    let world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    world.set_field(&work.record, "status", "Deferred");
    world.run(&["land", &work.checkin]).fails(3, "Deferred");
    world.await_queued(&work.record, "Deferred");
    world.set_field(&work.record, "resolution", "Rejected");
    world.set_field(&work.record, "status", "Open");
    world.run(&["land", &work.checkin]).fails(3, "Rejected");
    assert_eq!(kinds(&world), [""; 0]);

    // Someone who reopens it and overlooks the resolution is told why nothing happens.
    world.set_field(&work.record, "status", "Closed");
    world.set_field(&work.record, "status", "Open");
    world.await_queued(&work.record, "Rejected");
    world.set_field(&work.record, "resolution", "Open");
    world.ok(&["terminate", &work.record, "bot", "--discard"]);
    world.await_queued(&work.record, "ocx2 close");
    world.set_field(&work.record, "status", "In_Progress");
    world.ok(&["land", &work.checkin]);
}

#[test]
fn resuming_brings_back_the_status_from_before_the_hold() {
    let world = project();
    let record = world.ticket("Add a");
    world.set_field(&record, "status", "In_Progress");
    world.ok(&["hold", &record, "--reason", "Wait"]);
    assert_eq!(world.status(&record), "Deferred");
    world.ok(&["resume", &record]);
    assert_eq!(world.status(&record), "In_Progress");
}

#[test]
fn an_entry_that_comes_while_a_landing_closes_its_ticket_is_taken_on_reopening() {
    let world = project();
    let record = world.ticket("Add a");
    world.start(&record, "echo a >> a", &[]);
    world.await_reports(&record, 1);
    world.pass(&record);
    world.arm("sent-landing", &world.commenting("boss", &record, "One more thing"));
    world.ok(&["land", &record]);
    assert_eq!(world.unit(&record)["state"], "terminated");
    world.set_field(&record, "status", "Open");
    world.up();
    let report = world.await_reports(&record, 2).remove(1);
    assert_eq!(world.cat(&text(&report["checkin"]), "a"), "a\na\n");
}

#[test]
fn holding_the_hub_stops_landings_and_with_a_flag_turns() {
    let world = project();
    let work = world.passed_work("Add a", "echo a > a", &[]);
    world.run(&["hold"]).fails(2, "needs a reason");
    world.run(&["resume"]).fails(3, "not held");
    world.ok(&["hold", "--reason", "Release 2.0"]);
    std::fs::remove_dir_all(world.path("node/index")).unwrap();
    world.run(&["land", &work.record]).fails(3, "`boss` holds the hub's landings: Release 2.0");
    assert!(world.plain(&["status"]).exits(0).out.contains("Release 2.0"));

    world.ok(&["hold", "--reason", "Release 2.1", "--turns"]);
    world.ok(&["settings", "auto_land=true"]);
    world.up();
    let later = world.ticket("Later");
    world.start(&later, "echo c > c", &[]);
    world.await_queued(&later, "Release 2.1");
    assert_eq!(world.unit(&later)["state"], "held");
    assert_eq!(world.status(&work.record), "Open");

    world.ok(&["resume"]);
    world.await_closed(&work.record);
    world.await_reports(&later, 1);
    assert_eq!(kinds(&world), ["checkin"]);
}

#[test]
fn a_hold_that_races_a_landing_wins_whole_or_comes_too_late() {
    let world = project();
    let (work, trunk) = (world.passed_work("Add a", "echo a > a", &[]), world.trunk());
    world.arm("sending-landing", &running(&format!("hold {} --reason Wait", work.record)));
    world.run(&["land", &work.checkin]).fails(3, "holds this record: Wait");
    assert_eq!((world.trunk(), &*world.status(&work.record)), (trunk, "Deferred"));

    world.ok(&["resume", &work.record]);
    world.ok(&["land", &work.checkin]);
    let entries = world.entries(&work.record).len();
    world.run(&["hold", &work.checkin, "--reason", "Wait"]).fails(3, "too late");
    world.run(&["close", &work.record]).fails(3, "too late");
    assert_eq!(world.entries(&work.record).len(), entries);
    assert_eq!(resolution(&world, &work.record), "Fixed");
}

#[test]
fn a_thread_shows_verdicts_that_were_given_elsewhere_in_their_order() {
    let world = project();
    let work = world.work("Add a", "echo a > a", &[]);
    let now = jiff::Timestamp::now();
    world.push_tag("ann", "ann", now, &work.checkin, ("audited", "fail: No test"));
    world.post(&work.record, "I disagree");
    world.ok(&["audit", &work.record, "pass", "Good enough"]);

    let texts = |more: &[&str]| {
        let thread = world.ok(&[&["thread", &work.record], more].concat());
        let first_word = |it: &Value| text(&it["kind"].as_str().unwrap_or("words").into());
        Vec::from_iter(thread["entries"].as_array().unwrap().iter().map(first_word))
    };
    assert_eq!(texts(&[]), ["run", "report", "verdict", "words", "verdict"]);
    assert_eq!(texts(&["--limit", "2"]), ["words", "verdict"]);
    assert_eq!(texts(&["--limit", "1", "--offset", "2"]), ["report", "verdict"]);
    assert!(world.plain(&["thread", &work.record]).out.contains("No test"));
}

#[test]
fn records_go_by_the_names_that_people_use() {
    let world = project();
    let marker = json!({"ocx": "issue", "v": 1, "number": 7}).to_string();
    let imported = world.ticket("Crash on start");
    world.comment_as("boss", &imported, &marker);
    assert_eq!(world.ok(&["thread", "#7"])["record"], imported);
    world.run(&["thread", "#8"]).fails(2, "no imported issue");
    world.run(&["land", "#7"]).fails(2, "no agent has committed");

    let launch = ["launch", "agent", "Urgent fix", "--program", "true", "--wait", "--priority"];
    world.run(&[&launch[..], &["soon"]].concat()).fails(2, "not a priority");
    world.ok(&[&launch[..], &["high"]].concat());
    world.ok(&["close", "#7"]);
    let listed = |more: &[&str]| {
        let records = world.ok(&[&["list", "records"], more].concat())["records"].take();
        let line = |it: &Value| format!("{} {}", text(&it["title"]), text(&it["priority"]));
        Vec::from_iter(records.as_array().unwrap().iter().map(line))
    };
    assert_eq!(listed(&["--state", "open"]), ["Urgent fix High"]);
    assert_eq!(listed(&["--text", "CRASH"]), ["Crash on start "]);
    assert_eq!(listed(&["--state", "held"]), [""; 0]);
}
