use std::fs;

use serde_json::{Value, json};

use super::{assert_has, comment, create, run_of};
use crate::support::{World, eventually, text};

/// Runs until the test lets it go.
const HELD: &str = "until [ -e /ocx2/home/go ]; do sleep .05; done";

fn waiting_for(subscription: Value) -> Value {
    json!({"process": {"waits": true}, "subscriptions": [subscription]})
}

fn home_file(world: &World, record: &str, name: &str) -> String {
    fs::read_to_string(world.place(record, "bot").join("home").join(name)).unwrap_or_default()
}

#[test]
fn another_records_entries_start_the_process_if_their_sender_is_listed() {
    let world = World::new();
    world.up();
    let other = world.ticket("Other");
    world.login("ann", "v");
    world.login("guest", "rc");
    let mut run = run_of("cat", waiting_for(json!({"record": other, "from": "guest"})));
    run["process"]["input"] = "json".into();
    let (record, _) = create(&world, &run);
    world.post(&record, "on its own record");
    comment(&world, &other, "ann", "from ann");
    comment(&world, &other, "guest", "from $$home$$ guest");
    let report = &world.await_reports(&record, 1)[0];
    let heard: Value = serde_json::from_str(&text(&report["text"])).unwrap();
    let (sender, words) = (&heard["sender"], &heard["text"]);
    assert_eq!((sender, words), (&json!("guest"), &json!("from $$home$$ guest")));
    assert_eq!(heard["record"], other);
    assert_eq!(world.ok(&["wait", &record])["report"]["answers"][1], heard["hash"]);
}

#[test]
fn each_checkin_of_a_branch_gets_a_turn_at_its_own_tree_in_order() {
    let world = World::new();
    let url = world.up();
    let (record, _) =
        create(&world, &run_of("cat answer.txt", waiting_for(json!({"branch": "trunk"}))));
    world.login("ann", "v");
    world.checkout(&url, "ann");
    for (words, branch) in [("once", None), ("three", None), ("elsewhere", Some("side"))] {
        world.write("ann/answer.txt", words);
        let branch = branch.into_iter().flat_map(|branch| ["--branch", branch]);
        let commit: Vec<_> =
            ["commit", "--nosync", "-m", words].into_iter().chain(branch).collect();
        world.fossil_in("ann", &commit).exits(0);
    }
    world.fossil_in("ann", &["push"]).exits(0);
    world.await_reports(&record, 2);
    world.ok(&["wait", &record]);
    let said: Vec<_> = world.reports(&record).iter().map(|report| text(&report["text"])).collect();
    assert_eq!(said, ["once", "three"]);
}

#[test]
fn a_schedule_fires_and_all_that_it_missed_fires_once() {
    let world = World::new();
    let (record, _) = create(&world, &run_of("cat", waiting_for(json!({"schedule": "1s"}))));
    assert_has(&world.await_reports(&record, 2)[1]["text"], "The schedule fired at");
    world.ok(&["stop", &record, "bot"]);
    let times = || -> Vec<i64> {
        world.reports(&record).iter().filter_map(|report| report["scheduled"].as_i64()).collect()
    };
    let before = times();
    let awake = before.last().unwrap() + 4;
    eventually("four periods", || jiff::Timestamp::now().as_second() >= awake);
    world.ok(&["restart", &record, "bot"]);
    eventually("another firing", || times().len() > before.len());
    assert!(times()[before.len()] >= awake, "{:?}", times());
}

#[test]
fn cron_fields_are_read_in_utc_and_a_week_asleep_is_one_firing() {
    use ocx2_protocol::schedule::{due, next};
    let (day, nine) = (86_400, 9 * 3_600);
    assert_eq!(next("0 9 * * *", 0), Some(nine));
    assert_eq!(due("0 9 * * *", 0, nine - 1), None);
    let woke = due("0 9 * * *", 0, 7 * day).unwrap();
    assert_eq!(next("0 9 * * *", woke), Some(7 * day + nine));
    assert_eq!(due("15m", 0, day + 10), Some(day));
    for wrong in ["", "0s", "-5m", "soon", "0 0 30 2 *"] {
        assert_eq!(next(wrong, 0), None, "{wrong}");
    }
}

