//! Reports say what the service charged: all of it, and nothing twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{add_runner, call, in_order, native_turn, say};
use crate::support::model::{Asked, Model, Reply};
use crate::support::{World, eventually, run};

const TITLE: &str = "Count every token";

#[derive(Default)]
struct Till {
    turn: AtomicU64,
    /// The answers given in this turn. Each is charged 100 tokens in and 10 out.
    answers: AtomicU64,
}

/// Starts a subagent in the way that the asking program offers, and waits for it.
fn delegate(asked: &Asked) -> Reply {
    let offers = |tool: &str| asked.tools().iter().any(|name| name == tool);
    let task = |kind| json!({"description": "Help", "prompt": "Help", "subagent_type": kind, "run_in_background": false});
    match asked.tool_results_this_turn().len() {
        _ if !asked.mentions(TITLE) => say("Helped."),
        0 if offers("Agent") => call("Agent", task("general-purpose")),
        0 if offers("task") => call("task", task("general")),
        0 if offers("spawn_agent") => call(
            "spawn_agent",
            json!({"task_name": "aide", "message": "Help", "fork_turns": "none"}),
        ),
        1 if offers("wait_agent") => call("wait_agent", json!({})),
        _ => say("Done."),
    }
}

/// Takes three turns of one conversation. The first has a subagent, and the second is refused with
/// `refusal` after one answer. `variables` are the address and key of a program that goes past the
/// proxy's meter, as one with a lent sign-in does.
fn reports_what_was_charged(runner: &str, variables: Option<[&str; 3]>, refusal: Reply) {
    let till = Arc::new(Till::default());
    let (seen, is_native) = (till.clone(), runner == "local");
    let model = Model::start(move |asked| {
        let reply = match (seen.turn.load(SeqCst), seen.answers.load(SeqCst)) {
            (0, _) => delegate(asked),
            (1, 0) if is_native => call("files", json!({})),
            (1, 0) => Reply::Shell("true".into()),
            (1, _) => return refusal.clone(),
            _ => say("Done."),
        };
        seen.answers.fetch_add(1, SeqCst);
        reply
    });
    let options = match variables {
        None => vec![format!("--endpoint={}", model.url())],
        Some([address, path, key]) => vec![
            format!("--set=sandbox.network=[\"127.0.0.1:{}\"]", model.port()),
            format!("--set=process.env.{address}={}{path}", model.url()),
            format!("--set=process.env.{key}=a-dummy-key"),
        ],
    };
    let world = World::new();
    let (record, mut prices) = (world.ticket(TITLE), Vec::new());
    let mut words = vec!["turn", &record, "bot", runner];
    words.extend(options.iter().map(String::as_str));
    for turn in 0..3 {
        till.turn.store(turn, SeqCst);
        let report = world.run(&words).json();
        let (answers, usage) = (till.answers.swap(0, SeqCst), &report["usage"]);
        let case = format!("{runner} with {variables:?}, turn {turn}: {report}");
        assert_eq!(report["outcome"] == "answered", turn != 1, "{case}");
        let tokens = (&usage["input_tokens"], &usage["output_tokens"]);
        assert_eq!(tokens, (&json!(100 * answers), &json!(10 * answers)), "{case}");
        prices.push((usage["cost_usd"].as_f64().unwrap_or(0.0) * 1e6 / answers as f64).round());
        world.post(&record, "Go on");
    }
    assert_eq!(prices, [prices[0]; 3], "the cost of one answer of {runner} with {variables:?}");
    assert_eq!(prices[0] > 0.0, !["codex", "local"].contains(&runner));
    let has_subagent = model.requests().iter().any(|asked| !asked.mentions(TITLE));
    assert_eq!(has_subagent, !is_native, "{runner}");
}

#[test]
fn each_runner_reports_what_the_service_charged() {
    let (failure, long_wait) = (Reply::Status(400, None), Reply::Status(429, Some(3600)));
    let cases = [
        ("claude", None, &long_wait),
        ("claude", Some(["ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"]), &failure),
        ("codex", None, &failure),
        ("codex", Some(["OPENAI_BASE_URL", "/v1", "CODEX_API_KEY"]), &failure),
        ("opencode:openai/gpt-4o", Some(["OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"]), &failure),
        ("local", None, &long_wait),
    ];
    for (runner, variables, refusal) in cases {
        reports_what_was_charged(runner, variables, refusal.clone());
    }
}

