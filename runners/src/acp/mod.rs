//! A client of the Agent Client Protocol, version 1. It takes one turn with an agent, and prints
//! the JSON lines that `acp.json` reads.

mod agent;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::agent::Agent;

const VERSION: u64 = 1;
const PROMPT: &str = "session/prompt";
/// The time for each answer before the prompt. After that, the run's own limits hold.
const START: Duration = Duration::from_secs(120);
/// Some agents ask for an extension and do without it. One that only asks again is stuck.
const MOST_REFUSALS_IN_A_ROW: u32 = 50;
const SIGN_IN: i64 = -32000;
const UNKNOWN_METHOD: i64 = -32601;

pub struct Options {
    /// The agent's program and its arguments.
    pub command: Vec<String>,
    /// The session to carry on.
    pub conversation: Option<String>,
    pub root: PathBuf,
    /// The program whose subcommand `mcp` serves the turn's tools.
    pub tools: PathBuf,
}

struct Failure {
    message: String,
    /// The HTTP status that the failure stands for.
    status: Option<i64>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, status: None }
    }
}

struct Client<'a> {
    agent: Agent,
    out: &'a mut dyn Write,
    last_id: u64,
    /// What the agent has said since its last tool call, or else before that call.
    answer: String,
    has_called_since: bool,
    /// The text that the live feed has not been shown.
    unshown: String,
    /// The method that was refused last, and how many refusals have come since any other message.
    refused: Option<String>,
    refusals: u32,
}

/// Takes the turn, and says whether the agent answered.
pub fn run(options: &Options, prompt: &str, out: &mut dyn Write) -> bool {
    let taken = Client::start(&options.command, &mut *out).and_then(|mut client| {
        let session = client.open(options)?;
        client.prompt(&session, prompt)
    });
    let line = match &taken {
        Ok(text) => json!({"type": "answer", "text": text}),
        Err(it) => json!({"type": "error", "message": it.message, "status": it.status}),
    };
    writeln!(out, "{line}").is_ok() && taken.is_ok()
}

impl<'a> Client<'a> {
    fn start(command: &[String], out: &'a mut dyn Write) -> Result<Self, Failure> {
        let (program, arguments) = command.split_first().ok_or("No agent is named.".to_owned())?;
        let agent = Agent::start(program, arguments)
            .map_err(|why| format!("The agent `{program}` could not be started: {why}."))?;
        let (last_id, answer, has_called_since, unshown, refused, refusals) = Default::default();
        Ok(Self { agent, out, last_id, answer, has_called_since, unshown, refused, refusals })
    }

