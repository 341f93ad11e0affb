use serde_json::json;

use super::over_mcp;
use crate::support::{World, text};

#[test]
fn a_persons_own_agent_takes_a_record_and_reports_as_unsandboxed() {
    let world = World::new();
    world.up();
    let record = world.ticket("Explain the answer");
    let adopt = |words: Option<&str>| {
        text(
            &over_mcp(&world, "adopt", json!({"record": record, "text": words}))["content"][0]["text"],
        )
    };
    assert!(adopt(Some("Too early")).contains("has not adopted"));
    assert!(adopt(None).contains("Explain the answer"));

    world.run(&["adopt", &record, "--failed"]).fails(2, "needs a report");
    world.run(&["adopt", &record, "--login", "boss"]).fails(3, "is an admin");

    let unseen = world.post(&record, "And the question?");
    assert!(adopt(Some("It is 41 <img src=x>")).contains("And the question?"));
    adopt(Some("Nobody knows"));
    let reports = world.reports(&record);
    assert_eq!(
        (&reports[0]["unsandboxed"], &reports[0]["login"]),
        (&json!(true), &json!("boss-agent"))
    );
    assert!(
        text(&reports[0]["text"]).contains("Unsandboxed")
            && !text(&reports[0]["text"]).contains("<img")
    );
    assert_eq!((reports.len(), &reports[1]["answers"]), (2, &json!([unseen])));
    assert_eq!(world.ok(&["context", &record, "--passport"])["sandboxed"], false);
    world.ok(&["verify", &record]);

    world.turn(&record, "true", &[]);
    world.run(&["adopt", &record, "--login", "bot"]).fails(3, "in a sandbox");
    world.login("dev", "ir");
    world.run(&["--user", "dev", "adopt", &record]).fails(3, "does not work for");
}
