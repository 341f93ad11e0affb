//! Takes known secrets out of text and streams, whether plain or in a common encoding.

mod forms;
#[cfg(test)]
mod tests;
mod unwrapped;

use std::collections::BTreeMap;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use ocx2_protocol::escape::printable;
use serde_json::Value;

use self::unwrapped::{LINE, Unwrapped};
use crate::base::files;

/// A shorter value is not looked for: ordinary text would hold it by chance.
pub(crate) const MIN_SECRET_BYTES: usize = 8;

/// The quickest automaton takes up to 1 KiB for each byte of its patterns.
const MAX_DFA_PATTERN_BYTES: usize = 8 << 10;

#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Patterns>>);

struct Patterns {
    searcher: AhoCorasick,
    /// Each form of each secret with the secret's name, sorted, in the searcher's order.
    forms: Vec<(Vec<u8>, String)>,
    longest: usize,
}

impl Redactor {
    pub(crate) fn new(secrets: impl IntoIterator<Item = (String, String)>) -> Redactor {
        let mut named = BTreeMap::new();
        for (name, value) in secrets {
            if value.trim().len() >= MIN_SECRET_BYTES {
                for form in forms::of(value.trim()) {
                    named.entry(form).or_insert_with(|| name.clone());
                }
            }
        }
        let Some(longest) = named.keys().map(Vec::len).max() else { return Redactor(None) };
        let small = named.keys().map(Vec::len).sum::<usize>() <= MAX_DFA_PATTERN_BYTES;
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(if small { AhoCorasickKind::DFA } else { AhoCorasickKind::ContiguousNFA }))
            .build(named.keys())
            .expect("secrets are far smaller than an automaton's two billion states");
        Redactor(Some(Arc::new(Patterns { searcher, forms: named.into_iter().collect(), longest })))
    }

    pub(crate) fn text(&self, text: &str) -> String {
        String::from_utf8(self.bytes(text.as_bytes()))
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// Redacts every string in `json`.
    pub(crate) fn json(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.json(value)),
            _ => {}
        }
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let Some(known) = &self.0 else { return bytes.to_vec() };
        let redacted = known.replace(bytes, 0, true).0;
        // Colour codes may split a secret, and whatever shows the text joins it again.
        let shown = printable(&String::from_utf8_lossy(&redacted)).into_bytes();
        if shown != redacted && self.find(&shown).is_some() {
            return known.replace(&shown, 0, true).0;
        }
        redacted
    }

    /// The name of the first secret that `bytes` holds.
    pub(crate) fn find(&self, bytes: &[u8]) -> Option<&str> {
        let known = self.0.as_ref()?;
        let found = known.searcher.find(&*Unwrapped::new(bytes, 0, true).text)?;
        Some(&known.forms[found.pattern()].1)
    }

    pub(crate) fn stream(&self) -> RedactStream {
        RedactStream { redactor: self.clone(), buffer: Vec::new(), given: 0 }
    }
}

impl Patterns {
    /// Redacts `raw` from `start`, as far as no later byte can change. Also shows its progress.
    fn replace(&self, raw: &[u8], start: usize, ended: bool) -> (Vec<u8>, usize) {
        let view = Unwrapped::new(raw, start, ended);
        let undecided =
            |from| if ended { view.text.len() } else { self.unfinished(&view.text, from) };
        let mut output = Vec::with_capacity(raw.len() - start);
        let (mut copied, mut hold) = (start, undecided(0));
        for found in self.searcher.find_iter(&*view.text) {
            if found.start() >= hold {
                break;
            }
            output.extend_from_slice(&raw[copied..view.raw_offset(found.start())]);
            output.extend(["[secret ", &self.forms[found.pattern()].1, "]"].concat().bytes());
            copied = view.raw_offset(found.end() - 1) + 1;
            if found.end() > hold {
                hold = undecided(found.end());
            }
        }
        output.extend_from_slice(&raw[copied..view.raw_offset(hold)]);
        (output, view.raw_offset(hold))
    }

    /// The first offset at or after `from` where the rest of `text` begins a longer form.
    fn unfinished(&self, text: &[u8], from: usize) -> usize {
        let begins_form = |rest: &[u8]| {
            let next = self.forms.partition_point(|(form, _)| form.as_slice() <= rest);
            self.forms.get(next).is_some_and(|(form, _)| form.starts_with(rest))
        };
        (from.max(text.len().saturating_sub(self.longest))..text.len())
            .find(|&at| begins_form(&text[at..]))
            .unwrap_or(text.len())
    }
}

/// Redacts a stream. It gives the same bytes however its input is cut, and holds back only what may
/// begin a secret.
pub(crate) struct RedactStream {
    redactor: Redactor,
    /// The last line's worth of what was given out, and then what is held back.
    buffer: Vec<u8>,
    given: usize,
}

impl RedactStream {
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.advance(chunk, false)
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        self.advance(&[], true)
    }

    fn advance(&mut self, chunk: &[u8], ended: bool) -> Vec<u8> {
        let Some(known) = &self.redactor.0 else { return chunk.to_vec() };
        self.buffer.extend_from_slice(chunk);
        let (output, decided) = known.replace(&self.buffer, self.given, ended);
        self.given = decided.min(LINE);
        self.buffer.drain(..decided - self.given);
        output
    }
}

/// The tokens of a sign-in file: at most 64, as the agent can write that file.
pub(crate) fn secrets_in_json(bytes: &[u8]) -> Vec<String> {
    fn collect(field: &str, value: &Value, found: &mut Vec<String>) {
        match value {
            Value::String(text)
                if found.len() < 64 && is_token(field, text) && !found.contains(text) =>
            {
                found.push(text.clone());
            }
            Value::Array(items) => items.iter().for_each(|item| collect(field, item, found)),
            Value::Object(fields) => fields.iter().for_each(|(k, v)| collect(k, v, found)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    if let Ok(value) = serde_json::from_str(&files::decode(bytes)) {
        collect("", &value, &mut found);
    }
    found
}

/// Whether a field holds a token. Ids, times, paths and model names must not count, since a tree
/// that holds a secret is not committed.
fn is_token(field: &str, text: &str) -> bool {
    let field = field.to_ascii_lowercase();
    let named = ["token", "key", "secret", "password", "access", "refresh"]
        .iter()
        .any(|word| field.contains(word));
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let mixed =
        has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    (16..=8 << 10).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=|".contains(&byte))
        && (named || (mixed && text.len() >= 32 && !text.starts_with('/')))
}
