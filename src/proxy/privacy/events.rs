//! Makes whole a stand-in that a model streams in pieces, over several server-sent events.
//!
//! An event whose text stops in the middle of a stand-in waits for the next event of that text,
//! and hands its last piece on. No event is added, dropped or reordered.

use std::collections::VecDeque;

use ocx2_runners::events::{self, Lines};
use serde_json::Value;

use super::StandIns;

/// How many lines may pass before a text is taken to have ended.
const MAX_WAITING_LINES: usize = 96;
const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Joiner {
    lines: Lines,
    waiting: VecDeque<Line>,
}

struct Line {
    raw: Vec<u8>,
    data: Value,
    changed: bool,
    unfinished: Vec<(Text, String)>,
}

/// One of the texts that a stream builds up.
struct Text {
    /// Its path and the indexes along that, which are the same in each of its events.
    identity: String,
    pointer: String,
}

impl Joiner {
    pub(crate) fn feed(&mut self, chunk: &[u8], stand_ins: &StandIns) -> Vec<u8> {
        let mut output = Vec::new();
        for line in self.lines.feed(chunk, MAX_LINE_BYTES) {
            self.push(line, stand_ins);
            while self.waiting.front().is_some_and(|line| line.unfinished.is_empty())
                || self.waiting.len() > MAX_WAITING_LINES
            {
                output.extend(self.waiting.pop_front().into_iter().flat_map(Line::into_bytes));
            }
        }
        output
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        self.waiting.drain(..).flat_map(Line::into_bytes).chain(self.lines.rest.drain(..)).collect()
    }

    fn push(&mut self, raw: Vec<u8>, stand_ins: &StandIns) {
        let data = events::data(&raw).and_then(|data| serde_json::from_slice(data).ok());
        let mut line =
            Line { raw, data: data.unwrap_or_default(), changed: false, unfinished: Vec::new() };
        let mut texts = Vec::new();
        find_texts(&line.data, "", "", &mut texts);
        for text in texts {
            let Some(Value::String(piece)) = line.data.pointer_mut(&text.pointer) else { continue };
            let mut earlier = self.waiting.iter_mut();
            if let Some(begun) = earlier.find_map(|line| line.hand_on(&text, piece, stand_ins)) {
                piece.insert_str(0, &begun);
                line.changed = true;
            }
            let tail = &piece[piece.len() - stand_ins.unfinished(piece.as_bytes())..];
            if !tail.is_empty() {
                line.unfinished.push((text, tail.to_owned()));
            }
        }
        self.waiting.push_back(line);
    }
}

impl Line {
    /// Stops waiting for `text`, and gives up its tail if `next` carries that stand-in on.
    fn hand_on(&mut self, text: &Text, next: &str, stand_ins: &StandIns) -> Option<String> {
        let index = self.unfinished.iter().position(|(own, _)| own.identity == text.identity)?;
        let (own, tail) = self.unfinished.remove(index);
        let joined = [tail.as_bytes(), next.as_bytes()].concat();
        if stand_ins.at_start(&joined).is_none() && stand_ins.unfinished(&joined) < joined.len() {
            return None;
        }
        let Value::String(piece) = self.data.pointer_mut(&own.pointer)? else { return None };
        piece.truncate(piece.len() - tail.len());
        self.changed = true;
        Some(tail)
    }

    fn into_bytes(self) -> Vec<u8> {
        if !self.changed {
            return self.raw;
        }
        let ending = &self.raw[self.raw.trim_ascii_end().len()..];
        [format!("data: {}", self.data).as_bytes(), ending].concat()
    }
}

/// Every string at or under a field named `delta`, and a choice's own `text`.
fn find_texts(value: &Value, pointer: &str, identity: &str, found: &mut Vec<Text>) {
    match value {
        Value::String(_) if identity.contains("/delta") || identity.ends_with("/text") => {
            found.push(Text { identity: identity.into(), pointer: pointer.into() });
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_texts(item, &format!("{pointer}/{index}"), identity, found);
            }
        }
        Value::Object(fields) => {
            let indexes = fields.iter().filter(|(name, _)| name.ends_with("index"));
            let indexes: String = indexes.map(|(_, index)| format!("#{index}")).collect();
            for (name, field) in fields {
                let identity = format!("{identity}{indexes}/{name}");
                find_texts(field, &format!("{pointer}/{name}"), &identity, found);
            }
        }
        _ => {}
    }
}
