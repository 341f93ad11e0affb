//! What turns use, and what happens when a provider says to wait or to sign in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{add_runner, assert_holds, in_order, native_turn, say};
use crate::support::model::{Model, Reply};
use crate::support::{World, eventually, run};

#[test]
fn status_sums_each_turns_own_usage_by_login_and_runner() {
    let (world, model) = (World::new(), in_order(vec![say("Hello")]));
    // Like some agent programs, it counts its whole conversation.
    let line = r#"echo >> ~/turns; n=$(wc -l < ~/turns)
        echo "{\"text\": \"Hi\", \"id\": \"c\", \"tokens\": ${n}00, \"cost\": 0.$n}""#;
    let output = json!({
        "answer": "text", "conversation": "id", "cumulative": ["input_tokens", "cost_usd"],
        "usage": {"input_tokens": ["tokens"], "cost_usd": ["cost"]},
    });
    let process =
        json!({"command": ["sh", "-c", line], "resume": ["sh", "-c", line], "output": output});
    add_runner(&world, json!({"name": "paid", "run": {"process": process}}));
    let record = world.ticket("Talk");
    for _ in 0..3 {
        let report = world.ok(&["turn", &record, "bot", "paid"]);
        assert_eq!(report["usage"], json!({"input_tokens": 100, "cost_usd": 0.1}));
    }
    world.ok(&["turn", &record, "ann", "paid"]);
    native_turn(&world, &record, &model.url(), &[]);
    let row = |login, runner, turns, input, output, cost: Option<f64>| {
        json!({"login": login, "runner": runner, "turns": turns, "input_tokens": input,
            "output_tokens": output, "cost_usd": cost, "unknown_costs": u8::from(cost.is_none())})
    };
    let sums = [
        row("ann", "paid", 1, 100, 0, Some(0.1)),
        row("bot", "local", 1, 100, 10, None),
        row("bot", "paid", 3, 300, 0, Some(0.3)),
    ];
    assert_eq!(world.ok(&["status"])["usage"], json!(sums));
}

#[test]
fn a_rate_limit_pauses_every_unit_on_the_account_and_no_other() {
    let (world, limited) = (World::new(), in_order(vec![Reply::Status(429, Some(3600))]));
    let free = in_order(vec![say("Hello")]);
    let start = |title, model: &Model| {
        let record = world.ticket(title);
        world.ok(&["start", &record, "bot", "--endpoint", &model.url()]);
        record
    };
    let before = jiff::Timestamp::now().as_second();
    let paused = &world.await_reports(&start("First", &limited), 1)[0];
    assert_eq!((&paused["outcome"], &paused["answers"]), (&json!("paused"), &json!([])));
    assert!(paused["until"].as_i64().unwrap() >= before + 3600);

    let second = start("Second", &limited);
    assert_eq!(world.await_reports(&start("Third", &free), 1)[0]["outcome"], "answered");
    assert_eq!(world.unit(&second)["state"], "paused");
    world.run(&["wait", &second]).exits(1);
    assert_eq!((limited.requests().len(), world.reports(&second).len()), (1, 0));
}

#[test]
fn a_pause_lifts_by_itself_having_used_no_attempt_and_lost_no_input() {
    let is_limited = Arc::new(AtomicBool::new(true));
    let limited = is_limited.clone();
    let model = Model::start(move |asked| match asked.tool_results_this_turn().len() {
        _ if limited.load(Ordering::SeqCst) => Reply::Status(429, Some(1)),
        0 => super::call("edit", json!({"path": "answer.txt", "new": "43\n"})),
        _ => say("Done"),
    });
    let world = World::new();
    let record = world.ticket("Make it 42");
    world.ok(&["start", &record, "bot", "--endpoint", &model.url(), "--set", "limits.attempts=1"]);
    world.await_reports(&record, 2);
    let meanwhile = world.post(&record, "Written during the pause");
    is_limited.store(false, Ordering::SeqCst);

    let red = || -> Vec<_> {
        world.reports(&record).into_iter().filter(|it| it["outcome"] != "paused").collect()
    };
    eventually("the turn and its one more attempt", || red().len() >= 2);
    let red = red();
    assert!(red.iter().all(|it| it["outcome"] == "check-failed"), "{red:?}");
    let answered: Vec<_> = red.iter().flat_map(|it| it["answers"].as_array().unwrap()).collect();
    assert!(answered.contains(&&red[0]["run"]) && answered.contains(&&json!(meanwhile)));
}

#[test]
fn with_no_stated_time_each_pause_is_twice_the_last() {
    let (world, model) = (World::new(), in_order(vec![Reply::Status(429, None)]));
    let record = world.ticket("Wait");
    for seconds in [30, 60, 120] {
        let before = jiff::Timestamp::now().as_second();
        let until = native_turn(&world, &record, &model.url(), &[])["until"].as_i64().unwrap();
        assert!((before..=jiff::Timestamp::now().as_second()).contains(&(until - seconds)));
    }
}

#[test]
fn a_refused_key_pauses_and_says_how_to_give_a_good_one() {
    let (world, model) = (World::new(), in_order(vec![Reply::Status(401, None)]));
    let keyless = native_turn(&world, &world.ticket("No key"), &model.url(), &[]);
    assert_eq!(keyless["outcome"], "paused");
    assert_holds(&keyless["text"], "sandbox.services.model.secret");

    run(&mut world.command(&["secret", "set", "LAB"]), b"an-expired-test-key").exits(0);
    let keyed = ["--set", "sandbox.services.model.secret=LAB"];
    let report = native_turn(&world, &world.ticket("Old key"), &model.url(), &keyed);
    assert_eq!((&report["outcome"], &report["answers"]), (&json!("paused"), &json!([])));
    assert_holds(&report["text"], "ocx2 secret set LAB");
}
