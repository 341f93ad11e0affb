//! Subtasks for helpers, and a second runner for work that the first cannot do.

use serde_json::json;

use super::{add_runner, assert_holds, attachment, call, in_order, native_turn, say, the_fix};
use crate::support::model::Reply;
use crate::support::{World, eventually, processes_with, text};

#[test]
fn a_local_model_does_a_subtask_under_its_own_login() {
    let (world, model) = (World::new(), in_order(vec![the_fix(), say("I wrote 42.")]));
    add_runner(&world, json!({"name": "small", "extends": "local", "endpoint": model.url()}));
    let record = world.ticket("A title that the helper never sees");
    let grants =
        ["--handoff", "aide=small", "--set", r#"handoff.aide.process.tools=["read","edit"]"#];
    let report = world.turn(&record, "ocx2 handoff 'Write 42'", &grants);
    assert_eq!((&report["outcome"], &report["login"]), (&json!("committed"), &json!("bot")));
    assert_holds(&report["text"], "I wrote 42.\n\nChanged: answer.txt");

    let asked = &model.requests()[0];
    assert_eq!(asked.tools(), ["read", "edit"]);
    assert!(asked.mentions("Write 42") && !asked.mentions("never sees"));
    let handoff = &world.messages(&record, "handoff")[0];
    assert_eq!((&handoff["from"], &handoff["files"]), (&json!("bot"), &json!(["answer.txt"])));
    assert_holds(&handoff["text"], "Write 42");
    assert!(attachment(&world, handoff, "handoff.log").contains("tool_calls"));
    let sender = "SELECT login FROM ticketchng WHERE icomment LIKE '%handed off%'";
    assert_eq!(world.sql(sender), ["aide"]);

    let used = &world.ok(&["status"])["usage"][0];
    assert_eq!(
        (&used["login"], &used["runner"], &used["input_tokens"]),
        (&json!("aide"), &json!("small"), &json!(200))
    );
    assert_eq!(world.unit(&record)["state"], "idle");
    world.ok(&["verify", &record]);
}

#[test]
fn a_helper_has_only_its_grants_and_only_listed_helpers_are_taken() {
    let world = World::new();
    let helper = "--handoff=aide=command:exec 2>&1; echo $USER; echo 42 > answer.txt
        ocx2 read answer.txt; ocx2 check; echo check=$?; ocx2 handoff more; echo handoff=$?; ls ~";
    let line = "touch ~/mine; ocx2 handoff Try; ocx2 handoff Try --to other 2>&1; echo other=$?";
    let more = [helper, "--set", r#"handoff.aide.process.tools=["read","handoff"]"#];
    let report = world.turn(&world.ticket("Bounds"), line, &more);
    assert_eq!(report["outcome"], "answered", "{report}");
    for said in ["aide\n", "Read-only", "41\n", "check=3", "handoff=3", "helpers: aide", "other=3"]
    {
        assert_holds(&report["text"], said);
    }
    assert!(!text(&report["text"]).contains("mine"));
    let alone = world.turn(&world.ticket("Alone"), "ocx2 handoff Try 2>&1; true", &[]);
    assert_holds(&alone["text"], "lists no helper");
}

#[test]
fn the_native_runner_hands_off_and_hears_of_a_failure() {
    let model = in_order(vec![call("handoff", json!({"text": "Try"})), say("It would not.")]);
    let (world, helper) = (World::new(), ["--handoff", "aide=command:echo no luck >&2; exit 7"]);
    let record = world.ticket("Delegate");
    assert_eq!(native_turn(&world, &record, &model.url(), &helper)["outcome"], "answered");
    let result = &model.requests()[1].tool_results_this_turn()[0];
    assert!(result.contains("exited with 7") && result.contains("no luck"), "{result}");
    assert_eq!(world.messages(&record, "handoff")[0]["outcome"], "failed");
}

#[test]
fn a_helpers_pause_calls_and_refused_hosts_are_recorded() {
    let world = World::new();
    for (status, pause) in [(401, "signed-out"), (429, "rate-limit")] {
        let model = in_order(vec![call("check", json!({})), Reply::Status(status, None)]);
        add_runner(&world, json!({"name": "small", "extends": "local", "endpoint": model.url()}));
        let record = world.ticket("Refused");
        let report = world.turn(&record, "ocx2 handoff Try; true", &["--handoff=aide=small"]);
        assert_holds(&report["text"], "the script refuses");
        let handoff = &world.messages(&record, "handoff")[0];
        assert_eq!([&handoff["outcome"], &handoff["pause"]], ["paused", pause]);
        assert_eq!(handoff["usage"]["input_tokens"], 100);
        assert!(attachment(&world, handoff, "calls.jsonl").contains("check"), "{handoff}");
        world.ok(&["verify", &record]);
    }
    let record = world.ticket("Fenced");
    let helper = [
        "--handoff=aide=command:curl -s https://unlisted.invalid; true",
        r#"--set=handoff.aide.sandbox.network=["listed.invalid:443"]"#,
    ];
    world.turn(&record, "ocx2 handoff Try", &helper);
    let handoff = &world.messages(&record, "handoff")[0];
    assert_eq!(handoff["refused_hosts"], json!(["unlisted.invalid:443"]));
    assert_holds(&handoff["text"], "handoff.aide.sandbox.network=");
}

#[test]
fn a_helpers_tokens_are_recorded_once_after_its_callers_session_is_killed() {
    let (world, model) = (World::new(), in_order(vec![say("Hello")]));
    let record = world.ticket("Killed");
    let helper = [
        "--handoff=aide=command:curl -so /dev/null -d '{}' $URL/v1/messages; touch ~/asked; sleep 60",
        &format!("--set=handoff.aide.sandbox.services.model.upstream={}", model.url()),
        "--set=handoff.aide.process.env.URL=$$service.model$$",
    ];
    let words = [&["turn", &record, "bot", "--program", "ocx2 handoff Try"], &helper[..]].concat();
    let mut session = world.command(&words).spawn().unwrap();
    eventually("a request", || !model.requests().is_empty());
    eventually("its answer", || world.place(&record, "bot").join("handoff/home/asked").exists());
    session.kill().and_then(|()| session.wait()).unwrap();
    for _ in 0..2 {
        world.turn(&record, "true", &[]);
    }
    let handoffs = world.messages(&record, "handoff");
    let said: Vec<_> =
        handoffs.iter().map(|it| [&it["outcome"], &it["usage"]["input_tokens"]]).collect();
    assert_eq!(json!(said), json!([["interrupted", 100]]));
}

#[test]
fn stopping_a_unit_ends_its_helper() {
    let (world, sleeper) = (World::new(), format!("sleep 600.{}", std::process::id()));
    let record = world.ticket("Slow");
    world.start(&record, "ocx2 handoff Sleep", &["--handoff", &format!("aide=command:{sleeper}")]);
    eventually("the helper", || !processes_with(&sleeper).is_empty());
    world.ok(&["stop", &record, "bot"]);
    assert_eq!(world.await_reports(&record, 1)[0]["outcome"], "interrupted");
    eventually("the helper's end", || processes_with(&sleeper).is_empty());
}

#[test]
fn spent_attempts_escalate_with_the_tree_and_the_thread() {
    let read = call("read", json!({"path": "notes.txt"}));
    let (world, model) = (World::new(), in_order(vec![read, the_fix(), say("Took over.")]));
    add_runner(&world, json!({"name": "big", "extends": "local", "endpoint": model.url()}));
    let record = world.ticket("Make it 42");
    let more = ["--escalate", "big", "--set", "limits.attempts=1"];
    world.start(&record, "echo tried >> notes.txt; echo I am out of ideas", &more);
    let reports = world.await_reports(&record, 3);
    let turns: Vec<_> = reports.iter().map(|it| json!([it["runner"], it["outcome"]])).collect();
    let red = json!(["command", "check-failed"]);
    assert_eq!(turns, [red.clone(), red, json!(["big", "committed"])]);
    assert_eq!(reports[2]["files"], json!(["answer.txt", "notes.txt"]));
    let asked = &model.requests()[1];
    assert!(asked.mentions("tried\ntried") && asked.mentions("I am out of ideas"));
}

#[test]
fn a_runner_that_gives_up_escalates_once() {
    let world = World::new();
    let record = world.ticket("Hard");
    world.start(&record, "exit 1", &["--escalate", "command:echo second >&2; exit 1"]);
    world.await_reports(&record, 2);
    assert_holds(&world.run(&["wait", &record]).exits(1).json()["text"], "second");
    assert_eq!(world.reports(&record).len(), 2);
}