#[test]
fn one_process_is_fed_from_two_records_in_the_hubs_order_until_a_new_run() {
    let world = World::new();
    let other = world.ticket("Other");
    let fed = json!({"subscriptions": [{"record": "self", "feed": true}, {"record": other, "feed": true}]});
    let (record, message) = create(&world, &run_of("tee /ocx2/home/heard", fed.clone()));
    let mut inputs = vec![message];
    for number in 0..6 {
        inputs.push(world.post([&record, &other][number % 2], &number.to_string()));
    }
    eventually("six lines", || home_file(&world, &record, "heard") == "0\n1\n2\n3\n4\n5\n");
    assert!(world.reports(&record).is_empty());

    world.post(&record, &run_of("echo second", fed).to_string());
    let reports = world.await_reports(&record, 2);
    assert_eq!((&reports[0]["answers"], &reports[1]["text"]), (&json!(inputs), &json!("second")));
}

#[test]
fn a_schedule_feeds_a_running_process() {
    let world = World::new();
    let fed = json!({"subscriptions": [{"schedule": "1s", "feed": true}]});
    let (record, _) = create(&world, &run_of("head -n 2", fed));
    let report = &world.await_reports(&record, 1)[0];
    assert_eq!(text(&report["text"]).matches("The schedule fired").count(), 2, "{report}");
}

#[test]
fn a_process_that_stops_reading_loses_nothing_and_blocks_no_one() {
    let world = World::new();
    world.up();
    let line = format!(
        "if [ -e /ocx2/home/go ]; then head -n 1 | wc -c; else echo deaf > /ocx2/home/state; {HELD}; fi"
    );
    let fed = json!({"subscriptions": [{"record": "self", "feed": true}]});
    let (record, message) = create(&world, &run_of(&line, fed));
    eventually("its start", || home_file(&world, &record, "state") == "deaf\n");
    // The first is more than a pipe holds.
    let inputs = [200_000, 1, 2].map(|size| world.post(&record, &"x".repeat(size)));

    let neighbour = json!({"login": "neighbour", "subscriptions": [{"record": "self"}]});
    world.write("neighbour.json", run_of("echo free", neighbour).to_string());
    world.ok(&["create", &record, "--from", "neighbour.json"]);
    assert_eq!(world.await_reports(&record, 1)[0]["text"], "free");

    fs::write(world.place(&record, "bot").join("home/go"), "").unwrap();
    let reports = world.await_reports(&record, 5);
    assert_eq!(reports[1]["answers"], json!([message]));
    for (report, (input, size)) in reports[2..].iter().zip(inputs.iter().zip(["200001", "2", "3"]))
    {
        assert_eq!((&report["answers"], &report["text"]), (&json!([input]), &json!(size)));
    }
}

#[test]
fn a_terminal_is_still_fed_after_200_entries_and_after_its_run_is_renewed() {
    let world = World::new();
    let (record, line) = (world.ticket("Typing"), "echo ready > ~/state; sed -n '/last/q'");
    world.ok(&["launch", "shell", "--record", &record, "--login", "bot", "--program", line]);
    eventually("its start", || home_file(&world, &record, "state") == "ready\n");
    world.ok(&["settings", "run.limits.processes=500"]);
    assert_eq!(world.ok(&["renew"])["renewed"][0]["login"], "bot");
    (0..205).for_each(|number| comment(&world, &record, "boss", &number.to_string()));
    world.post(&record, "last");
    assert_eq!(world.await_reports(&record, 1)[0]["answers"].as_array().unwrap().len(), 207);
}

#[test]
fn a_run_that_is_posted_by_hand_is_refused_if_it_names_what_could_have_no_effect() {
    let world = World::new();
    world.up();
    // This makes the login `bot`.
    create(&world, &run_of("true", json!({})));
    let helper = json!({"process": {"command": ["true"]}});
    for (layers, words) in [
        (json!({"subscriptions": [{"record": "ab".repeat(20)}]}), "subscriptions.record"),
        (json!({"process": {"tools": ["serch"]}}), "no tool `serch`"),
        (
            json!({"process": {"tools": []}, "handoff": {"aide": helper}}),
            "does not grant `handoff`",
        ),
        (json!({"handoff": {"boss": helper}}), "is an admin"),
    ] {
        let record = world.ticket("By hand");
        comment(&world, &record, "boss", &format!("```json\n{}\n```", run_of("true", layers)));
        let report = &world.await_reports(&record, 1)[0];
        assert_eq!(report["outcome"], "refused");
        assert_has(&report["text"], words);
    }
}
