//! The conversation: rebuilt from earlier output, and fitted to the window around the task.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::{Value, json};

use super::Failure;
use super::client::{Client, Server};
use super::stream::Reply;
use crate::clip;

const TASK_HEADING: &str = "# Answer these";
const HISTORY_BYTES: u64 = 8 << 20;
/// This guess is low for prose and about right for code. It is corrected when a request overflows.
const BYTES_PER_TOKEN: usize = 3;

pub struct Conversation {
    pub task: String,
    /// The rest of the prompt: instructions and the thread.
    background: String,
    /// The messages of each earlier turn.
    earlier: Vec<Vec<Value>>,
    /// This turn's messages: each reply of the model, with what it was told next.
    steps: Vec<Vec<Value>>,
    window: usize,
    shows_calls: bool,
    /// The part of the background that the output last showed.
    printed: Option<String>,
}

impl Conversation {
    pub fn new(prompt: &str, history: Option<&Path>, server: &Server, client: &mut Client) -> Self {
        let (background, task) = around_task_heading(prompt);
        let (background, task) = (background.trim().to_owned(), task.trim().to_owned());
        client.print(json!({"type": "message", "message": said("user", &task)}));
        let earlier = history.and_then(earlier_turns).unwrap_or_default();
        let Server { window, shows_calls, .. } = *server;
        Self { task, background, earlier, steps: Vec::new(), window, shows_calls, printed: None }
    }

    pub fn turns_before(&self) -> usize {
        self.earlier.len()
    }

    /// The bytes that a request may hold; a quarter of the window is left for the reply.
    pub fn room(&self) -> usize {
        self.window * 3 / 4 * BYTES_PER_TOKEN
    }

    pub fn add(&mut self, message: Value, client: &mut Client) {
        client.print(json!({"type": "message", "message": message}));
        match self.steps.last_mut() {
            Some(step) if message["role"] != "assistant" => step.push(message),
            _ => self.steps.push(vec![message]),
        }
    }

    /// Asks for the next reply, with less and less around the task while the server overflows.
    pub fn ask(
        &mut self,
        rules: &str,
        tools: &[Value],
        client: &mut Client,
    ) -> Result<Reply, Failure> {
        let (mut background, mut messages) = self.fit(rules, size(tools));
        loop {
            if self.printed.as_ref() != Some(&background) {
                client.print(json!({"type": "system", "text": rules, "background": background}));
                self.printed = Some(background.clone());
            }
            let sent = size(&messages);
            let mut request = json!({"messages": messages, "temperature": 0.3});
            if !tools.is_empty() {
                request["tools"] = json!(tools);
            }
            // A model that thinks whatever it is told gets all that the window has left.
            let left = self.window.saturating_sub((sent + size(tools)) / BYTES_PER_TOKEN);
            let most = if client.dialect.must_not_think { left } else { 0 };
            let failure = match client.ask(request, most.max(self.window / 4)) {
                Err(failure) if failure.is_overflow() => failure,
                Ok(reply) if reply.only_thinks() && !client.dialect.must_not_think => {
                    client.note("The model only thought, so it is asked to answer at once.");
                    client.dialect.must_not_think = true;
                    continue;
                }
                Ok(reply) if reply.only_thinks() && reply.too_long => {
                    let hint = "serve it with a larger context, or use a model that thinks less";
                    return Err(format!("the model only thinks until it is cut off; {hint}").into());
                }
                answered => return answered,
            };
            self.window = self.window.min((sent + size(tools)) / BYTES_PER_TOKEN) * 2 / 3;
            (background, messages) = self.fit(rules, size(tools));
            if size(&messages) >= sent {
                let hint = "shorten it, or serve the model with a larger context";
                let said = failure.message;
                return Err(
                    format!("the task does not fit the model's context; {hint} ({said})").into()
                );
            }
            client.note("The context is full, so older parts are left out.");
        }
    }

