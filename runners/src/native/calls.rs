//! The loop for a model that takes tools.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use super::client::Client;
use super::conversation::{Conversation, said};
use super::stream::Call;
use super::{Failure, ToolSpec, Tools, red_check, written};
use crate::{clip, head, tail};

const RULES: &str = "You are a programmer working in a project's folder. Use the tools to look at \
files before you change them. Make small edits, copying `old` exactly from the file. Fix the code \
rather than its tests. When you are done, reply in a few words and call no tool.";

/// Small models often write the new code in their answer, and believe that they have saved it.
const NOT_SAVED: &str = "No file has changed: code in a reply is not saved. If you meant to change a \
file, call the tool `edit` now.";

const STEPS: usize = 100;
/// How many useless replies in a row make the agent give up the turn.
const FAULTS: usize = 5;
/// How many times an answer is sent back to the model because the check is red.
const RED_CHECKS: usize = 3;
const CALLS_A_REPLY: usize = 16;
const CALLS_REMEMBERED: usize = 4;

struct Work<'a> {
    root: &'a Path,
    tools: &'a mut dyn Tools,
    specs: Vec<ToolSpec>,
    /// The latest calls since the tree changed.
    recent: VecDeque<(String, Value)>,
    /// The tree has changed since the check last passed.
    unchecked: bool,
    /// The model may edit, and has changed nothing.
    is_untouched: bool,
    /// The answer that `report` last set.
    reported: Option<String>,
}

pub fn converse(
    root: &Path,
    conversation: &mut Conversation,
    tools: &mut dyn Tools,
    client: &mut Client,
) -> Result<String, Failure> {
    let specs = tools.list();
    let mut work = Work {
        root,
        is_untouched: specs.iter().any(|spec| spec.name == "edit"),
        specs,
        tools,
        recent: VecDeque::new(),
        unchecked: false,
        reported: None,
    };
    let offer = |tool: &ToolSpec| {
        json!({"type": "function", "function":
            {"name": tool.name, "description": tool.about, "parameters": tool.schema}})
    };
    let offered: Vec<_> = work.specs.iter().map(offer).collect();
    let (mut faults, mut red_checks) = (Vec::new(), 0);
    // The answer that drew `NOT_SAVED`. It stands if the model then changes nothing.
    let mut shown = None;
    for step in 0..STEPS {
        let mut reply = conversation.ask(RULES, &offered, client)?;
        if reply.calls.is_empty() {
            reply.calls = written::calls(&reply.text, &offered);
            if !reply.calls.is_empty() {
                reply.text.clear();
            }
        }
        // A model that has reported, and then says nothing or only that again, is done.
        if let Some(text) = &work.reported
            && reply.text.trim().is_empty()
            && reply.calls.iter().all(|call| reported_by(call).as_ref() == Some(text))
        {
            reply.calls.clear();
            reply.text.clone_from(text);
        }
        reply.calls.truncate(CALLS_A_REPLY);
        for (n, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("c{:03}{step:03}{n:02}", conversation.turns_before());
        }
        conversation.add(message_of(&reply.text, &reply.calls), client);
        let most = conversation.room() / 3;
        let mut fault = None;
        for call in &reply.calls {
            let result = work.call(call).unwrap_or_else(|why| {
                fault = Some(why.clone());
                format!("Error: {why}")
            });
            let content = clip(&result, most);
            let message = json!({"role": "tool", "tool_call_id": call.id, "content": content});
            conversation.add(message, client);
        }
        if reply.calls.is_empty() {
            let objection = if reply.text.trim().is_empty() || reply.too_long {
                let why =
                    if reply.too_long { "the reply was too long" } else { "the reply was empty" };
                fault = Some(why.into());
                format!("Error: {why}. Call a tool, or answer in a few words.")
            } else if work.is_untouched && shown.is_none() && reply.text.contains("```") {
                shown = Some(reply.text);
                NOT_SAVED.into()
            } else if red_checks < RED_CHECKS
                && let Some(output) = work.objection()
            {
                red_checks += 1;
                format!("The check fails. Fix this:\n{}", tail(&output, most.min(2000)))
            } else {
                let answer = shown.filter(|_| work.is_untouched).unwrap_or(reply.text);
                return Ok(answer.trim().to_owned());
            };
            conversation.add(said("user", &objection), client);
        }
        match fault {
            Some(why) if faults.len() + 1 == FAULTS => {
                let why = head(&why, 300);
                return Err(format!("the model is stuck after {FAULTS} bad replies: {why}").into());
            }
            Some(why) => faults.push(why),
            None => faults.clear(),
        }
    }
    Err(format!("the model did not finish in {STEPS} steps; give it a smaller task").into())
}

