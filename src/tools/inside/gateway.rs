//! The gateway's five tools. However many tools the servers have, a prompt holds only these.

use serde_json::{Map, Value, json};

use crate::context::memory::one_line;
use crate::context::search::words;
use crate::tools::common::prelude::*;
use crate::turn::gateway::{self, Gateway};

const MATCHES: usize = 8;
const ABOUT_CHARACTERS: usize = 160;
const PART_BYTES: usize = 8_000;

const fn spec(name: &'static str, effect: Effect, words: &'static [&'static str]) -> Spec {
    Spec::new(name, HelpGroup::Inside, Need::Nothing, effect).on(&[Surface::Gate]).words(words)
}

#[derive(Serialize, JsonSchema)]
pub struct ServerView {
    pub server: String,
    pub tools: usize,
    /// Why it does not work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken: Option<String>,
}

/// Every server, and the tools of those that work.
fn survey(call: &Call) -> Result<(Vec<ServerView>, Vec<Value>)> {
    let (hub, turn) = (call.hub()?, call.turn()?);
    let (gateway, mut servers, mut all) = (Gateway::of(turn)?, Vec::new(), Vec::new());
    for server in gateway::declared(hub, &turn.sandbox.run)?.into_keys() {
        let (tools, broken) = match gateway.tools(hub, turn, &server) {
            Ok(tools) => (tools, None),
            Err(error) => (Vec::new(), Some(error.message)),
        };
        servers.push(ServerView { server, tools: tools.len(), broken });
        all.extend(tools);
    }
    Ok((servers, all))
}

/// Lists plugins' servers.
#[derive(Deserialize, JsonSchema)]
pub struct Status {}

#[derive(Serialize, JsonSchema)]
pub struct Servers {
    pub servers: Vec<ServerView>,
}

impl Tool for Status {
    const SPEC: Spec = spec("gateway-status", Effect::Reads, &[]);
    type Output = Servers;

    fn run(self, call: &Call) -> Result<Servers> {
        Ok(Servers { servers: survey(call)?.0 })
    }
}

/// Finds plugins' tools.
#[derive(Deserialize, JsonSchema)]
pub struct Search {
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Matches {
    pub tools: Vec<PluginTool>,
    /// How many more match less well.
    pub more: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<ServerView>,
}

#[derive(Serialize, JsonSchema)]
pub struct PluginTool {
    pub tool: String,
    pub about: Option<String>,
    /// A JSON Schema. Only `gateway-describe` gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

impl Tool for Search {
    const SPEC: Spec = spec("gateway-search", Effect::Reads, &["text"]);
    type Output = Matches;

    fn run(self, call: &Call) -> Result<Matches> {
        let ((mut skipped, tools), terms) = (survey(call)?, words::terms(&self.text));
        skipped.retain(|server| server.broken.is_some());
        let scored = |tool: &Value| {
            let [name, about] =
                ["name", "description"].map(|it| tool[it].as_str().unwrap_or_default());
            let score = 2 * words::matches(name, &terms) + words::matches(about, &terms);
            let about = Some(one_line(about).chars().take(ABOUT_CHARACTERS).collect());
            (score, PluginTool { tool: name.into(), about, arguments: None })
        };
        let mut found = Vec::from_iter(tools.iter().map(scored));
        found.retain(|(score, _)| *score > 0 || terms.is_empty());
        found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let more = found.len().saturating_sub(MATCHES);
        let tools = found.into_iter().take(MATCHES).map(|(_, tool)| tool).collect();
        Ok(Matches { tools, more, skipped })
    }
}

/// Gives a plugin tool's arguments.
#[derive(Deserialize, JsonSchema)]
pub struct Describe {
    pub tool: String,
}

impl Tool for Describe {
    const SPEC: Spec = spec("gateway-describe", Effect::Reads, &["tool"]);
    type Output = PluginTool;

    fn run(self, call: &Call) -> Result<PluginTool> {
        let mut tool = Gateway::of(call.turn()?)?.tool(call.hub()?, call.turn()?, &self.tool)?;
        let (about, arguments) =
            (tool["description"].as_str().map(String::from), tool["inputSchema"].take());
        Ok(PluginTool { tool: self.tool, about, arguments: Some(arguments) })
    }

    fn show(described: &PluginTool) -> Option<String> {
        Some(json!(described).to_string())
    }
}

/// Calls a plugin's tool.
#[derive(Deserialize, JsonSchema)]
pub struct CallTool {
    pub tool: String,
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub arguments: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
pub struct Part {
    pub text: String,
    /// The tool says that it failed.
    pub failed: bool,
    /// The arguments of the `gateway-fetch` that gives the next part.
    pub next: Option<Fetch>,
}

impl Part {
    fn of(whole: &str, Fetch { result, offset }: Fetch) -> Self {
        let start = whole.floor_char_boundary(offset);
        let end = whole.floor_char_boundary(start + PART_BYTES);
        let next = (end < whole.len()).then_some(Fetch { result, offset: end });
        Self { text: whole[start..end].into(), failed: false, next }
    }

    fn shown(&self) -> Option<String> {
        let more = |it: &Fetch| format!("\n(More: `gateway-fetch {} {}`.)", it.result, it.offset);
        Some(format!("{}{}", self.text, self.next.as_ref().map(more).unwrap_or_default()))
    }
}

/// A result's text. What is not text stays JSON.
fn text_of(result: &Value) -> String {
    let text =
        |block: &Value| block["text"].as_str().map_or_else(|| block.to_string(), String::from);
    match result["content"].as_array().filter(|blocks| !blocks.is_empty()) {
        Some(blocks) => blocks.iter().map(text).collect::<Vec<_>>().join("\n"),
        None => result.get("structuredContent").map(Value::to_string).unwrap_or_default(),
    }
}

impl Tool for CallTool {
    const SPEC: Spec = spec("gateway-call", Effect::Writes, &["tool", "arguments"]);
    type Output = Part;

    fn run(self, call: &Call) -> Result<Part> {
        let arguments = match self.arguments.unwrap_or(json!({})) {
            Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
            given => given,
        };
        if !arguments.is_object() {
            let hint = "`gateway-describe` gives the tool's arguments";
            return Err(Error::bad_input("`arguments` is not a JSON object", hint));
        }
        let gateway = Gateway::of(call.turn()?)?;
        let answer = gateway.call(call.hub()?, call.turn()?, &self.tool, arguments)?;
        let whole = text_of(&answer);
        let result = if whole.len() > PART_BYTES { gateway.keep(whole.clone()) } else { 0 };
        let first = Part::of(&whole, Fetch { result, offset: 0 });
        Ok(Part { failed: answer["isError"] == true, ..first })
    }

    fn show(part: &Part) -> Option<String> {
        part.shown()
    }

    fn failure(part: &Part) -> Option<Kind> {
        part.failed.then_some(Kind::Failed)
    }
}

/// Gives more of a long result.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Fetch {
    pub result: usize,
    pub offset: usize,
}

impl Tool for Fetch {
    const SPEC: Spec = spec("gateway-fetch", Effect::Reads, &["result", "offset"]);
    type Output = Part;

    fn run(self, call: &Call) -> Result<Part> {
        Ok(Part::of(&Gateway::of(call.turn()?)?.kept(self.result)?, self))
    }

    fn show(part: &Part) -> Option<String> {
        part.shown()
    }
}
