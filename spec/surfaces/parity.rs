//! Every tool on each surface that its row names: the same answers, and the same refusals.

use ocx2::tools::common::row::{Effect, HelpGroup, Row, Surface};
use serde_json::{Map, Value, json};

use super::{FIX, Mcp, Visitor, greeting, parse, request, unwrapped};
use crate::support::{World, text};

const OUTSIDE: [Surface; 3] = [Surface::Terminal, Surface::Web, Surface::Mcp];
/// Fields that depend on the moment, or on the surface by design.
const UNSTEADY: [&str; 7] = ["request", "since", "until", "log", "tools", "score", "milliseconds"];

/// Arguments for any tool: what it requires and what it takes by position.
fn sample(row: &Row, record: &str, checkin: &str) -> Value {
    let schema = (row.input)();
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let extra: &[&str] = match row.spec.name {
        "launch" | "start" => &["runner", "program"],
        "create" => &["title"],
        "event" => &["record"],
        _ => &[],
    };
    let value = |name: &str| match (row.spec.name, name) {
        ("create", "record") | ("diff", "path") => None,
        (_, "record") => Some(record),
        // Given a real run, the terminal waits for its report and the others do not.
        (_, "message") => Some("0000000000"),
        (_, "checkin") => Some(checkin),
        ("ci" | "job", "login") => Some(row.spec.name),
        (_, "login") => Some("bot"),
        (_, "template") => Some("agent"),
        (_, "runner") => Some("command"),
        (_, "program" | "check") => Some("true"),
        ("revert", "note") => Some("No"),
        (_, "verdict") => Some("pass"),
        (_, "kind") => Some("focus"),
        (_, "what") => Some("templates"),
        (_, "path") => Some("answer.txt"),
        (_, "text" | "title" | "pattern") => Some("answer"),
        _ => None,
    };
    let words = row.spec.words.iter().take_while(|name| value(name).is_some());
    let names = required.chain(words.chain(extra).copied());
    names.filter_map(|name| Some((name, value(name)?))).collect()
}

fn command_line(row: &Row, arguments: &Value) -> Vec<String> {
    let by_place = row.spec.words.iter().filter_map(|name| arguments[name].as_str());
    let named = arguments.as_object().unwrap().iter();
    let named = named.filter(|(name, _)| !row.spec.words.contains(&name.as_str()));
    let words = [row.spec.name].into_iter().chain(by_place).map(String::from);
    words.chain(named.flat_map(|(name, value)| [format!("--{name}"), text(value)])).collect()
}

fn steady(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(steady).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| !UNSTEADY.contains(&name.as_str()));
            kept.map(|(name, value)| (name.clone(), steady(value))).collect::<Map<_, _>>().into()
        }
        other => other.clone(),
    }
}

/// A write makes new hashes, so its answers are compared by their fields.
fn comparable(row: &Row, answer: &Value) -> Value {
    match answer.get("error") {
        _ if row.spec.effect == Effect::Reads => steady(answer),
        Some(error) => json!({"error": error["code"], "hint": error["hint"]}),
        None => answer.as_object().unwrap().keys().cloned().collect(),
    }
}

struct Caller<'a> {
    login: &'a str,
    web: Visitor<'a>,
    mcp: Mcp,
}

impl<'a> Caller<'a> {
    fn new(world: &'a World, url: &str, login: &'a str, capabilities: &str) -> Self {
        let web = Visitor::signed_in(world, url, login, capabilities);
        Self { login, web, mcp: Mcp::start(world, &["--user", login]) }
    }

    fn call(&mut self, surface: Surface, row: &Row, arguments: Value) -> Value {
        match surface {
            Surface::Web => self.web.call(row.spec.name, arguments),
            Surface::Mcp => self.mcp.call(row.spec.name, arguments),
            _ => {
                let words = command_line(row, &arguments);
                let words = ["--user", self.login].into_iter().chain(words.iter().map(|it| &**it));
                self.web.world.run(&words.collect::<Vec<_>>()).json()
            }
        }
    }
}

