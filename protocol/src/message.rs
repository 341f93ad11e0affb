//! Finds the message at the end of an entry, and writes one there.

use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::report::Report;
use super::run::{Names, Run};
use super::signal::Signal;
use super::{MESSAGE_BYTES, MESSAGE_DEPTH, VERSION, validate};

/// Fossil's own tools store an entry with the mark that an editor put before it, and version 1
/// reads past that. It cannot be dropped where the artifact is read, since receipts sign the text.
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Run(Box<Run>),
    /// A run for `login` that cannot be taken as written.
    BadRun {
        login: String,
        node: Names,
        why: String,
    },
    Report(Box<Report>),
    Signal(Signal),
    /// It looks like a message, but does not parse.
    Broken(String),
    /// A kind of message that the fold does not read.
    Other,
}

/// An entry, as the text for people and the JSON after it.
#[derive(Debug, PartialEq)]
pub struct Parts<'a> {
    pub text: &'a str,
    /// `None` for a plain entry; an error gives the line and column in the entry.
    pub json: Option<Result<Value, String>>,
}

impl Parts<'_> {
    pub fn of(entry: &str) -> Parts<'_> {
        let plain = Parts { text: entry, json: None };
        let Some((text, start, end)) = bare(entry).or_else(|| fenced(entry)) else { return plain };
        let block = &entry[start..end];
        if !looks_like_message(block) {
            return plain;
        }
        match parse(block, entry[..start].matches('\n').count()) {
            Ok(json) if json.get("ocx").is_none() => plain,
            json => Parts { text, json: Some(json) },
        }
    }

    pub fn value(&self) -> Option<&Value> {
        self.json.as_ref()?.as_ref().ok()
    }

    pub fn kind(&self) -> Option<&str> {
        self.value()?["ocx"].as_str()
    }

    pub fn message(&self) -> Option<Message> {
        Some(match self.json.as_ref()? {
            Ok(json) => Message::read(json),
            Err(why) => Message::Broken(why.clone()),
        })
    }
}

/// An object with the key `ocx`, even if that key is quoted wrongly or not at all.
fn looks_like_message(block: &str) -> bool {
    const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
    let Some(fields) = block.trim_start().strip_prefix('{') else { return false };
    let first = fields.trim_start().trim_start_matches(QUOTES).strip_prefix("ocx");
    let is_key = |after: &str| after.trim_start().starts_with(':');
    first.is_some_and(|after| after.starts_with(QUOTES) || is_key(after))
        || fields.split("\"ocx\"").skip(1).any(is_key)
}

/// Whether a fence with these words after it may hold a message.
pub fn is_json_fence(info: &str) -> bool {
    matches!(&*info.trim().to_ascii_lowercase(), "" | "json" | "ocx")
}

fn bare(entry: &str) -> Option<(&str, usize, usize)> {
    let body = entry.trim_start_matches(BYTE_ORDER_MARK).trim_start();
    let is_object = body.starts_with('{') && body.trim_end().ends_with('}');
    is_object.then(|| ("", entry.len() - body.len(), entry.len()))
}

/// The text before the last fenced block, and where the block's content starts and ends.
fn fenced(entry: &str) -> Option<(&str, usize, usize)> {
    let line_start = |end: usize| entry[..end].rfind('\n').map_or(0, |at| at + 1);
    let close_end = entry.trim_end().len();
    let close_start = line_start(close_end);
    let close = entry[close_start..close_end].trim_start();
    let mark = close.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    if close.len() < 3 || close.chars().any(|other| other != mark) {
        return None;
    }
    let mut next = close_start;
    while next > 0 {
        let start = line_start(next - 1);
        let line = entry[start..next].trim_start_matches(BYTE_ORDER_MARK).trim();
        if line.starts_with(&close[..3]) {
            let info = line.trim_start_matches(mark);
            let text = &entry[..start];
            let text = text.strip_suffix("\n\n").or(text.strip_suffix("\r\n\r\n")).unwrap_or(text);
            return is_json_fence(info).then_some((text, next, close_start));
        }
        next = start;
    }
    None
}

