use serde_json::json;

use super::field_of_each;
use crate::support::{World, eventually, text};

#[test]
fn each_role_has_a_card_and_is_held_to_it() {
    let world = World::new();
    let templates = world.ok(&["list", "templates"]);
    for role in ["implementer", "verifier", "researcher", "orchestrator"] {
        let card = templates["templates"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == role)
            .unwrap();
        assert!(text(&card["about"]).starts_with("May "), "{card}");
    }
    let line = "(echo 42 > answer.txt; ocx2 propose --ticket More) 2>&1; ocx2 search answer";
    let launched = world.ok(&["launch", "researcher", "Why 41?", "--program", line, "--wait"]);
    let answer = text(&launched["text"]);
    assert!(
        answer.contains("Read-only")
            && answer.contains("does not grant")
            && answer.contains("answer.txt:1"),
        "{answer}"
    );
    let passport = world.ok(&["context", &text(&launched["record"]), "--passport"]);
    assert_eq!(passport["role"], "researcher");
    assert!(passport["may_not"].as_array().unwrap().contains(&json!("change the tree")));
}

#[test]
fn a_verifier_judges_what_an_implementer_commits() {
    let world = World::new();
    world.up();
    let record = world.ticket("Make it 42");
    let judge = "grep -q 'You are the verifier' && echo pass: saw $(cat answer.txt)";
    world.ok(&["launch", "verifier", "--record", &record, "--program", judge]);
    let second_try = "if grep -q 'failed its check'; then echo 42; else echo 40; fi > answer.txt";
    world.ok(&["launch", "implementer", "--record", &record, "--program", second_try]);
    let reports = world.await_reports(&record, 3);
    assert_eq!(
        field_of_each(&json!(reports), "outcome"),
        ["check-failed", "committed", "answered"]
    );
    let tags = world.fossil(&["tag", "list", "--raw", &text(&reports[1]["checkin"])]);
    assert!(tags.contains("audited=pass: saw 42"), "{tags}");
}

#[test]
fn an_orchestrator_splits_a_ticket_into_dependent_ones() {
    let world = World::new();
    world.up();
    world.ok(&["settings", "auto_accept=true"]);
    let line = r#"if grep -q 'You are the orchestrator'; then
        first=$(ocx2 --json propose --ticket 'Part one' --text A --launch implementer | grep -o '"proposal":"[0-9a-f]*' | cut -d'"' -f4)
        ocx2 propose --ticket 'Part two' --text B --launch implementer --after $first; else echo Implemented; fi"#;
    world.ok(&["launch", "orchestrator", "Do both parts", "--program", line, "--wait"]);
    let ticket = |title: &str| {
        world.sql(&format!("SELECT tkt_uuid FROM ticket WHERE title = '{title}'")).pop()
    };
    eventually("both tickets", || {
        ticket("Part two").is_some_and(|it| !world.messages(&it, "run").is_empty())
    });
    let (one, two) = (ticket("Part one").unwrap(), ticket("Part two").unwrap());
    assert_eq!(world.await_reports(&one, 1)[0]["text"], "Implemented");
    assert_eq!(world.unit(&two)["state"], "after");
    assert_eq!(
        world.ok(&["context", &two])["blockers"][0]["text"],
        format!("{} must close first", &one[..10])
    );
    world.fossil(&["ticket", "set", &one, "status", "Closed"]);
    assert_eq!(world.await_reports(&two, 1)[0]["text"], "Implemented");
}
