use std::sync::atomic::{AtomicUsize, Ordering};

use ocx2_runners::{ParsedOutput, Trouble, native::Options};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::model::{Model, Reply};

const CODE: &str = "twice() {\r\n  result = 3\r\n}\r\n";

fn desk() -> Desk {
    Desk::new(&[("code", CODE), ("tests/t", "twice() {\n  result = 9\n}")], {
        "grep -q '= 4' code || { echo twice is wrong; false; }"
    })
}

fn at(model: &Model) -> Options {
    Options { endpoint: model.url() + "/v1", model: "m".into(), ..Options::default() }
}

/// The last reply repeats.
fn in_order(replies: Vec<Reply>) -> Model {
    let next = AtomicUsize::new(0);
    Model::start(move |_| {
        replies[next.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone()
    })
}

fn say(text: &str) -> Reply {
    Reply::Say(text.into())
}

fn edit(old: &str, new: &str) -> Reply {
    Reply::Call("edit".into(), json!({"path": "code", "old": old, "new": new}))
}

fn raw_call(name: &str, arguments: &str, finish: Value) -> Reply {
    let call = json!({"index": 0, "function": {"name": name, "arguments": arguments}});
    let chunk = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": finish}]});
    Reply::Raw(format!("data: {chunk}\r\n\r\n"))
}

fn failure(heard: ParsedOutput) -> String {
    match heard.trouble {
        Some(Trouble::Failed(why) | Trouble::Outage(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_red_check_is_fed_back_and_the_next_turn_remembers() {
    let as_text = r#"<tool_call>{"name": "read", "arguments": {"path": "code"}}</tool_call>"#;
    let model = in_order(vec![say(as_text), edit("3", "5"), say("no"), edit("5", "4"), say("yes")]);
    let mut desk = desk();
    let keyed = Options { key: Some("k".into()), ..at(&model) };
    let heard = desk.turn(keyed, "# Thread\nchatter\n# Answer these\nfirst task");
    assert_eq!((heard.answer.as_str(), heard.usage["input_tokens"]), ("yes", 500.0));
    assert_eq!(desk.file("code"), CODE.replace('3', "4"));
    let asked = model.requests();
    assert_eq!(asked[0].headers["authorization"], "Bearer k");
    assert_eq!(asked[1].tool_results_this_turn(), [CODE.replace('\r', "")]);
    assert!(asked[0].mentions("chatter") && asked[3].mentions("twice is wrong"));

    let cut_short = json!({"type": "message", "message": {"role": "assistant", "tool_calls": [7]}});
    desk.printed.extend(format!("{cut_short}\n{{\"type\": \"mess\n").bytes());
    assert_eq!(desk.turn(at(&model), "second task").usage["output_tokens"], 10.0);
    let messages =
        |n: usize| model.requests()[n].body["messages"].as_array().unwrap()[1..].to_vec();
    let more = [("assistant", "yes"), ("user", "second task")];
    let more = more.map(|(role, content)| json!({"role": role, "content": content}));
    assert_eq!(messages(5)[0]["content"], "first task");
    assert_eq!(messages(5)[1..], [&messages(4)[1..], &more].concat());
    let system = |n: usize| model.requests()[n].body["messages"][0].clone();
    assert_eq!(system(0), system(5), "a server's cache of the tools would be lost");
}

#[test]
fn a_model_that_only_shows_code_is_told_once_that_nothing_was_saved() {
    let code = "Like this:\n```\nresult = 4\n```";
    for (replies, reminders, result, answer) in [
        (vec![say(code), edit("3", "4"), say("Saved.")], 1, "4", "Saved."),
        (vec![say(code), say("I meant no change.")], 1, "3", code),
        (vec![say(code)], 1, "3", code),
        (vec![edit("3", "4"), say(code)], 0, "4", code),
        (vec![say("It is 3.")], 0, "3", "It is 3."),
    ] {
        let (model, mut desk) = (in_order(replies), desk());
        assert_eq!(desk.turn(at(&model), "task").answer, answer);
        let last = model.requests().pop().unwrap().body.to_string();
        assert_eq!(last.matches("code in a reply is not saved").count(), reminders);
        assert_eq!(desk.file("code"), CODE.replace('3', result));
    }
}

/// SmolLM3-3B writes its calls so.
#[test]
fn a_reply_that_runs_on_after_a_bare_call_is_that_call() {
    let call = |name: &str| format!(r#"{{"name": "{name}", "arguments": {{"path": "code"}}}}"#);
    let chunk = |words: &String| json!({"choices": [{"delta": {"content": words}}]});
    let unfinished = [call("read"), "\n\n".into(), "</think>\n".into(), call("check")];
    let unfinished = unfinished.iter().map(|words| format!("data: {}\n\n", chunk(words))).collect();
    let (model, mut desk) = (in_order(vec![Reply::Raw(unfinished), say("It is 3.")]), desk());
    assert_eq!(desk.turn(at(&model), "task").answer, "It is 3.");
    assert_eq!(desk.called, ["read"]);
}

#[test]
fn a_bare_call_may_give_empty_text_for_no_arguments() {
    let call = say(r#"{"name":"check","arguments":""}"#);
    let (model, mut desk) = (in_order(vec![call, say("Done.")]), desk());
    assert_eq!(desk.turn(at(&model), "task").answer, "Done.");
    assert_eq!(desk.called, ["check"]);
}

#[test]
fn an_answer_that_opens_with_a_call_of_no_tool_is_kept_whole() {
    let answer = "{\"name\": \"deploy\", \"arguments\": {}}\nis what the server sends.";
    assert_eq!(desk().turn(at(&in_order(vec![say(answer)])), "task").answer, answer);
}

#[test]
fn a_bare_call_that_is_not_valid_json_is_not_taken_for_the_answer() {
    let broken = say(r#"{"name": "read", "arguments": {"path": "\s"}} Now I will look."#);
    let model = in_order(vec![broken, say(r#"{"name": "a package"}"#)]);
    assert_eq!(desk().turn(at(&model), "task").answer, r#"{"name": "a package"}"#);
    assert!(model.requests()[1].mentions("a call must be one valid JSON object"));
}

#[test]
fn bad_and_repeated_calls_get_exact_errors_and_then_end_the_turn() {
    let stop = || json!("tool_calls");
    let read = raw_call("read", r#"{"path": "code"}"#, stop());
    let bad = [("rm", "{}"), ("read", "{path"), ("read", "")].map(|(a, b)| raw_call(a, b, stop()));
    let model = in_order([&bad[..], &[read]].concat());
    let mut desk = desk();
    assert!(failure(desk.turn(at(&model), "task")).contains("stuck"));
    let results = model.requests().last().unwrap().tool_results_this_turn();
    let wanted = ["use read, edit, check", "not JSON", "argument \"path\"", "twice", "same call"];
    assert!(results.iter().zip(wanted).all(|(got, wanted)| got.contains(wanted)), "{results:?}");
    assert_eq!((results.len(), desk.called.len()), (8, 1));
}

#[test]
fn a_bad_server_ends_the_turn_clearly_with_the_tree_intact() {
    let overflow = json!({"error": {"message": "the request exceeds the available context size"}});
    for (reply, why) in [
        (raw_call("edit", r#"{"path": "code", "new": "x"}"#, Value::Null), "cut off"),
        (Reply::Raw("data: {\"choi".into()), "broken JSON"),
        (Reply::Raw("<html>".into()), "not a chat completion"),
        (Reply::Raw("data: {\"error\": \"no memory\"}\n".into()), "no memory"),
        (Reply::Status(500, None), "answered 500"),
        (Reply::Json(400, overflow), "does not fit"),
        (say(""), "empty"),
    ] {
        let mut desk = desk();
        let said = failure(desk.turn(at(&in_order(vec![reply])), "task"));
        assert!(said.contains(why), "{said}");
        assert_eq!(desk.file("code"), CODE);
    }
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || drop(hangs_up.accept()));
    let down = desk().turn(Options { endpoint, ..Options::default() }, "task");
    assert!(failure(down).contains("does not answer"));
}

#[test]
fn limits_and_refusals_are_classified() {
    let trouble = |reply| desk().turn(at(&in_order(vec![reply])), "task").trouble.unwrap();
    assert!(matches!(trouble(Reply::Status(401, None)), Trouble::SignedOut(_)));
    let limited = trouble(Reply::Status(429, Some(9)));
    assert!(matches!(limited, Trouble::RateLimited { retry_seconds: Some(9), .. }));
    let model = in_order(vec![edit("3", "5"), edit("5", "6"), edit("6", "7")]);
    let heard = desk().turn(Options { tokens: Some(250), ..at(&model) }, "task");
    assert_eq!((heard.trouble, heard.usage["input_tokens"]), (Some(Trouble::OverTokens), 200.0));
}

#[test]
fn a_long_thread_is_cut_until_it_fits_and_the_task_is_not() {
    let model = Model::start(|asked| match asked.body.to_string().len() {
        ..6000 => say("fits"),
        _ => Reply::Json(400, json!({"message": "This model's maximum context length is 2048"})),
    });
    let task = format!("````\n{}\n```\n# Answer these\n````", "do é this. ".repeat(200));
    let prompt =
        format!("# Project instructions\n{}\n# Answer these\n{task}", "é ".repeat(400_000));
    assert_eq!(desk().turn(at(&model), &prompt).answer, "fits");
    assert!(model.requests().iter().all(|asked| asked.mentions(task.trim())));
}

#[test]
fn without_tools_lines_are_sampled_until_the_check_passes() {
    let forced = say("```\ntwice() {\n  result = 4  # chatter\n");
    let model = in_order(vec![say("result = 5"), say("result = 5"), forced]);
    model.page("/props", json!({"chat_template_caps": {"supports_tools": false}}));
    let mut desk = desk();
    assert!(desk.turn(at(&model), "task").answer.contains("line 2 of code"));
    assert_eq!(desk.file("code"), CODE.replace('3', "4"));
    // The check tries each line in its own copy, so only the one that passes is written.
    assert_eq!(desk.called, ["check", "check", "check", "edit"]);
    let first = &model.requests()[0];
    assert!(first.tools().is_empty() && !first.mentions("= 3"));
    assert!(first.body["grammar"].as_str().unwrap().contains("result ="));
}

#[test]
fn a_search_that_fails_says_so_and_leaves_the_tree_as_it_was() {
    for (reply, why) in
        [("```\nresult = 5\n```", "none of"), ("I like\nturtles", "no line of code")]
    {
        let refusal = Reply::Json(400, json!({"error": "m does not support tools"}));
        let mut desk = desk();
        let said = failure(desk.turn(at(&in_order(vec![refusal, say(reply)])), "task"));
        assert!(said.contains(why), "{said}");
        assert_eq!(desk.file("code"), CODE);
    }
}

#[test]
fn a_report_followed_by_silence_or_itself_ends_the_turn() {
    let report = Reply::Call("report".into(), json!({"text": "Fixed it"}));
    for last in [say(""), report.clone()] {
        let model = in_order(vec![edit("3", "4"), report.clone(), last]);
        let heard = desk().turn(at(&model), "task");
        assert!(heard.trouble.is_none(), "{:?}", heard.trouble);
        assert_eq!(heard.answer, "Fixed it");
    }
}
