use ocx2_runners::{ParsedOutput, Reader, Reading, Runner, Trouble, Usage, merge};
use serde_json::{Value, json};

pub fn reading_of(name: &str) -> Reading {
    let runner = Runner::built_in().into_iter().find(|runner| runner.name == name).unwrap();
    serde_json::from_value(runner.run["process"]["output"].clone()).unwrap()
}

/// Feeds one byte at a time, with no newline at the end.
fn hear(name: &str, lines: &[Value], before: &Usage) -> ParsedOutput {
    let mut reader = Reader::new(&reading_of(name));
    for byte in lines.iter().map(|line| format!("\r\nnot JSON\n{line}")).collect::<String>().bytes()
    {
        reader.feed(&[byte]);
    }
    reader.finish(before)
}

#[test]
fn built_in_runners_come_in_order_and_name_themselves() {
    let runners = Runner::built_in();
    let names: Vec<_> = runners.iter().map(|runner| runner.name.as_str()).collect();
    assert_eq!(names, ["claude", "codex", "opencode", "gemini", "qwen", "local", "command"]);
    assert_eq!(runners[6].preference, None);
    assert!(runners.iter().all(|runner| runner.run["process"]["runner"] == runner.name));
}

#[test]
fn a_users_file_is_refused_by_field() {
    let file = |more: Value| {
        let mut file = json!({"name": "x", "run": {"process": {"command": ["x"]}}});
        merge(&mut file, &more);
        Runner::parse(&format!("{file}\r\n"))
    };
    assert_eq!(file(json!({})).unwrap().with_model, json!({}));
    for (more, named) in [
        (json!({"v": 2}), "version 1"),
        (json!({"name": "a b"}), "name"),
        (json!({"signin": {"hosts": []}}), "hosts"),
        (json!({"access": [{}]}), "exactly one"),
        (json!({"access": [{"home": "~/a", "token": "t-"}]}), "access.token"),
        (json!({"run": 3}), "run.process.command"),
        (json!({"run": {"process": {"output": {"answer": "a=b"}}}}), "not a pick"),
    ] {
        assert!(file(more).unwrap_err().contains(named), "{named}");
    }
}

#[test]
fn usage_is_the_turns_own_even_where_the_program_counts_the_conversation() {
    let result = |cost: f64| {
        [json!({"type": "result", "is_error": false, "result": "é", "session_id": "s-1",
            "total_cost_usd": cost, "modelUsage": {"main": {"inputTokens": cost * 50.0},
                "small": {"cacheReadInputTokens": cost * 70.0}}})]
    };
    let first = hear("claude", &result(0.1), &Usage::new());
    assert_eq!((first.answer.as_str(), first.conversation.as_deref()), ("é", Some("s-1")));
    let nothing = hear("claude", &result(0.0), &first.totals);
    let second = hear("claude", &result(0.3), &nothing.totals);
    assert_eq!((second.usage["cost_usd"], second.usage["input_tokens"]), (0.2, 24.0));
    assert_eq!((second.totals["cost_usd"], second.totals["input_tokens"]), (0.3, 36.0));
    assert_eq!(hear("claude", &result(0.05), &second.totals).usage["cost_usd"], 0.05);
}

#[test]
fn errors_are_classified_by_status_or_phrase() {
    let trouble = |name, line| hear(name, &[line], &Usage::new()).trouble;
    let data = json!({"message": "m", "statusCode": 429, "responseHeaders": {"retry-after": "7"}});
    assert_eq!(
        trouble("opencode", json!({"type": "error", "error": {"data": data}})),
        Some(Trouble::RateLimited { retry_seconds: Some(7), message: "m".into() })
    );
    let failed =
        |text| trouble("codex", json!({"type": "turn.failed", "error": {"message": text}}));
    assert_eq!(failed("401 unauthorized"), Some(Trouble::SignedOut("401 unauthorized".into())));
    assert_eq!(failed("no port 4010"), Some(Trouble::Failed("no port 4010".into())));
    assert_eq!(trouble("codex", json!({"type": "error", "message": "401 Unauthorized"})), None);
}

#[test]
fn a_conversation_id_cannot_be_an_option() {
    let line = json!({"type": "thread.started", "thread_id": "--last"});
    assert_eq!(hear("codex", &[line], &Usage::new()).conversation, None);
}

#[test]
fn long_output_is_bounded_and_progress_is_one_clean_line() {
    let mut text = Reader::new(&Reading::default());
    let mut lines = Reader::new(&reading_of("opencode"));
    for _ in 0..9 {
        assert!(text.feed(&vec![b'x'; 1 << 20]).is_empty());
        assert!(lines.feed(&vec![b'x'; 1 << 20]).is_empty());
    }
    let (heard, mark) = (text.finish(&Usage::new()), "\n[5242880 bytes left out]\n");
    assert_eq!((heard.answer.len(), heard.left_out), ((4 << 20) + mark.len(), 5 << 20));
    assert!(heard.answer.contains(mark));
    let line = json!({"type": "text", "part": {"text": "a\u{1b}\nb"}});
    assert_eq!(lines.feed(format!("\n{line}\n").as_bytes()), ["a b"]);
    assert_eq!(json!(Reading::default()), json!({}));
}