fn work(world: &World) -> (String, String) {
    let record = world.ticket("The answer");
    let checkin = text(&world.turn(&record, FIX, &[])["checkin"]);
    (record, checkin)
}

#[test]
fn every_tool_answers_and_refuses_alike_on_each_of_its_surfaces() {
    let world = World::new();
    let url = world.up();
    for category in ["nobody", "anonymous"] {
        world.fossil(&["user", "capabilities", category, ""]);
    }
    let mut boss = Caller::new(&world, &url, "boss", "s");
    let mut stranger = Caller::new(&world, &url, "stranger", "j");
    let (record, checkin) = work(&world);
    let mut rows: Vec<_> =
        ocx2::table::TABLE.rows().filter(|row| row.spec.group != HelpGroup::Plumbing).collect();
    let mut faults = Vec::new();
    // Reads come first, while nothing changes.
    rows.sort_by_key(|row| row.spec.effect != Effect::Reads);
    for row in rows.into_iter().filter(|row| row.spec.name != "mcp") {
        let name = row.spec.name;
        let (on, off): (Vec<_>, Vec<_>) = OUTSIDE.into_iter().partition(|it| row.spec.is_on(*it));
        for surface in off {
            let answer = boss.call(surface, row, json!({}));
            assert_eq!(answer["error"]["code"], "refused", "{name} on {surface:?}: {answer}");
        }
        if on.len() < 2 {
            continue;
        }
        let (mut refusals, mut answers) = (Vec::new(), Vec::new());
        for &surface in &on {
            // At a terminal `releases` reads the account's own node, with or without a hub.
            if (name, surface) != ("releases", Surface::Terminal) {
                refusals.push(steady(&stranger.call(surface, row, sample(row, &record, &checkin))));
            }
            let uses_it_up = ["terminate", "close", "audit"].contains(&name);
            let (record, checkin) =
                if uses_it_up { work(&world) } else { (record.clone(), checkin.clone()) };
            answers.push(comparable(row, &boss.call(surface, row, sample(row, &record, &checkin))));
        }
        let is_kept_out =
            refusals[0]["error"]["code"] == "refused" || refusals[0]["hits"] == json!([]);
        if !is_kept_out && !["help", "echo"].contains(&name) {
            faults.push(format!("`{name}` serves a stranger: {}", refusals[0]));
        }
        if row.spec.effect == Effect::Reads && answers[0].get("error").is_some() {
            faults.push(format!("`{name}` has no answer: {}", answers[0]));
        }
        for said in [refusals, answers].iter().filter(|said| said.iter().any(|it| *it != said[0])) {
            faults.push(format!("`{name}` differs on {on:?}: {:.1500}", json!(said).to_string()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn inside_a_sandbox_the_command_line_and_mcp_agree() {
    let world = World::new();
    let record = world.ticket("The answer");
    let mut rows = ocx2::table::TABLE.offered(Surface::Inside);
    rows.retain(|row| row.spec.name != "mcp");
    let both = |row: &&Row| {
        let arguments = sample(row, &record, "");
        let asked = request("tools/call", json!({"name": row.spec.name, "arguments": arguments}));
        format!(
            "ocx2 --json {} >> ~/answers < /dev/null\n\
             ocx2 mcp <<'END' | tail -n 1 >> ~/answers\n{}{asked}END\n",
            command_line(row, &arguments).join(" "),
            greeting()
        )
    };
    world.turn(&record, &rows.iter().map(both).collect::<String>(), &[]);
    let answers =
        std::fs::read_to_string(world.place(&record, "bot").join("home/answers")).unwrap();
    let answers: Vec<_> = answers.lines().map(parse).collect();
    assert_eq!(answers.len(), 2 * rows.len());
    for (row, pair) in rows.iter().zip(answers.chunks(2)) {
        let (own, by_mcp) = (&pair[0], unwrapped(&pair[1]));
        match own.get("error") {
            Some(error) => assert_eq!(error["code"], by_mcp["error"]["code"], "{}", row.spec.name),
            None => assert_eq!(comparable(row, own), comparable(row, &by_mcp), "{}", row.spec.name),
        }
    }
}