    /// Starts or resumes a session, and gives its id.
    fn open(&mut self, options: &Options) -> Result<String, Failure> {
        let client = json!({"name": "ocx2", "version": env!("CARGO_PKG_VERSION")});
        let hello =
            json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client});
        let agent = self.ask("initialize", hello)?;
        let version = &agent["protocolVersion"];
        if *version != VERSION {
            return Err(format!("The agent speaks version {version}, and not {VERSION}.").into());
        }
        let can = &agent["agentCapabilities"];
        let resuming = match can["sessionCapabilities"]["resume"].is_object() {
            true => Some("session/resume"),
            false => Some("session/load").filter(|_| can["loadSession"] == true),
        };
        let tools = json!({"name": "ocx2", "command": options.tools, "args": ["mcp"], "env": []});
        let mut place = json!({"cwd": options.root, "mcpServers": [tools]});
        let session = match &options.conversation {
            Some(id) => {
                place["sessionId"] = id.as_str().into();
                let method = resuming.ok_or("The agent cannot resume a session.".to_owned())?;
                self.ask(method, place).map(|_| id.clone())?
            }
            None => {
                let id = self.ask("session/new", place)?["sessionId"].as_str().map(String::from);
                id.ok_or("The agent's answer to `session/new` has no `sessionId`.".to_owned())?
            }
        };
        if resuming.is_some() {
            self.print(json!({"type": "conversation", "id": session}));
        }
        Ok(session)
    }

    fn prompt(&mut self, session: &str, text: &str) -> Result<String, Failure> {
        let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        let ended = self.ask(PROMPT, prompt);
        self.show();
        let ended = ended?;
        let (input, output) = (&ended["usage"]["inputTokens"], &ended["usage"]["outputTokens"]);
        self.print(json!({"type": "usage", "input_tokens": input, "output_tokens": output}));
        match &ended["stopReason"] {
            reason if reason == "end_turn" => Ok(std::mem::take(&mut self.answer)),
            reason => Err(format!("The agent stopped early, with the reason {reason}.").into()),
        }
    }

    /// Sends a request, and serves the agent until that is answered.
    fn ask(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        self.last_id += 1;
        self.agent.send(json!({"id": self.last_id, "method": method, "params": params}));
        let asked = Instant::now();
        while method == PROMPT || asked.elapsed() < START {
            let received = self.agent.receive().map_err(|what| self.unanswered(method, &what))?;
            let Some(mut message) = received else { continue };
            // The agent's own requests have ids that overlap ours.
            match (message["method"].as_str(), message.get("id")) {
                (Some(wanted), Some(id)) => self.serve(wanted, id, &message["params"])?,
                // Updates before the prompt replay earlier turns.
                (Some("session/update"), None) if method == PROMPT => {
                    self.follow(&message["params"]["update"]);
                }
                (Some(_), None) => {}
                (None, _) if message["error"].is_object() => {
                    return Err(failure(&message["error"]));
                }
                (None, Some(id)) if *id == self.last_id => return Ok(message["result"].take()),
                (None, _) => return Err(self.unanswered(method, "answered what was not asked")),
            }
        }
        Err(self.unanswered(method, &format!("has had {} seconds", START.as_secs())))
    }

    fn unanswered(&self, method: &str, what: &str) -> Failure {
        let refused =
            self.refused.as_ref().map(|it| format!(" It had asked for `{it}`, which ocx2 lacks."));
        format!("The agent did not answer `{method}`: it {what}.{}", refused.unwrap_or_default())
            .into()
    }

    /// Allows each tool call, since the sandbox is what bounds the agent. Refuses all else.
    fn serve(&mut self, method: &str, id: &Value, params: &Value) -> Result<(), Failure> {
        if method == "session/request_permission" {
            let options = || params["options"].as_array().into_iter().flatten();
            let of_kind = |kind: &str| options().find(|option| option["kind"] == kind);
            let outcome = match of_kind("allow_once").or_else(|| of_kind("allow_always")) {
                Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
                None => json!({"outcome": "cancelled"}),
            };
            self.note_call(&params["toolCall"]);
            self.agent.send(json!({"id": id, "result": {"outcome": outcome}}));
            return Ok(());
        }
        let error = json!({"code": UNKNOWN_METHOD, "message": "Method not found"});
        self.agent.send(json!({"id": id, "error": error}));
        // A report shows standard error if the turn fails, even when a limit has ended this client.
        if self.refused.replace(method.into()).as_deref() != Some(method) {
            eprintln!("The agent asked for `{method}`, which ocx2 lacks.");
        }
        self.refusals += 1;
        if self.refusals >= MOST_REFUSALS_IN_A_ROW {
            return Err(format!("The agent keeps asking for `{method}`, which ocx2 lacks.").into());
        }
        Ok(())
    }

    fn follow(&mut self, update: &Value) {
        self.refusals = 0;
        let text = update["content"]["text"].as_str().unwrap_or_default();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" if !text.is_empty() => {
                if std::mem::take(&mut self.has_called_since) {
                    self.answer.clear();
                }
                self.answer += text;
                self.add_to_feed(text);
            }
            "agent_thought_chunk" => self.add_to_feed(text),
            "tool_call" => self.note_call(update),
            "usage_update" if update["cost"]["currency"] == "USD" => {
                self.print(json!({"type": "cost", "usd": update["cost"]["amount"]}));
            }
            _ => {}
        }
    }

    fn note_call(&mut self, call: &Value) {
        self.has_called_since = true;
        self.show();
        self.print(json!({"type": "note", "text": call["title"]}));
    }

    /// Text comes a few letters at a time, and the feed shows lines.
    fn add_to_feed(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            self.unshown += piece;
            if piece.ends_with('\n') {
                self.show();
            }
        }
    }

    fn show(&mut self) {
        let text = std::mem::take(&mut self.unshown);
        if !text.trim().is_empty() {
            self.print(json!({"type": "note", "text": text}));
        }
    }

    fn print(&mut self, line: Value) {
        writeln!(self.out, "{line}").ok();
    }
}

/// The protocol has a code only for signing in. Some agents pass on the provider's HTTP status.
fn failure(error: &Value) -> Failure {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let details = error["data"].get("details").unwrap_or(&error["data"]);
    let parts = [&error["message"], details].into_iter().filter(|part| !part.is_null());
    let status = error["code"].as_i64().map(|code| if code == SIGN_IN { 401 } else { code });
    Failure {
        message: parts.map(text).collect::<Vec<_>>().join(": "),
        status: status.filter(|status| (400..600).contains(status)),
    }
}
