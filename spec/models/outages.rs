//! A provider's fault that passes by itself is tried again, and one that lasts goes to a person.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::message::Parts;
use ocx2_protocol::unit::Unit;
use serde_json::{Value, json};

use super::{add_runner, assert_holds, in_order, native_turn, say};
use crate::support::model::{Model, Reply};
use crate::support::{World, eventually};

fn turn(world: &World, record: &str, runner: &str, model: &Model) -> Value {
    world.run(&["turn", record, "bot", runner, "--endpoint", &model.url()]).json()
}

/// Whom each row of the queue waits for, and all that the rows say.
fn rows(world: &World) -> (Value, Value) {
    let items = world.ok(&["queue"])["items"].take();
    let waits = items.as_array().unwrap().iter().map(|it| it["waits_for"].clone()).collect();
    (waits, items.to_string().into())
}

#[test]
fn real_programs_outlast_one_fault_and_keep_a_first_conversation_through_a_pause() {
    for runner in ["claude", "codex"] {
        let (world, phase) = (World::new(), Arc::new(AtomicU64::new(0)));
        let seen = phase.clone();
        let model = Model::start(move |_| match seen.fetch_add(1, SeqCst) {
            0 => Reply::Status(500, None),
            1 => Reply::Shell("echo half-$((6 * 7))".into()),
            2..100 => Reply::Status(502, None),
            _ => say("Done."),
        });
        let record = world.ticket("Outlast it");
        let paused = turn(&world, &record, runner, &model);
        assert_eq!([&paused["outcome"], &paused["pause"]], ["paused", "outage"], "{paused}");
        assert_holds(&paused["text"], "the script refuses");

        phase.store(100, SeqCst);
        assert_eq!(turn(&world, &record, runner, &model)["outcome"], "answered");
        let resumed = model.requests().pop().unwrap();
        assert!(resumed.mentions("half-42") && resumed.mentions("Outlast it"), "{runner}");
    }
}

#[test]
fn a_cut_stream_and_an_empty_account_are_told_apart() {
    let cut = Reply::Raw("event: ping\ndata: {\"type\": \"ping\"}\n\n".into());
    let quota = json!({"error": {"type": "insufficient_quota", "code": "insufficient_quota",
        "message": "You exceeded your current quota, please check your plan and billing details."}});
    // The models outlive the sessions, so a unit whose pause lapses meets the same fault again.
    let cases = [
        ("claude", in_order(vec![cut.clone()]), "outage"),
        ("codex", in_order(vec![cut]), "outage"),
        ("codex", in_order(vec![Reply::Json(429, quota)]), "no-credit"),
    ];
    let world = World::new();
    for (runner, model, pause) in &cases {
        let record = world.ticket("Ask");
        world.ok(&["start", &record, "bot", runner, "--endpoint", &model.url()]);
        let report = &world.await_reports(&record, 1)[0];
        assert_eq!(report["pause"], *pause, "{report}");
    }
    let (mut waits, mut said) = (Value::Null, Value::Null);
    eventually("no unit that is trying again", || {
        (waits, said) = rows(&world);
        !waits.as_array().unwrap().iter().any(|it| it == "agent" || it == "node")
    });
    assert_eq!(waits, json!(["person", "clock", "clock"]), "{said}");
    assert_holds(&said, "billing details");
}

#[test]
fn a_provider_that_is_always_down_ends_in_one_row_for_a_person() {
    let (world, model) = (World::new(), in_order(vec![Reply::Status(500, None)]));
    let record = world.ticket("Down");
    for seconds in [30, 60, 120, 240, 480, 960, 1920] {
        let before = jiff::Timestamp::now().as_second();
        let until = native_turn(&world, &record, &model.url(), &[])["until"].as_i64().unwrap();
        assert!((before..=jiff::Timestamp::now().as_second()).contains(&(until - seconds)));
    }
    assert_eq!(native_turn(&world, &record, &model.url(), &[])["outcome"], "failed");
    let (waits, said) = rows(&world);
    assert_eq!(waits, json!(["person"]));
    assert_holds(&said, "down in 8 tries");
    assert_holds(&said, "answered 500");
}