/// Parses JSON within a message's limits. An error counts its line from the top of the entry.
pub fn parse(block: &str, lines_before: usize) -> Result<Value, String> {
    if block.len() > MESSAGE_BYTES {
        return Err(format!("the message is {} bytes; the limit is 1 MiB", block.len()));
    }
    let too_deep = || format!("the message is nested more than {MESSAGE_DEPTH} levels deep");
    let json = serde_json::from_str(block).map_err(|error| {
        let said = error.to_string();
        let cause = said.split(" at line ").next().unwrap_or(&said);
        if cause.starts_with("recursion") {
            return too_deep();
        }
        format!("{cause} at line {}, column {}", error.line() + lines_before, error.column())
    })?;
    if depth(&json) > MESSAGE_DEPTH { Err(too_deep()) } else { Ok(json) }
}

fn depth(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Message {
    pub fn read(json: &Value) -> Self {
        let Some(kind) = json["ocx"].as_str() else {
            return Self::Broken("`ocx` must be text that names the kind of message".into());
        };
        let read = match kind {
            "run" => match (read_run(json), json["login"].as_str()) {
                (Ok(run), _) => Ok(Self::Run(Box::new(run))),
                (Err(why), Some(login)) if validate::login(login).is_ok() => {
                    let node = typed(&json["node"]).unwrap_or_default();
                    Ok(Self::BadRun { login: login.into(), node, why })
                }
                (Err(why), _) => Err(why),
            },
            _ if json.get("v").is_some_and(|version| *version != VERSION) => Ok(Self::Other),
            "report" => typed(json).map(Self::Report),
            kind if is_signal(kind) => typed(json).map(Self::Signal),
            _ => Ok(Self::Other),
        };
        read.unwrap_or_else(Self::Broken)
    }
}

fn is_signal(kind: &str) -> bool {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Signal).to_value());
    let mut kinds = SCHEMA["oneOf"].as_array().into_iter().flatten();
    kinds.any(|signal| signal["properties"]["ocx"]["const"] == kind)
}

fn typed<T: DeserializeOwned>(json: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(json).map_err(|error| match error.path().to_string() {
        path if path == "." => error.into_inner().to_string(),
        path => format!("`{path}`: {}", error.into_inner()),
    })
}

/// Parses and validates a run. The error names the field.
pub fn read_run(json: &Value) -> Result<Run, String> {
    let mut json = json.clone();
    drop_ignored(&mut json);
    let run = typed(&json)?;
    validate::run(&run)?;
    Ok(run)
}

/// Drops `x-` fields, and drops nulls, which mean the default.
fn drop_ignored(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_ignored),
        Value::Object(fields) => {
            fields.retain(|name, value| !name.starts_with("x-") && !value.is_null());
            // The keys of `env` are the user's own names, not fields.
            let layers = fields.iter_mut().filter(|(name, _)| *name != "env");
            layers.for_each(|(_, value)| drop_ignored(value));
        }
        _ => {}
    }
}

/// A message as JSON, with its version.
pub fn to_json(message: &impl Serialize) -> Value {
    let mut json = serde_json::to_value(message).expect("a message has only text keys");
    if let Some(fields) = json.as_object_mut().filter(|fields| !fields.contains_key("v")) {
        fields.shift_insert(fields.len().min(1), "v".into(), VERSION.into());
    }
    json
}

/// An entry that ends in `message`, one field a line. Whatever its strings hold, the block has no
/// markup of its own, so it is harmless even where a renderer misses the fence.
pub fn entry(text: &str, message: &impl Serialize) -> String {
    let json = to_json(message);
    let fields = json.as_object().into_iter().flatten();
    let lines: Vec<_> =
        fields.map(|(name, value)| format!("{}: {value}", Value::from(&**name))).collect();
    let block = (lines.join(",\n ").replace('<', "\\u003c").replace('`', "\\u0060"))
        .replace("![", "!\\u005b")
        .replace("](", "]\\u0028");
    let gap = if text.is_empty() { "" } else { "\n\n" };
    format!("{text}{gap}```json\n{{{block}}}\n```\n")
}

/// How the readers of a record treat one kind of message.
pub struct Treatment {
    /// Its text is part of the conversation, so prompts and search show it.
    pub is_said: bool,
    /// It decides something, so `verify` names one that has no signature.
    pub has_authority: bool,
}

pub fn treatment(kind: &str) -> Treatment {
    match kind {
        "run" | "report" | "landing" | "decision" => {
            Treatment { is_said: true, has_authority: true }
        }
        "issue" | "note" | "request" | "proposal" => {
            Treatment { is_said: true, has_authority: false }
        }
        "verdict" | "approve" | "hold" | "resume" | "close" | "reopen" => {
            Treatment { is_said: false, has_authority: true }
        }
        _ => Treatment { is_said: false, has_authority: false },
    }
}
