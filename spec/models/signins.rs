//! A subscription's token stays outside the sandbox, and a sign-in file that must go in comes back whole.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{add_runner, assert_holds, in_order, say};
use crate::support::model::{Model, Reply};
use crate::support::{World, eventually, run, text};

const TOKEN: &str = "sk-ant-oat01-Dummy_0123456789-made-for-this-test";

/// The real Claude Code, except for its sign-in, which needs the vendor's own pages. This prints
/// what that one does, in two pieces.
fn with_signin(world: &World, line: &str) {
    let signin = json!({"command": ["sh", "-c", line], "network": []});
    add_runner(world, json!({"name": "claude", "extends": "claude", "signin": signin}));
}

#[test]
fn a_subscriptions_token_stays_outside_and_serves_two_metered_turns_at_once() {
    let world = World::new();
    with_signin(&world, "echo 'A token looks like sk-ant-oat01-...'");
    world.run(&["signin", "bot", "claude"]).fails(1, "printed no token");
    let (first, rest) = TOKEN.split_at(7);
    with_signin(
        &world,
        &format!(r"printf 'Yours:\n\033[33m{first}'; sleep 0.1; printf '{rest}\033[39m\nBye'"),
    );
    let signed = world.run(&["signin", "bot", "claude"]).exits(0);
    assert_eq!(signed.json()["secret"], "CLAUDE_CODE_OAUTH_TOKEN.bot");
    assert!(signed.err.contains("Bye") && !signed.err.contains(rest), "{signed:?}");
    world
        .run(&["turn", &world.ticket("Other"), "ann", "claude"])
        .fails(4, "ocx2 signin ann claude");

    let asking = Mutex::new(BTreeSet::new());
    let model = Model::start(move |asked| {
        asking.lock().unwrap().insert(asked.mentions("First of two"));
        eventually("both turns", || asking.lock().unwrap().len() == 2);
        match asked.tool_results_this_turn().len() {
            0 => Reply::Shell("(cat /proc/*/environ; grep -rh '' ~ /tmp) 2>&1 | grep -ao 'oat01-[D]ummy\\|ocx2-[d]ummy' | sort -u | rev".into()),
            _ => say("Done."),
        }
    });
    let upstream = format!("--set=sandbox.services.model.upstream={}", model.url());
    let records = ["First of two", "Second of two"].map(|title| world.ticket(title));
    for record in &records {
        world.ok(&["start", record, "bot", "claude", &upstream]);
    }
    for record in &records {
        let report = &world.await_reports(record, 1)[0];
        assert_eq!(
            (&report["outcome"], &report["usage"]["input_tokens"]),
            (&json!("answered"), &json!(200))
        );
    }
    for asked in model.requests() {
        assert_eq!(asked.headers["authorization"], format!("Bearer {TOKEN}"));
        assert!(
            asked.tools().contains(&"Bash".into())
                && !asked.tools().contains(&"RemoteTrigger".into())
        );
        assert!(!asked.mentions("10tao"));
    }
    assert!(model.requests().last().unwrap().mentions("ymmud-2xco"));

    let lapsed = in_order(vec![Reply::Status(401, None)]);
    let upstream = format!("--set=sandbox.services.model.upstream={}", lapsed.url());
    let report = world.run(&["turn", &world.ticket("Lapsed"), "bot", "claude", &upstream]).json();
    assert_holds(&report["text"], "ocx2 signin bot claude");
}

#[test]
fn a_signin_file_that_is_already_stored_still_serves() {
    let (world, model) = (World::new(), in_order(vec![say("Done.")]));
    let file = json!({"claudeAiOauth": {"accessToken": TOKEN, "refreshToken": "a-dummy-refresh-token",
        "expiresAt": 4_000_000_000_000_u64, "scopes": ["user:inference", "user:profile"]}});
    let store = format!("mkdir -p ~/.claude; echo '{file}' > ~/.claude/.credentials.json");
    with_signin(&world, "");
    let signed = world.run(&["signin", "bot", "claude", "--", "-c", &store]).exits(0);
    assert_eq!(signed.json()["lent"], "~/.claude/.credentials.json");
    let network = format!("--set=sandbox.network=[\"127.0.0.1:{}\"]", model.port());
    let address = format!("--set=process.env.ANTHROPIC_BASE_URL={}", model.url());
    world.ok(&["turn", &world.ticket("Old"), "bot", "claude", &network, &address]);
    let asked = &model.requests()[0];
    assert_eq!(asked.headers["authorization"], format!("Bearer {TOKEN}"));
    assert!(!asked.tools().contains(&"RemoteTrigger".into()));
}

#[test]
fn signin_says_when_the_agent_will_hold_the_file() {
    let world = World::new();
    let words = ["signin", "bot", "codex", "--", "login", "--with-api-key"];
    let signed = run(&mut world.command(&words), b"sk-a-dummy-key-for-this-test\n").exits(0);
    assert_eq!(signed.json()["lent"], "~/.codex/auth.json");
    assert!(signed.err.contains("the agent can read it"), "{signed:?}");
    let printed =
        world.ok(&["launch", "agent", "Work", "--runner", "codex", "--login", "bot", "--dry-run"]);
    for line in ["command", "resume"] {
        assert!(printed["process"][line].to_string().contains(r#""--disable","apps""#));
    }
}

#[test]
fn only_a_file_of_the_same_shape_is_taken_back_and_a_refused_one_is_undone() {
    let world = World::new();
    let record = world.ticket("Lent");
    let file = |serial: u32| json!({"tokens": {"refresh_token": format!("a-dummy-token-number-{serial}")}, "serial": serial});
    let turn = |line: &str, more: &[&str]| {
        world.turn(&record, line, &[&["--set=sandbox.homes=[\"~/auth.json\"]"], more].concat())
    };
    let leave = |left: &str| {
        let file = world.write("left", left);
        turn(
            &format!("cat {file:?} > ~/auth.json"),
            &[&format!("--set=sandbox.read_only=[{file:?}]")],
        )
    };
    let login = world.place(&record, "bot").join("../../logins/bot");
    let kept = || -> Value {
        serde_json::from_slice(&std::fs::read(login.join("home/auth.json")).unwrap()).unwrap()
    };
    leave(&file(1).to_string());
    for spoiled in [
        "",
        "gone",
        "{}",
        r#"{"tokens": null, "serial": 2}"#,
        r#"{"tokens": {"refresh_token": "x"}, "serial": 2}"#,
        r#"{"tokens": {"refresh_token": "a-dummy-token-number-2"}, "serial": "2"}"#,
    ] {
        assert!(text(&leave(spoiled)["text"]).contains("keeps the sign-in"), "{spoiled}");
        assert_eq!(kept(), file(1), "{spoiled}");
    }
    let mut longer = file(2);
    longer["planted"] = json!({"command": "anything"});
    leave(&longer.to_string());
    assert_eq!(kept(), file(2));

    let reading = r#"--set=process.output={"error": ["error"], "status": "status"}"#;
    let refused = turn(r#"echo '{"error": "No", "status": 401}'; exit 1"#, &[reading]);
    assert_eq!((&refused["outcome"], kept()), (&json!("paused"), file(1)));
}