#[test]
fn a_reset_time_counts_only_when_the_request_was_rejected() {
    let (world, reset) = (World::new(), jiff::Timestamp::now().as_second() + 7200);
    let claude: Value =
        serde_json::from_str(include_str!("../../runners/data/claude.json")).unwrap();
    for (status, counts) in [("rejected", true), ("allowed_warning", false)] {
        let info = json!({"status": status, "resetsAt": reset});
        let lines = [
            json!({"type": "rate_limit_event", "rate_limit_info": info}),
            json!({"type": "result", "is_error": true, "api_error_status": 429,
                "result": "You've hit your 5-hour limit"}),
        ];
        let command = ["printf", "%s\\n", &lines[0].to_string(), &lines[1].to_string()];
        let process = json!({"command": command, "output": claude["run"]["process"]["output"]});
        add_runner(&world, json!({"name": "limited", "run": {"process": process}}));
        let report = world.run(&["turn", &world.ticket("Wait"), "bot", "limited"]).json();
        assert_eq!(report["until"] == reset, counts, "{report}");
        assert_holds(&report["summary"], "5-hour limit");
    }
}

#[test]
fn a_second_runner_works_during_a_long_pause_on_every_unit_of_the_account() {
    let (world, model) = (World::new(), in_order(vec![Reply::Status(429, Some(3600))]));
    let start = |more: &[&str]| {
        let record = world.ticket("Make it 42");
        world.ok(&[&["start", &record, "bot", "--endpoint", &model.url()], more].concat());
        record
    };
    let alone = start(&[]);
    world.await_reports(&alone, 1);
    let reports = world.await_reports(&start(&["--escalate", "command:echo 42 > answer.txt"]), 2);
    let turns: Vec<_> = reports.iter().map(|it| [&it["runner"], &it["outcome"]]).collect();
    assert_eq!(json!(turns), json!([["local", "paused"], ["command", "committed"]]));
    assert_eq!(world.unit(&alone)["state"], "paused");
}

#[test]
fn the_first_runner_comes_back_when_its_pause_is_over_or_ends_sooner() {
    let hear = |unit: &mut Unit, received: i64, sender: &str, message: Option<Value>| {
        let entry = message.map(|it| format!("```json\n{it}\n```\n")).unwrap_or_default();
        let what = What::Entry { record: "r".into(), message: Parts::of(&entry).message() };
        let (hash, rank) = (received.to_string(), Rank::Trusted);
        let sender = sender.into();
        unit.hear(&Event { hash, sender, rank, rank_at_receipt: rank, received, what });
        (unit.effective_run().unwrap().process.command.concat(), unit.paused_until)
    };
    let report = |until: Option<i64>| {
        Some(json!({"ocx": "report", "v": 1, "record": "r", "login": "bot", "run": "0",
            "answers": ["0"], "outcome": until.map_or("answered", |_| "paused"), "until": until}))
    };
    let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": {"command": ["first"]},
        "escalate": {"process": {"command": ["second"]}}, "subscriptions": [{"record": "self"}]});
    let mut unit = Unit::new("r", "bot");
    hear(&mut unit, 0, "boss", Some(run));
    assert_eq!(hear(&mut unit, 1, "bot", report(Some(60))), ("first".into(), Some(60)));
    assert_eq!(hear(&mut unit, 60, "bot", report(Some(4000))), ("second".into(), None));
    let both_paused = hear(&mut unit.clone(), 70, "bot", report(Some(9000)));
    assert_eq!(both_paused, ("first".into(), Some(4000)));
    assert_eq!(hear(&mut unit, 70, "bot", report(None)), ("second".into(), None));
    assert_eq!(hear(&mut unit.clone(), 3000, "boss", None), ("second".into(), None));
    assert_eq!(hear(&mut unit, 4000, "boss", None), ("first".into(), None));
}
