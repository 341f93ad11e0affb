//! MCP, through its own clients and the vendors' real agents.

use std::fs;

use serde_json::{Value, json};

use super::{Mcp, Running, greeting, node_program, parse, read_until, request, unwrapped};
use crate::support::model::{Asked, Model, Reply};
use crate::support::{PROGRAM, World, run, text};

/// Those that need no tools, prompts or resources made for the suite.
const SCENARIOS: [&str; 5] = [
    "server-initialize",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
];

fn names(tools: &Value) -> Vec<String> {
    tools.as_array().unwrap().iter().map(|tool| text(&tool["name"])).collect()
}

/// Of the whole list as it is sent, by the `o200k_base` tokenizer.
fn tokens(world: &World, tools: &Value) -> usize {
    let count = "require('gpt-tokenizer').encode(require('fs').readFileSync(0, 'utf8')).length";
    let ran = run(node_program(world, "node").args(["-p", count]), tools.to_string().as_bytes());
    ran.exits(0).out.trim().parse().unwrap()
}

#[test]
fn the_inspector_lists_and_calls_tools() {
    let world = World::new();
    let inspect = |arguments: &[&str]| {
        let mut inspector = node_program(&world, "mcp-inspector");
        let server = world.path("server");
        inspector.arg("--cli").arg("sh").arg(server);
        run(inspector.arg("--method").args(arguments), b"").exits(0).json()
    };
    let home = world.path("node");
    world.write("server", format!("OCX2_HOME={home:?} exec {PROGRAM:?} mcp -R {:?}", world.hub()));
    let tools = inspect(&["tools/list"])["tools"].take();
    let hints = |name| &tools.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["annotations"];
    assert_eq!(hints("status")["readOnlyHint"], true);
    assert_eq!(hints("post")["destructiveHint"], false);
    let made = inspect(&["tools/call", "--tool-name", "create", "--tool-arg", "title=From MCP"]);
    assert_eq!(
        world.sql("SELECT tkt_uuid FROM ticket"),
        [text(&made["structuredContent"]["record"])]
    );
}

#[test]
fn the_list_is_the_callers_own_and_is_short() {
    let world = World::new();
    let everyday = Mcp::start(&world, &[]).list();
    let cost = tokens(&world, &everyday);
    println!("outside: {cost} tokens for {:?}", names(&everyday));
    assert!(cost <= 4_000, "{cost} tokens");
    let all = Mcp::start(&world, &["--all"]).list();
    assert!(!names(&everyday).contains(&"terminate".into()));
    for tool in all.as_array().unwrap() {
        assert_eq!([&tool["inputSchema"]["type"], &tool["outputSchema"]["type"]], ["object"; 2]);
        let destroys = tool["annotations"]["destructiveHint"] == true;
        assert!(tool["name"] != "terminate" || destroys);
    }
    world.login("reader", "r");
    let readers = names(&Mcp::start(&world, &["--user", "reader"]).list());
    assert!(readers.contains(&"status".into()) && !readers.contains(&"launch".into()));

    let mut session = Mcp::start(&world, &[]);
    let record = world.ticket("Long");
    for number in 0..21 {
        session.call("post", json!({"record": record, "text": number.to_string()}));
    }
    assert_eq!(session.call("thread", json!({"record": record}))["next"], 20);
    let rest = session.call("thread", json!({"record": record, "offset": 20}));
    assert_eq!((&rest["entries"][0]["text"], &rest["next"]), (&json!("0"), &json!(null)));
}

