use serde_json::json;

use super::PARROT;
use crate::support::{CHECK, World, text};

fn main_job(world: World) {
    let url = world.up();
    let launched = world.ok(&[
        "launch",
        "agent",
        "Make the check pass",
        "--program",
        "echo 42 > answer.txt; echo Fixed it",
        "--wait",
    ]);
    let (record, report) = (text(&launched["record"]), &launched["report"]);
    assert_eq!(
        (&report["outcome"], &report["files"]),
        (&json!("committed"), &json!(["answer.txt"]))
    );
    assert_eq!(world.cat(&text(&report["branch"]), "answer.txt"), "42\n");
    assert_eq!(world.cat("trunk", "answer.txt"), "41\n");
    assert_eq!(world.reports(&record).len(), 1);
    assert!(launched["url"].as_str().unwrap().starts_with(&url));

    let shown = world
        .fossil(&["info", &text(&report["checkin"])])
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for part in
        ["Intent: Make the check pass", "Expression: Fixed it", "Demonstrates: grep", "user: agent"]
    {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    world.ok(&["down"]);
    assert_eq!(world.fossil_in("", &["timeline", "-R", "hub.fossil"]).err, "");
    world.assert_sound();
    assert_eq!(world.unit(&record)["state"], "idle");
}

#[test]
fn a_ticket_becomes_a_checked_commit_and_one_report() {
    main_job(World::new());
}

#[test]
fn the_newest_fossil_does_the_same() {
    main_job(World::empty().on_newest_fossil().init(&[("answer.txt", "41\n")], CHECK));
}

fn stock_fossil_starts_turns(world: World) {
    let (url, record, password) = (world.up(), world.ticket("Talk"), world.login("ann", "v"));
    world.start(&record, PARROT, &[]);
    world.await_reports(&record, 1);

    world.checkout(&url, "ann");
    world.fossil_in("ann", &["ticket", "change", &record, "icomment", "by sync"]).exits(0);
    world.fossil_in("ann", &["sync"]).exits(0);
    assert_eq!(world.await_reports(&record, 2)[1]["text"], "by sync");

    world.login("ann", "vrw");
    let shown = world.comment_on_the_page(&url, "ann", password, &record, "by the page");
    assert_eq!(world.await_reports(&record, 3)[2]["text"], "by the page");
    assert!(shown.contains("by sync") && shown.contains("answered"), "{shown}");
}

#[test]
fn a_comment_by_sync_or_by_fossils_own_page_starts_the_next_turn() {
    stock_fossil_starts_turns(World::new());
    stock_fossil_starts_turns(
        World::empty().on_newest_fossil().init(&[("answer.txt", "41\n")], CHECK),
    );
}

#[test]
fn a_forum_thread_is_a_record_like_a_ticket() {
    let world = World::new();
    let record = text(
        &world.ok(&["create", "--thread", "--title", "Plan", "--text", "What now?"])["record"],
    );
    assert_eq!(
        world.turn(&record, "grep -q 'What now?' && echo 42 > answer.txt", &[])["outcome"],
        "committed"
    );
    assert_eq!(
        world.ok(&["standing", &format!("http://hub.example/forumpost/{}", &record[..12])])["kind"],
        "thread"
    );
    assert_eq!(world.reports(&record).len(), 1);
    world.assert_sound();
}

#[test]
fn code_in_an_answer_keeps_its_characters() {
    let world = World::new();
    let record = world.ticket("Code");
    let answer = "Use `a &amp; b`, `<b>&lt;` and <i>.\n\n```\nx &gt; y\n```";
    let line = format!("echo 42 > answer.txt; echo '{answer}'");
    let turn = ["turn", &record, "bot", "command", "--program", &line];
    for command in [&turn[..], &["wait", &record]] {
        let shown = world.plain(command).exits(0).out;
        assert!(shown.starts_with(answer), "{shown}");
    }
    let first = world.ok(&["thread", &record])["entries"][0]["entry"].take();
    for told in [
        &world.ok(&["diff", &record])["turns"][0]["summary"],
        &world.ok(&["search", "Use", "--kind", "checkin"])["hits"][0]["excerpt"],
        &world.ok(&["search", "Use", "--kind", "ticket"])["hits"][0]["excerpt"],
        &world.ok(&["post", &record, "Thanks", "--after", &text(&first)])["since"],
    ] {
        assert!(told.to_string().contains("a &amp; b"), "{told}");
    }
}
