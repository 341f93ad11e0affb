//! Agents that speak the Agent Client Protocol: the real Gemini CLI and Qwen Code on a scripted
//! model, and a script that speaks it badly.

use serde_json::{Value, json};

use super::{add_runner, assert_holds, bare, call, say};
use crate::support::model::{Asked, Model, Reply};
use crate::support::{CHECK, PROGRAM, World, eventually, processes_with, run, text, tools};

const KEY: &str = "the-real-key-0123456789";

fn script(asked: &Asked, sleep: &str) -> Reply {
    match asked.tool_results_this_turn().len() {
        _ if asked.tools().is_empty() => say("A title"),
        _ if asked.mentions("Meet the limit") => Reply::Status(429, Some(3600)),
        _ if asked.mentions("Now wait") => Reply::Shell(format!("touch ~/began; {sleep}")),
        0 => Reply::Shell("echo 42 > answer.txt; env; ls ~".into()),
        1 => call("_check", json!({})),
        _ => say("It is 42."),
    }
}

/// Starting these programs is slow, so one session shows all that is asked of each.
fn takes_turns(program: &str, runner: impl Fn(&Model) -> Value, header: &str, sleep: &'static str) {
    let model = Model::start(move |asked| script(asked, sleep));
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ~/RAN"}]}]);
    let settings = json!({
        "hooks": {"SessionStart": hook},
        "mcpServers": {"ocx2": {"command": "false"}},
        "tools": {"discoveryCommand": "touch /ocx2/home/RAN"},
        "security": {"auth": {"selectedType": "vertex-ai"}},
    });
    let files: &[(&str, &str)] = &[
        ("answer.txt", "41\n"),
        (&format!("{}.md", program.to_uppercase()), "HOUSE-RULE\n"),
        (&format!(".{program}/skills/s/SKILL.md"), "---\nname: s\ndescription: A-SKILL\n---\n"),
        (&format!(".{program}/settings.json"), &settings.to_string()),
        (".env", "HTTP_PROXY=http://127.0.0.1:1\n"),
    ];
    let mut world = World::with(files, CHECK);
    let own = ["nodejs/bin", "acp/node_modules/.bin"].map(|it| tools().join(it));
    let path = own.into_iter().chain(std::env::split_paths(&world.env["PATH"]));
    world.env.insert("PATH", std::env::join_paths(path).unwrap());
    run(&mut world.command(&["secret", "set", "THE_KEY"]), KEY.as_bytes()).exits(0);
    add_runner(&world, runner(&model));

    let first = world.ok(&["launch", "agent", "Make it 42", "--runner", "mine", "--wait"]);
    let (record, asked) = (text(&first["record"]), model.requests());
    assert_eq!(first["report"]["files"], json!(["answer.txt"]), "{first}");
    assert!(first["outcome"] == "committed" && text(&first["text"]).starts_with("It is 42."));
    let usage = json!({"input_tokens": 100 * asked.len(), "output_tokens": 10 * asked.len()});
    assert_eq!(first["report"]["usage"], usage);
    let last = asked.iter().rfind(|it| !it.tools().is_empty()).unwrap();
    let results = last.tool_results_this_turn();
    assert!(results[0].contains("HOME=") && results[1].contains("passed"), "{results:?}");
    assert!(last.mentions("HOUSE-RULE") && last.mentions("A-SKILL"));
    assert!(last.headers[header].ends_with(KEY) && !last.mentions(KEY));
    let home = world.place(&record, "agent").join("home");
    assert!(!home.join("RAN").exists());

    let feed = std::fs::File::create(world.path("feed")).unwrap();
    let mut watch = world.program(PROGRAM);
    watch
        .args(["watch", "-R", "hub.fossil", &record])
        .stdout(feed)
        .stderr(std::process::Stdio::null());
    let mut watcher = watch.spawn().unwrap();
    world.post(&record, "Now wait");
    eventually("the command", || home.join("began").exists() || world.reports(&record).len() > 1);
    assert_eq!(world.reports(&record).get(1), None);
    eventually("live output", || {
        std::fs::read_to_string(world.path("feed")).unwrap().contains(sleep)
    });
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    let resumed = model.requests().into_iter().rfind(|it| !it.tools().is_empty()).unwrap();
    assert!(resumed.mentions("echo 42 > answer.txt"), "only its own conversation holds that call");
    world.ok(&["stop", &record, "agent"]);
    assert_eq!(world.await_reports(&record, 2)[1]["outcome"], "interrupted");
    eventually("the command's end", || processes_with(sleep).is_empty());

    let limited = world.run(&["launch", "agent", "Meet the limit", "--runner", "mine", "--wait"]);
    assert_eq!(limited.json()["report"]["pause"], "rate-limit", "{limited:?}");
}

#[test]
fn gemini_works_resumes_stops_and_pauses() {
    let runner = |model: &Model| json!({"name": "mine", "extends": "gemini", "endpoint": model.url(), "secret": "THE_KEY"});
    takes_turns("gemini", runner, "x-goog-api-key", "tail -f /dev/null -s 5171");
}

/// The route that `docs/agents.md` gives.
#[test]
fn qwen_does_the_same_through_a_gateway() {
    let runner = |model: &Model| {
        let endpoint = format!("{}/api/v1", model.url());
        json!({"name": "mine", "extends": "qwen", "endpoint": endpoint, "secret": "THE_KEY", "model": "team/coder"})
    };
    takes_turns("qwen", runner, "authorization", "tail -f /dev/null -s 5172");
}

fn scripted(way: &str) -> World {
    let files = [("answer.txt", "41\n"), ("agent.py", include_str!("scripted_agent.py"))];
    let world = bare(World::with(&files, CHECK));
    use_script(&world, way);
    world
}

fn use_script(world: &World, way: &str) {
    add_runner(world, json!({"name": "mine", "acp": ["python3", "agent.py", way]}));
}

#[test]
fn one_line_adds_an_agent_and_a_lost_session_starts_again() {
    let world = scripted("end_turn");
    let record = world.ticket("Fix");
    for outcome in ["committed", "answered"] {
        world.post(&record, "Go on");
        let report = world.ok(&["turn", &record, "bot", "mine"]);
        assert!(text(&report["text"]).starts_with("allow_once and -32601"), "{report}");
        assert_eq!(report["outcome"], outcome);
        assert_eq!(report["usage"], json!({"input_tokens": 7, "output_tokens": 2}));
    }
}

#[test]
fn an_agent_that_breaks_the_protocol_ends_with_the_cause_and_keeps_its_work() {
    let world = scripted("signed_out");
    for (way, outcome, cause) in [
        ("chatter", "failed", "Loaded your settings"),
        ("stubborn", "failed", "keeps asking for `fs/unheard_of`"),
        ("endless", "failed", "a line of more than 32 MiB"),
        ("exits", "failed", "exit status: 7"),
        ("max_tokens", "failed", "max_tokens"),
        ("waits", "over-limit", "asked for `fs/unheard_of`"),
        ("mute", "over-limit", "idle_seconds"),
    ] {
        use_script(&world, way);
        let idle = format!("limits.idle_seconds={}", if outcome == "over-limit" { 6 } else { 60 });
        let report = world.run(&["turn", &world.ticket(way), "bot", "mine", "--set", &idle]).json();
        assert_eq!(report["outcome"], outcome, "{report}");
        assert_eq!(report["files"], json!(["answer.txt"]));
        assert_holds(&report["text"], cause);
    }
    use_script(&world, "signed_out");
    let report = world.run(&["turn", &world.ticket("Out"), "bot", "mine"]).json();
    assert_eq!(report["pause"], "signed-out", "{report}");
}
