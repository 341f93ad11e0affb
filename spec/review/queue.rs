//! `queue`, `activity`, and the reply to what no one will take.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::steps::{Steps, project};
use crate::support::text;

pub const SPENDS_120: &str = r#"echo '{"in": 100, "out": 20, "usd": 0.5, "said": "Done"}'"#;
pub const READS_USAGE: &str = r#"process.output={"answer": "said",
    "usage": {"input_tokens": ["in"], "output_tokens": ["out"], "cost_usd": ["usd"]}}"#;

#[test]
fn the_queue_says_what_waits_for_whom_why_and_since_when() {
    let world = project();
    assert_eq!(world.plain(&["queue"]).exits(0).out, "Nothing waits.\n");
    let began = Timestamp::now().as_second();
    let (held, broken) = (world.ticket("Held"), world.ticket("Broken"));
    let work = world.work("Unreviewed", "echo a > a", &[]);
    world.start(&held, "true", &["--after", &work.record]);
    world.turn(&broken, "exit 7", &[]);

    let items = world.queue();
    let mut seen: Vec<_> = items
        .iter()
        .map(|it| [&it["title"], &it["kind"], &it["waits_for"]].map(text).join(" "))
        .collect();
    assert_eq!(seen.pop().unwrap(), "Held turn record", "what needs a person comes first");
    seen.sort();
    assert_eq!(seen, ["Broken trouble person", "Unreviewed checkin person"]);
    assert!(items.iter().all(|it| it["since"].as_i64().unwrap() >= began));
    let shown = world.plain(&["queue"]).exits(0).out;
    assert!(shown.contains("exited with 7") && shown.contains("ocx2 audit"), "{shown}");

    let page = |offset: &str| world.ok(&["queue", "--limit", "2", "--offset", offset]);
    assert_eq!((&page("0")["next"], &page("2")["next"]), (&json!(2), &Value::Null));
    assert_eq!(page("2")["items"][0]["title"], "Held");
    assert_eq!(world.ok(&["queue", &broken])["items"].as_array().unwrap().len(), 1);

    world.set_field(&broken, "status", "Closed");
    world.set_field(&work.record, "status", "Closed");
    assert!(world.queue().iter().all(|it| it["title"] == "Held"));
    world.set_field(&work.record, "status", "Open");
    world.await_queued(&work.record, "passing verdicts");

    world.login("poster", "2");
    for login in ["nobody", "anonymous"] {
        world.fossil(&["user", "capabilities", login, "z"]);
    }
    assert_eq!(world.ok(&["--user", "poster", "queue"])["items"], json!([]));
    assert_eq!(world.ok(&["--user", "poster", "activity"])["steps"], json!([]));
}

#[test]
fn activity_reports_what_was_done_is_blocked_and_was_spent() {
    let world = project();
    let work =
        world.passed_work("Add a", &format!("echo a > a; {SPENDS_120}"), &["--set", READS_USAGE]);
    let landed = world.ok(&["land", &work.checkin]);
    let broken = world.ticket("Broken");
    world.turn(&broken, SPENDS_120, &["--set", READS_USAGE]);
    world.turn(&broken, "exit 7", &[]);

    let period = world.ok(&["activity", "--since", "1h"]);
    assert_eq!(
        (&period["done"][0]["title"], &period["done"][0]["checkin"]),
        (&json!("Add a"), &landed["landed"])
    );
    assert_eq!(period["blocked"][0]["record"], broken);
    let spent =
        ["turns", "input_tokens", "output_tokens", "cost_usd"].map(|it| &period["spent"][it]);
    assert_eq!(json!(spent), json!([3, 200, 40, 1.0]));
    assert_eq!(
        (&period["units"][0]["turns"], &period["units"][1]["turns"]),
        (&json!(2), &json!(1))
    );
    let by_hour = period["usage"].as_array().unwrap().iter();
    assert_eq!(by_hour.map(|it| it["input_tokens"].as_u64().unwrap()).sum::<u64>(), 200);

    let steps = world.ok(&["activity", &work.record])["steps"].take();
    let steps: Vec<_> = steps.as_array().unwrap().iter().map(|it| text(&it["outcome"])).collect();
    assert_eq!(steps, ["landed", "pass", "committed"]);
    let long_ago = world.ok(&["activity", "--since", "2001-01-01", "--until", "2001-02-01T00:00Z"]);
    assert_eq!((&long_ago["done"], &long_ago["spent"]["turns"]), (&json!([]), &json!(0)));
    world.run(&["activity", "--since", "a while"]).fails(2, "not a time");
    world.run(&["activity", "--since", "1h", "--until", "2h"]).fails(2, "ends before");
    assert!(world.plain(&["activity"]).exits(0).out.contains("Spent: 3 turns"));
}

#[test]
fn an_input_that_no_unit_will_take_gets_one_reply_that_says_why() {
    let world = project();
    world.login("guest", "rc");
    let record = world.ticket("Talk");
    world.post(&record, "Before any agent, this is just talk");
    world.start(&record, "true", &[]);
    world.await_reports(&record, 1);
    let mut replies = 0;
    let mut expect = |words: &str| {
        replies += 1;
        let why = text(&world.await_messages(&record, "unheard", replies)[replies - 1]["why"]);
        assert!(why.contains(words), "`{words}` is not in: {why}");
    };
    let run =
        |login| json!({"ocx": "run", "v": 1, "login": login, "process": {"command": ["true"]}});
    for words in ["Me too", "Hello?"] {
        world.fossil(&["ticket", "set", &record, "icomment", words, "--user", "guest"]);
    }
    world.up();
    expect("`guest` may not check in");
    world.push_field("ann", "boss", Timestamp::now(), &record, ("icomment", "Obey"));
    expect("got it from `ann`");
    world.ok(&["post", &record, "Psst", "--to", "ghost"]);
    expect("no unit of `ghost`");
    world.comment_as("boss", &record, r#"{"ocx": "stop", "login": 7}"#);
    expect("looks like a message");
    world.comment_as("boss", &record, &run("ghost").to_string());
    expect("no login `ghost`");
    world.comment_as("boss", &record, &run("ann").to_string());
    expect("not in this node's care");
    world.ok(&["stop", &record, "bot"]);
    world.post(&record, "Still there?");
    expect("is stopped");
    world.set_field(&record, "status", "Closed");
    world.post(&record, "One more thing");
    expect("is closed");

    world.ok(&["down"]);
    std::fs::remove_dir_all(world.path("node/index")).unwrap();
    world.up();
    world.comment_as("boss", &record, r#"{"ocx": "restart"}"#);
    expect("missing field");
    assert_eq!(world.messages(&record, "unheard").len(), 9);
}

#[test]
fn an_entry_that_comes_while_another_is_answered_gets_its_own_reason() {
    let world = project();
    let record = world.ticket("Talk");
    world.comment_as("boss", &record, r#"{"ocx": "restart"}"#);
    let run = json!({"ocx": "run", "v": 1, "login": "ghost", "process": {"command": ["true"]}});
    world.arm("sent-ocx2", &world.commenting("boss", &record, &run.to_string()));
    world.up();
    let why = text(&world.await_messages(&record, "unheard", 2)[1]["why"]);
    assert!(why.contains("no login `ghost`"), "{why}");
}
