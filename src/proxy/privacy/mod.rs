//! Swaps personal details for stand-ins on the way to a service, and back in its answer.
//!
//! No detail holds a quote, a backslash or a control character, so one can be put back inside JSON
//! at any depth of quoting.

mod details;
mod events;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::de::IgnoredAny;

use self::details::{Finder, Found};
use self::events::Joiner;
use crate::base::threads::locked;

/// A stand-in is this, the kind of detail, `_` and ten hex digits: one word in any language.
const MARK: &str = "PII_";
const MAX_STAND_IN_BYTES: usize = 24;
/// Details past this many are still hidden, but not restored.
const MAX_REMEMBERED: usize = 100_000;

#[derive(Clone)]
pub(crate) struct StandIns(Arc<Shared>);

struct Shared {
    finder: Finder,
    salt: String,
    originals: Mutex<BTreeMap<Vec<u8>, String>>,
}

impl StandIns {
    /// The same secret `salt` gives the same stand-ins, as a resumed conversation needs.
    pub(crate) fn salted(names: &[String], salt: &str) -> StandIns {
        let finder = Finder::new(names);
        StandIns(Arc::new(Shared { finder, salt: salt.into(), originals: Mutex::default() }))
    }

    /// Hides the details in a text. JSON stays JSON, and only its changed strings are rewritten.
    pub(super) fn hide(&self, text: &str) -> String {
        if serde_json::from_str::<IgnoredAny>(text).is_err() {
            return self.hide_in_text(text);
        }
        let (mut output, mut rest) = (String::with_capacity(text.len()), text);
        while let Some((literal, before, after)) = next_literal(rest) {
            output.push_str(before);
            match serde_json::from_str::<String>(literal) {
                Ok(plain) => match self.hide_in_text(&plain) {
                    hidden if hidden == plain => output.push_str(literal),
                    hidden => output.push_str(&serde_json::Value::from(hidden).to_string()),
                },
                // Half a surrogate pair, which JavaScript writes when it cuts a string.
                Err(_) => output.push_str(&self.hide_in_text(literal)),
            }
            rest = after;
        }
        output + rest
    }

    /// Hides the details in a query string or a form.
    pub(super) fn hide_in_form(&self, form: &str) -> String {
        let hide = |part: &str| {
            // In text that was never encoded, a `+` is itself and not a space, as in a phone
            // number.
            let is_raw = part.starts_with('+') || part.contains('@');
            let part = if is_raw { &self.hide_in_text(part) } else { part };
            let Some((plain, _)) = form_urlencoded::parse(part.as_bytes()).next() else {
                return String::new();
            };
            match self.hide_in_text(&plain) {
                hidden if hidden == plain => part.to_owned(),
                hidden => form_urlencoded::byte_serialize(hidden.as_bytes()).collect(),
            }
        };
        let pair = |pair: &str| pair.split('=').map(hide).collect::<Vec<_>>().join("=");
        form.split('&').map(pair).collect::<Vec<_>>().join("&")
    }

    /// Hides the details in a URL's path, and keeps its other bytes.
    pub(super) fn hide_in_path(&self, path: &str) -> String {
        self.swap(path, self.0.finder.find_in_url(path), |it| details::decode(it).0)
    }

    /// Restores one answer, which may be a stream of server-sent events.
    pub(super) fn restorer(&self) -> Restorer {
        Restorer { stand_ins: self.clone(), joiner: Joiner::default(), held: Vec::new() }
    }

    fn hide_in_text(&self, text: &str) -> String {
        self.swap(text, self.0.finder.find(text), str::to_owned)
    }

    /// `read` gives a detail as it is to be restored.
    fn swap(&self, text: &str, found: Found, read: fn(&str) -> String) -> String {
        let (mut output, mut copied) = (String::new(), 0);
        for (range, kind) in found {
            let detail = read(&text[range.clone()]);
            let hash = ocx2_fossil::hash(format!("{}\n{detail}", self.0.salt).as_bytes());
            let stand_in = format!("{MARK}{kind}_{}", &hash[..10]);
            output.extend([&text[copied..range.start], &stand_in]);
            copied = range.end;
            let mut originals = self.originals();
            if originals.len() < MAX_REMEMBERED {
                originals.insert(stand_in.into_bytes(), detail);
            }
        }
        output + &text[copied..]
    }

    fn originals(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, String>> {
        locked(&self.0.originals)
    }

    /// The length and the original of the stand-in that `text` begins with.
    fn at_start(&self, text: &[u8]) -> Option<(usize, String)> {
        text.starts_with(MARK.as_bytes()).then_some(())?;
        let originals = self.originals();
        (MARK.len()..=text.len().min(MAX_STAND_IN_BYTES))
            .find_map(|length| Some((length, originals.get(&text[..length])?.clone())))
    }

    /// How many bytes at the end of `text` are the beginning of a stand-in.
    fn unfinished(&self, text: &[u8]) -> usize {
        let originals = self.originals();
        let begins = |tail: &[u8]| {
            let next = originals.range(tail.to_vec()..).next();
            next.is_some_and(|(known, _)| known.len() > tail.len() && known.starts_with(tail))
        };
        let mut lengths = (1..=text.len().min(MAX_STAND_IN_BYTES)).rev();
        lengths.find(|length| begins(&text[text.len() - length..])).unwrap_or(0)
    }
}

/// The first string of some valid JSON, quotes included, with what lies before and after it.
fn next_literal(json: &str) -> Option<(&str, &str, &str)> {
    let start = json.find('"')?;
    let mut at = start + 1;
    loop {
        match json.as_bytes().get(at)? {
            b'"' => return Some((&json[start..=at], &json[..start], &json[at + 1..])),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

pub(crate) struct Restorer {
    stand_ins: StandIns,
    joiner: Joiner,
    held: Vec<u8>,
}

impl Restorer {
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend(self.joiner.feed(chunk, &self.stand_ins));
        self.release(self.held.len() - self.stand_ins.unfinished(&self.held))
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        self.held.extend(self.joiner.finish());
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let (mut output, mut at) = (Vec::with_capacity(end), 0);
        while at < end {
            if let Some((length, original)) = self.stand_ins.at_start(&self.held[at..end]) {
                output.extend(original.bytes());
                at += length;
            } else {
                output.push(self.held[at]);
                at += 1;
            }
        }
        self.held.drain(..end);
        output
    }
}