impl Work<'_> {
    fn call(&mut self, call: &Call) -> Result<String, String> {
        if call.name.is_empty() {
            return Err("a call must be one valid JSON object with `name` and `arguments`".into());
        }
        let Some(spec) = self.specs.iter().find(|spec| spec.name == call.name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Err(format!("no tool `{}`; use {}", head(&call.name, 40), names.join(", ")));
        };
        let args = arguments(call)?;
        let mut required = spec.schema["required"].as_array().into_iter().flatten();
        if let Some(missing) = required.find(|key| args[key.as_str().unwrap_or("")].is_null()) {
            return Err(format!("`{}` needs the argument {missing}", call.name));
        }
        let this = (call.name.clone(), args.clone());
        if self.recent.contains(&this) {
            return Err("you just made this same call and nothing has changed; try another".into());
        }
        self.recent.push_front(this);
        self.recent.truncate(CALLS_REMEMBERED);
        let skips = args["from"].as_u64().is_some_and(|from| from > 1);
        let before = (call.name == "sh").then(|| fingerprint(self.root));
        let result = self.tools.call(&call.name, args)?;
        match call.name.as_str() {
            "sh" => {
                self.unchecked |= before != Some(fingerprint(self.root));
                // It may also have changed what lies outside the tree.
                self.recent.truncate(1);
            }
            "edit" | "handoff" => {
                self.unchecked = true;
                self.recent.truncate(1);
            }
            "check" if result["passed"] == true => self.unchecked = false,
            "report" => self.reported = reported_by(call),
            _ => {}
        }
        self.is_untouched &= !self.unchecked;
        // Small models guess a `from`, and would take an empty page to mean that nothing matches.
        if skips && result["text"] == "" {
            return Ok("(nothing that far on: call again without `from`)".into());
        }
        Ok(plainly(&result))
    }

    /// The check's output, if the changes leave it red.
    fn objection(&mut self) -> Option<String> {
        let checkable = self.unchecked && self.specs.iter().any(|spec| spec.name == "check");
        checkable.then(|| red_check(self.tools).ok().flatten())?
    }
}

/// Changes when a file that is not ignored is written, made or removed.
fn fingerprint(root: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    for entry in ignore::WalkBuilder::new(root).hidden(false).require_git(false).build().flatten() {
        if let Some(file) = entry.metadata().ok().filter(|file| !file.is_dir()) {
            (entry.path(), file.len(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn arguments(call: &Call) -> Result<Value, String> {
    match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err("the arguments must be one JSON object".into()),
        Err(_) if call.arguments.trim().is_empty() => Ok(json!({})),
        Err(error) => Err(format!("the arguments are not JSON: {error}")),
    }
}

fn reported_by(call: &Call) -> Option<String> {
    let args = arguments(call).ok().filter(|_| call.name == "report")?;
    args["text"].as_str().map(str::to_owned)
}

fn message_of(text: &str, calls: &[Call]) -> Value {
    let mut message = said("assistant", text);
    // Servers parse the calls of earlier messages again, and refuse a request with a broken one.
    let call = |call: &Call| {
        let arguments = arguments(call).unwrap_or(json!({})).to_string();
        let mut sent = json!({"id": call.id, "type": "function",
            "function": {"name": call.name, "arguments": arguments}});
        if !call.extra.is_null() {
            sent["extra_content"] = call.extra.clone();
        }
        sent
    };
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(call).collect();
    }
    message
}

/// A result without JSON's escapes, which a small model would copy into its edits.
fn plainly(result: &Value) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let Some(fields) = result.as_object().filter(|fields| !fields.is_empty()) else {
        return text(result);
    };
    let field = |(key, value): (&String, &Value)| match key.as_str() {
        "text" if value == "" => "(nothing)".to_owned(),
        "text" => text(value),
        "next" => format!("(there is more: call again with from={value})"),
        _ => format!("{key}: {}", text(value)),
    };
    fields.iter().filter(|(_, value)| !value.is_null()).map(field).collect::<Vec<_>>().join("\n")
}
