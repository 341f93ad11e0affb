//! Caps in money, for a record and for a node's day.

use serde_json::{Value, json};

use super::{add_runner, assert_holds, in_order, native_turn, say};
use crate::support::{PROGRAM, World, eventually, text};

/// A world with the runner `paid`, which states that each of its turns cost $3.
fn with_paid_runner() -> World {
    let world = World::new();
    let output = json!({"answer": "text", "usage": {"cost_usd": ["cost"]}});
    let process = json!({"command": ["echo", r#"{"text": "Hi", "cost": 3}"#], "output": output});
    add_runner(&world, json!({"name": "paid", "run": {"process": process}}));
    world
}

#[track_caller]
fn queued(world: &World, record: &str) -> Value {
    let items = world.ok(&["queue", record])["items"].take();
    assert_eq!(items.as_array().unwrap().len(), 1, "{items}");
    items[0].clone()
}

#[test]
fn a_record_at_its_cap_refuses_helpers_and_waits_for_a_higher_one() {
    let world = with_paid_runner();
    let record = world.ticket("Dear");
    let line = "for n in 1 2 3; do ocx2 handoff Help 2>&1; done; true";
    world.start(&record, line, &["--handoff=aide=paid", "--set=limits.record_usd=5"]);
    assert_holds(&world.await_reports(&record, 1)[0]["text"], "$6.00");
    assert_eq!(world.messages(&record, "handoff").len(), 2);

    let waiting = world.post(&record, "More");
    let row = queued(&world, &record);
    assert_eq!(row["waits_for"], "person");
    assert_holds(&row["why"], "has cost $6.00, and `limits.record_usd` is $5.00");
    world.ok(&["start", &record, "bot", "paid", "--set=limits.record_usd=7.5"]);
    let answers = world.await_reports(&record, 2)[1]["answers"].clone();
    assert!(answers.as_array().unwrap().contains(&json!(waiting)));
}

#[test]
fn a_cap_that_is_reached_as_a_turn_takes_its_slot_holds_that_turn() {
    let world = with_paid_runner();
    let record = world.ticket("Dear");
    world.arm("taken-slot", &format!("{PROGRAM:?} -R hub.fossil turn {record} other paid"));
    world.ok(&["start", &record, "bot", "paid", "--set=limits.record_usd=2"]);
    eventually("the cap's notice, or a second turn", || {
        !world.messages(&record, "waits").is_empty() || world.reports(&record).len() > 1
    });
    let logins = Vec::from_iter(world.reports(&record).iter().map(|it| text(&it["login"])));
    assert_eq!(logins, ["other"]);
}

/// Launches three tries at one ticket, of which each costs $3 and 100 tokens, on a node that takes
/// one turn at a time. Gives the reasons why the two that never start wait.
fn tries_under(policy: &str, more: &[&str]) -> Vec<Value> {
    eventually("time left today", || jiff::Timestamp::now().as_second() % 86_400 < 86_400 - 90);
    let world = World::new();
    let open = world.write("gates/shut", "").with_file_name("open");
    let said = r#"{"text": "Hi", "cost": 3, "tokens": 100}"#;
    let line = format!("until [ -e {open:?} ]; do sleep 0.05; done; echo '{said}'");
    let usage = json!({"cost_usd": ["cost"], "input_tokens": ["tokens"]});
    let process =
        json!({"command": ["sh", "-c", line], "output": {"answer": "text", "usage": usage}});
    let run = json!({"process": process, "sandbox": {"read_only": [open.parent()]}});
    add_runner(&world, json!({"name": "paid", "run": run}));
    world.ok(&["node", "--set", "parallel_turns=1", "--set", policy]);
    let notifier = text(&world.ok(&["launch", "notify", "--program", "cat"])["record"]);
    let launch = ["launch", "agent", "Dear", "--runner", "paid", "--tries", "3"];
    let record = text(&world.ok(&[&launch[..], more].concat())["record"]);
    world.write("gates/open", "");

    assert_holds(&world.await_reports(&notifier, 1)[0]["text"], "has reached a cap");
    let mut waiting = world.ok(&["queue", &record])["items"].as_array().unwrap().clone();
    waiting.retain(|item| item["kind"] == "turn");
    assert_eq!((waiting.len(), world.reports(&record).len()), (2, 1), "{waiting:?}");
    assert_eq!(world.messages(&record, "waits").len(), 1);
    waiting.iter().map(|item| item["why"].clone()).collect()
}

#[test]
fn each_cap_covers_all_tries_at_a_ticket_and_a_notifier_hears_of_it_once() {
    for (policy, more, words) in [
        ("daily_usd=100", &["--set=limits.record_usd=2"][..], "its record has cost $3.00"),
        ("daily_usd=2", &[], "spent $3.00 today"),
        ("daily_tokens.agent=100", &[], "daily tokens are spent"),
    ] {
        tries_under(policy, more).iter().for_each(|why| assert_holds(why, words));
    }
}

#[test]
fn a_node_at_its_days_cap_holds_only_what_costs_money() {
    eventually("time left today", || jiff::Timestamp::now().as_second() % 86_400 < 86_400 - 90);
    let world = with_paid_runner();
    world.ok(&["node", "--set", "daily_usd=5"]);
    world.ok(&["turn", &world.ticket("One"), "ann", "paid"]);
    world.turn(&world.ticket("Two"), "ocx2 handoff Help", &["--handoff=aide=paid"]);
    let held = world.ticket("Three");
    world.ok(&["start", &held, "bot", "paid"]);
    let free = world.ticket("Free");
    world.start(&free, "true", &[]);
    world.await_reports(&free, 1);
    let row = queued(&world, &held);
    assert_eq!((&row["waits_for"], world.reports(&held).len()), (&json!("clock"), 0));
    assert_holds(&row["why"], "spent $6.00 today");
    world.ok(&["node", "--set", "daily_usd=10"]);
    world.await_reports(&held, 1);
}

#[test]
fn tokens_without_a_price_have_an_unknown_cost_and_take_no_cap() {
    let (world, model) = (World::new(), in_order(vec![say("Hello")]));
    let record = world.ticket("Priced");
    let refusal = |more: &[&str]| {
        let words = ["turn", &record, "bot", "local", "--endpoint", &model.url()];
        let ran = world.run(&[&words[..], more].concat());
        Value::from(format!("{ran:?}"))
    };
    native_turn(&world, &record, &model.url(), &[]);
    let spent = || world.ok(&["activity"])["spent"].take();
    assert_eq!((&spent()["cost_usd"], &spent()["unknown_costs"]), (&Value::Null, &json!(1)));
    assert!(world.plain(&["activity"]).out.contains("cost unknown"));
    assert_holds(&refusal(&["--set=limits.record_usd=1"]), "prices.local");
    assert_holds(&refusal(&["--set=limits.record_usd=-1"]), "more than 0");
    world.ok(&["node", "--set", "daily_usd=5"]);
    assert_holds(&refusal(&[]), "prices.local");
    assert_eq!(model.requests().len(), 1);

    let negative = world.plain(&["node", "--set", r#"prices.local={"input":-1,"output":1}"#]);
    assert!(negative.err.contains("`prices`: each must be 0 or more"), "{negative:?}");
    world.ok(&["node", "--set", r#"prices.local={"input": 1000, "output": 5000}"#]);
    let report = native_turn(&world, &record, &model.url(), &["--set=limits.record_usd=1"]);
    assert_eq!(report["usage"]["cost_usd"], 0.15, "{report}");
    assert_eq!((&spent()["cost_usd"], &spent()["unknown_costs"]), (&json!(0.15), &json!(1)));
}
