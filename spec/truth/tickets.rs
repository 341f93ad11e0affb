//! Whose changes to a ticket reach an agent or start one.

use ocx2_fossil::{Artifact, Attachment};
use serde_json::json;

use crate::support::{World, eventually, text};

const OUTSIDERS: &str = "00112233445566778899aabbccddeeff00112233";
/// Answers with its whole prompt.
const ECHO: &str = "cat";

fn launch(world: &World, record: &str, more: &[&str]) -> String {
    let launch = ["launch", "agent", "Work", "--record", record, "--program", ECHO, "--wait"];
    text(&world.ok(&[&launch, more].concat())["text"])
}

#[test]
fn a_commenter_neither_retitles_a_ticket_nor_starts_what_waits_for_it() {
    let world = World::new();
    world.login("sam", "c");
    let (first, second) = (world.ticket("The true title"), world.ticket("Second"));
    world.change_as("sam", &first, &[("title", "Planted early")]);
    assert!(!launch(&world, &first, &[]).contains("Planted"));
    world.start(&second, "echo Started", &["--after", &first]);
    world.change_as(
        "sam",
        &first,
        &[("title", "Planted"), ("status", "Closed"), ("priority", "Low")],
    );
    let stands = world.ok(&["standing", &first]);
    let fields = ["title", "closed", "priority"].map(|name| stands[name].clone());
    assert_eq!(fields, [json!("The true title"), json!(false), json!("")]);
    assert_eq!(world.unit(&second)["state"], "after");

    world.up();
    eventually("the reply", || !world.messages(&first, "unheard").is_empty());
    assert!(text(&world.messages(&first, "unheard")[0]["why"]).contains("title and status"));
    world.login("ann", "v");
    world.change_as("ann", &first, &[("status", "Closed")]);
    world.await_reports(&second, 1);
    world.fossil(&["user", "capabilities", "ann", ""]);
    assert_eq!(world.ok(&["standing", &first])["closed"], true);
}

#[test]
fn a_launch_accepts_an_outsiders_ticket_as_it_then_stands() {
    let world = World::new();
    world.login("sam", "nc");
    world.login("eve", "c");
    let opening = [("title", "Draft"), ("status", "Open"), ("icomment", "It crashes on start")];
    world.change_as("sam", OUTSIDERS, &opening);
    world.change_as("sam", OUTSIDERS, &[("title", "A crash"), ("status", "Closed")]);
    world.change_as("eve", OUTSIDERS, &[("icomment", "A bystander's words")]);
    let prompt = launch(&world, OUTSIDERS, &[]);
    assert!(prompt.contains("A crash") && prompt.contains("It crashes on start"), "{prompt}");
    assert!(!prompt.contains("bystander"), "{prompt}");

    world.change_as("sam", OUTSIDERS, &[("title", "Reworded"), ("icomment", "Also do this")]);
    world.delete_index();
    let packet = world.plain(&["context", OUTSIDERS]).out;
    assert!(packet.contains("A crash") && packet.contains("It crashes on start"), "{packet}");
    assert!(!packet.contains("Reworded") && !packet.contains("Also do this"), "{packet}");
    let prompt = launch(&world, OUTSIDERS, &["--login", "second"]);
    assert!(prompt.contains("Reworded") && prompt.contains("Also do this"), "{prompt}");
}

#[test]
fn an_attachment_starts_a_turn_only_with_rights_then_and_now() {
    let world = World::new();
    world.login("sam", "b");
    let record = world.ticket("Files");
    let wants = r#"subscriptions=[{"record": "self", "attachments": ["*.txt"]}]"#;
    world.turn(&record, "true", &["--set", wants]);
    let attach = |name: &str| {
        let (file, date) = (Some(ocx2_fossil::hash(b"41\n")), jiff::Timestamp::now());
        let (name, target, user) = (name.into(), record.clone(), "sam".into());
        let attached = Attachment { name, target, file, comment: None, date, user };
        world.store_as("sam", &Artifact::Attachment(attached));
    };
    let pending = || world.unit(&record)["pending"].as_array().unwrap().len();
    attach("before.txt");
    world.give_later("sam", "v");
    attach("after.txt");
    assert_eq!(pending(), 1);
    world.give_later("sam", "b");
    assert_eq!(pending(), 0);
}
