//! Our own agent loop, over the chat completions API, made for small models.
//!
//! It prints JSON lines, each with a `type`: `turn` (the format's `v`), `system`, `message` (one
//! more of the conversation), `sample`, `usage`, `note`, and last `answer` or `error`.

mod calls;
mod client;
mod conversation;
mod dialect;
mod repair;
mod stream;
mod suspects;
mod written;

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use client::Client;
use conversation::Conversation;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The server's `http://` address, with or without the `/v1` that most servers have.
    pub endpoint: String,
    pub model: String,
    pub key: Option<String>,
    /// The most tokens, in and out, that the turn may use.
    pub tokens: Option<u64>,
    /// A file of what earlier turns printed.
    pub history: Option<PathBuf>,
    /// The tree.
    pub root: PathBuf,
}

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub about: String,
    pub schema: Value,
}

pub trait Tools {
    fn list(&self) -> Vec<ToolSpec>;
    fn call(&mut self, name: &str, args: Value) -> Result<Value, String>;
}

/// Why a turn ends without an answer.
#[derive(Debug, Default)]
struct Failure {
    message: String,
    status: Option<u16>,
    retry_seconds: Option<u64>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl Failure {
    fn is_refusal_about(&self, words: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        // An error inside a stream has no status.
        matches!(self.status, None | Some(400 | 413 | 422 | 500))
            && words.iter().any(|word| message.contains(word))
    }

    fn is_overflow(&self) -> bool {
        self.is_refusal_about(&["context size", "context length", "context window", "too long"])
    }

    /// A server that lacks only a flag for tools says so in other words, which the person must see.
    fn is_lack_of_tools(&self) -> bool {
        self.status.is_some() && self.is_refusal_about(&["support tools"])
    }
}

/// Takes one turn, and returns the exit code: 0 with an answer, 1 with an error.
pub fn run(options: Options, prompt: &str, tools: &mut dyn Tools, out: &mut dyn Write) -> i32 {
    let mut client = Client::new(&options, out);
    client.print(json!({"type": "turn", "v": 1, "model": options.model}));
    match turn(&options, prompt, tools, &mut client) {
        Ok(text) => {
            client.print(json!({"type": "answer", "text": text}));
            0
        }
        Err(Failure { message, status, retry_seconds }) => {
            client.print(json!({"type": "error", "message": message, "status": status,
                "retry_seconds": retry_seconds}));
            1
        }
    }
}

fn turn(
    options: &Options,
    prompt: &str,
    tools: &mut dyn Tools,
    client: &mut Client,
) -> Result<String, Failure> {
    let server = client.probe()?;
    let history = options.history.as_deref();
    let mut conversation = Conversation::new(prompt, history, &server, client);
    if server.takes_tools {
        match calls::converse(&options.root, &mut conversation, tools, client) {
            Err(failure) if failure.is_lack_of_tools() => {}
            ended => return ended,
        }
    }
    client.note("This model takes no tools, so its edits are sampled against the check.");
    repair::run(&options.root, &mut conversation, tools, client)
}

/// Runs the check, if there is one: its output's tail if it is red.
fn red_check(tools: &mut dyn Tools) -> Result<Option<String>, String> {
    let result = tools.call("check", json!({}))?;
    Ok((result["passed"] != true).then(|| result["tail"].as_str().unwrap_or_default().to_owned()))
}