    /// The messages of a request, and the part of the background that they hold. The task stays
    /// whole. The background gets up to half of what is left, then come this turn's steps and the
    /// earlier turns, newest first.
    fn fit(&self, rules: &str, tool_bytes: usize) -> (String, Vec<Value>) {
        let room = self.room().saturating_sub(tool_bytes + rules.len() + self.task.len());
        let background = clip(&self.background, room / 2);
        let mut room = room.saturating_sub(background.len());
        let mut steps = newest(&self.steps, &mut room);
        let mut earlier = Vec::new();
        if let ([], Some(last)) = (&steps[..], self.steps.last()) {
            steps = last.clone();
            for message in &mut steps {
                let content = message["content"].as_str().unwrap_or_default();
                message["content"] = json!(clip(content, (room / last.len()).max(200)));
            }
        } else if steps.len() == self.steps.iter().map(Vec::len).sum::<usize>() {
            earlier = newest(&self.earlier, &mut room);
        }
        // Chat templates put the tools after the system's message. With nothing of the record in
        // that message, the server reads the tools once and keeps them for every later turn.
        let asked = match background.is_empty() {
            true => said("user", &self.task),
            false => said("user", &format!("{background}\n\n{TASK_HEADING}\n\n{}", self.task)),
        };
        let mut messages = [vec![said("system", rules)], earlier, vec![asked], steps].concat();
        if !self.shows_calls {
            messages.iter_mut().for_each(write_out_calls);
        }
        (background, messages)
    }
}

/// Moves a message's calls into its text, in the form that such models write them.
fn write_out_calls(message: &mut Value) {
    let calls = message.as_object_mut().and_then(|fields| fields.remove("tool_calls"));
    let Some(Value::Array(calls)) = calls else { return };
    let mut text = message["content"].as_str().unwrap_or_default().to_owned();
    for call in calls {
        let (name, arguments) = (&call["function"]["name"], call["function"]["arguments"].as_str());
        let arguments = arguments.unwrap_or("{}");
        text += &format!(
            "\n<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>"
        );
    }
    message["content"] = json!(text.trim());
}

/// Splits a prompt at the task's heading. People's text is fenced, so a heading in a fence does not
/// count. With no heading, the whole prompt is the task.
fn around_task_heading(prompt: &str) -> (&str, &str) {
    let (mut fence, mut at, mut parts) = (0, 0, ("", prompt));
    for line in prompt.split_inclusive('\n') {
        let ticks = line.len() - line.trim_start_matches('`').len();
        if ticks >= fence.max(3) {
            fence = if fence == 0 { ticks } else { 0 };
        } else if fence == 0 && line.trim_end() == TASK_HEADING {
            parts = (&prompt[..at], &prompt[at + line.len()..]);
        }
        at += line.len();
    }
    parts
}

pub fn said(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

fn size(values: &[Value]) -> usize {
    values.iter().map(|value| value.to_string().len()).sum()
}

/// The newest whole groups that fit, in order.
fn newest(groups: &[Vec<Value>], room: &mut usize) -> Vec<Value> {
    let fits =
        |group: &&Vec<Value>| room.checked_sub(size(group)).map(|left| *room = left).is_some();
    let kept = groups.iter().rev().take_while(fits).count();
    groups[groups.len() - kept..].concat()
}

fn earlier_turns(history: &Path) -> Option<Vec<Vec<Value>>> {
    let mut file = File::open(history).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(HISTORY_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.take(HISTORY_BYTES).read_to_end(&mut bytes).ok()?;
    let mut turns: Vec<Vec<Value>> = Vec::new();
    for line in bytes.split(|&byte| byte == b'\n') {
        let Ok(mut line) = serde_json::from_slice::<Value>(line) else { continue };
        match (line["type"].as_str(), turns.last_mut()) {
            (Some("turn"), _) => turns.push(Vec::new()),
            (Some("message"), Some(turn)) => turn.extend(line.get_mut("message").map(Value::take)),
            _ => {}
        }
    }
    Some(turns.into_iter().filter_map(well_formed).collect())
}

/// Makes an earlier turn fit to send. It may have been cut short anywhere, and servers refuse a
/// call that has no result.
fn well_formed(mut turn: Vec<Value>) -> Option<Vec<Value>> {
    let (mut owed, mut whole) = (0, 0);
    for (n, message) in turn.iter().enumerate() {
        match (message["role"].as_str(), owed) {
            (Some("tool"), 1..) => owed -= 1,
            (Some("assistant"), 0) => owed = message["tool_calls"].as_array().map_or(0, Vec::len),
            (Some("user"), 0) => continue,
            _ => break,
        }
        if owed == 0 {
            whole = n + 1;
        }
    }
    turn.truncate(whole);
    if turn.last()?["role"] == "tool" {
        turn.push(said("assistant", "(This turn was cut short.)"));
    }
    (turn[0]["role"] == "user").then_some(turn)
}