#[test]
fn a_gateways_cached_tokens_count_once_and_a_silent_answer_counts() {
    let usage =
        json!({"prompt_tokens": 9000, "completion_tokens": 5, "cache_read_input_tokens": 8000});
    let said = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]});
    let stream = format!("data: {said}\n\ndata: {}\n\ndata: [DONE]\n\n", json!({"usage": usage}));
    let (world, gateway) = (World::new(), in_order(vec![Reply::Raw(stream)]));
    let limit = ["--set", "limits.tokens=15000"];
    let report = native_turn(&world, &world.ticket("Cached"), &gateway.url(), &limit);
    assert_eq!(
        (&report["outcome"], &report["usage"]["input_tokens"]),
        (&json!("answered"), &json!(9000))
    );

    let silent = in_order(vec![Reply::Json(200, json!({"choices": [{"text": "x".repeat(4000)}]}))]);
    let service = format!("--set=sandbox.services.model.upstream={}", silent.url());
    let line = "curl -so /dev/null -d '{}' $URL/v1/completions";
    let more = [&service, "--set=process.env.URL=$$service.model$$", "--set=limits.tokens=500"];
    let report = world.turn(&world.ticket("Silent"), line, &more);
    assert_eq!(report["limit"], "tokens", "{report}");
    assert!(report["usage"]["output_tokens"].as_u64().unwrap() >= 1000, "{report}");
}

#[test]
fn a_turn_whose_session_is_killed_still_reports_its_tokens() {
    let (world, model) = (World::new(), in_order(vec![say("Hello")]));
    let record = world.ticket("Killed");
    let line = "curl -so /dev/null -d '{}' $URL/v1/messages; test -e ~/asked || { touch ~/asked; sleep 60; }";
    let service = format!("--set=sandbox.services.model.upstream={}", model.url());
    let words = [
        "turn",
        &record,
        "bot",
        "--program",
        line,
        &service,
        "--set=process.env.URL=$$service.model$$",
    ];
    let mut session = world.command(&words).spawn().unwrap();
    eventually("a request", || !model.requests().is_empty());
    eventually("its answer", || world.place(&record, "bot").join("home/asked").exists());
    session.kill().and_then(|()| session.wait()).unwrap();
    run(&mut world.command(&words), b"").exits(0);
    let reports = world.reports(&record);
    let said: Vec<_> =
        reports.iter().map(|it| [&it["outcome"], &it["usage"]["input_tokens"]]).collect();
    assert_eq!(json!(said), json!([["interrupted", 100], ["answered", 100]]));
}

#[test]
fn a_turn_that_is_cut_off_in_its_check_reports_its_cost_and_the_next_one_does_not() {
    let world = World::with(&[("a", "")], "sleep 600");
    let output = json!({"answer": "text", "usage": {"cost_usd": ["cost"]}});
    let line = r#"[ -e ~/paid ] && touch ~/again && sleep 600; touch ~/paid b; echo '{"text": "Hi", "cost": 3.5}'"#;
    let process = json!({"command": ["sh", "-c", line], "output": output});
    add_runner(&world, json!({"name": "paid", "run": {"process": process}}));
    let record = world.ticket("Cut off");
    let place = world.place(&record, "bot");
    world.ok(&["start", &record, "bot", "paid"]);
    eventually("the check", || place.join("usage.json").exists());
    world.ok(&["restart", &record, "bot"]);
    eventually("the next turn", || place.join("home/again").exists());
    world.ok(&["down"]);
    let reports = world.reports(&record);
    let said: Vec<_> =
        reports.iter().map(|it| [&it["outcome"], &it["usage"]["cost_usd"]]).collect();
    assert_eq!(json!(said), json!([["interrupted", 3.5], ["interrupted", null]]));
}

#[test]
fn activity_holds_what_helpers_spent_and_counts_landings_beyond_its_list() {
    let world = World::with(&[("a", "")], "true");
    let output =
        json!({"answer": "text", "usage": {"input_tokens": ["tokens"], "cost_usd": ["cost"]}});
    let command = ["echo", r#"{"text": "Hi", "tokens": 700, "cost": 3.5}"#];
    add_runner(
        &world,
        json!({"name": "paid", "run": {"process": {"command": command, "output": output}}}),
    );
    for file in ["b", "c"] {
        let record = world.ticket("Helped");
        let report = world.turn(
            &record,
            &format!("ocx2 handoff Help; touch {file}"),
            &["--handoff=aide=paid"],
        );
        let checkin = report["checkin"].as_str().unwrap();
        world.ok(&["audit", checkin, "pass", "Fine"]);
        world.ok(&["land", checkin]);
    }
    let period = world.ok(&["activity", "--limit", "1"]);
    let spent: Vec<&Value> =
        ["turns", "input_tokens", "cost_usd"].iter().map(|name| &period["spent"][name]).collect();
    assert_eq!(json!(spent), json!([2, 1400, 7.0]));
    assert_eq!((&period["landed"], period["done"].as_array().unwrap().len()), (&json!(2), 1));

    world.ok(&["node", "--set", r#"daily_tokens={"aide": 1000}"#]);
    let report = world.turn(&world.ticket("Spent"), "ocx2 handoff Help", &["--handoff=aide=paid"]);
    super::assert_holds(&report["text"], "has spent its");
}