#[test]
fn inside_a_sandbox_it_serves_only_that_units_tools() {
    let world = World::new();
    let (record, other) = (world.ticket("Mine"), world.ticket("Another"));
    let call =
        |name, arguments| request("tools/call", json!({"name": name, "arguments": arguments}));
    let asked = [
        request("tools/list", json!({})),
        call("report", json!({"text": "Astray", "record": other})),
        call("post", json!({"text": "Astray", "record": other})),
        call("context", json!({"record": other})),
        call("report", json!({"text": "By MCP"})),
    ];
    let ask = |it| format!("ocx2 mcp <<'END' | tail -n 1 >> ~/replies\n{}{it}END\n", greeting());
    world.turn(&record, &asked.map(ask).concat(), &[]);
    let replies = fs::read_to_string(world.place(&record, "bot").join("home/replies")).unwrap();
    let replies: Vec<_> = replies.lines().map(parse).collect();
    let tools = &replies[0]["result"]["tools"];
    assert!(names(tools).contains(&"context".into()) && !names(tools).contains(&"launch".into()));
    assert_eq!(unwrapped(&replies[2])["error"]["code"], "refused");
    assert_ne!(unwrapped(&replies[3])["record"], json!(other));
    assert_eq!(world.entries(&other), [""; 0]);
    assert_eq!(world.reports(&record)[0]["text"], "By MCP");
    let cost = tokens(&world, tools);
    println!("inside: {cost} tokens for {:?}", names(tools));
    assert!(cost <= 1_500, "{cost} tokens: {tools}");
}

#[test]
fn over_http_it_needs_the_token_and_passes_the_conformance_suite() {
    let world = World::new();
    let (_server, mut out) = Running::start(&mut world.command(&["mcp", "--port", "0"]));
    let printed = parse(&read_until(&mut out, "token"));
    let (url, token) = (text(&printed["url"]), text(&printed["token"]));
    let status = |headers: &[&str]| {
        let mut curl = world.program("curl");
        curl.args([
            "-s",
            "-o",
            "reply",
            "-w",
            "%{http_code}",
            &url,
            "-d",
            &request("ping", json!({})),
        ]);
        let usual =
            ["Content-Type: application/json", "Accept: application/json, text/event-stream"];
        run(curl.args(usual.iter().chain(headers).flat_map(|header| ["-H", header])), b"").out
    };
    let bearer = format!("Authorization: Bearer {token}");
    assert_eq!([status(&[]), status(&["Authorization: Bearer wrong"])], ["401"; 2]);
    assert_eq!(status(&[&bearer]), "200");
    assert_eq!(status(&[&bearer, "Origin: http://elsewhere.invalid"]), "403");

    // The suite has no option for a header, so this adds one to each request that it sends.
    let adder = format!(
        "require('diagnostics_channel').subscribe('undici:request:create', \
           ({{request}}) => request.addHeader('authorization', 'Bearer {token}'))"
    );
    let adder = world.write("adder.cjs", adder);
    for scenario in SCENARIOS {
        let mut suite = node_program(&world, "conformance");
        suite.env("NODE_OPTIONS", format!("--require {}", adder.display()));
        let ran = run(suite.args(["server", "--url", &url, "--scenario", scenario]), b"").exits(0);
        assert!(ran.out.contains(" 0 failed"), "{ran:?}");
    }
}

fn calls_context_and_report(runner: &str, secret: &str) {
    let script = |asked: &Asked| match &asked.tool_results_this_turn()[..] {
        [] => Reply::Call("context".into(), json!({})),
        [packet] => {
            let text = format!("The packet names the task: {}", packet.contains("Count the sheep"));
            Reply::Call("report".into(), json!({"text": text}))
        }
        _ => Reply::Say("This is not what is posted.".into()),
    };
    let (world, model) = (World::new(), Model::start(script));
    run(&mut world.command(&["secret", "set", secret]), b"sk-test-0123456789").exits(0);
    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    let launched = world.ok(&["launch", "agent", "Count the sheep", "--set", &upstream, "--wait"]);
    assert_eq!(
        [&launched["runner"], &launched["text"]],
        [runner, "The packet names the task: true"]
    );
}

#[test]
fn claude_code_calls_context_and_report() {
    calls_context_and_report("claude", "ANTHROPIC_API_KEY");
}

#[test]
fn codex_calls_context_and_report() {
    calls_context_and_report("codex", "OPENAI_API_KEY");
}
