//! What a model service says of itself: tokens used, and when to try again.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::Deserialize;
use serde_json::Value;
use ureq::http::HeaderMap;

/// A longer event or JSON answer passes uncounted.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Cached input is counted apart where it has one of these names, and within the rest elsewhere.
const INPUT: [&[&str]; 3] = [
    &["input_tokens", "prompt_tokens"],
    &["cache_creation_input_tokens"],
    &["cache_read_input_tokens"],
];
const OUTPUT: &[&str] = &["output_tokens", "completion_tokens"];

/// Reads one answer. Its figures are running totals, so the highest of each counts.
#[derive(Default)]
pub struct Meter {
    held: Vec<u8>,
    /// Whether the answer is JSON rather than events, once its first byte is known.
    is_json: Option<bool>,
    input: [u64; 3],
    output: u64,
    reported: (u64, u64),
    events: u64,
}

/// The places where usage is given. Anywhere else, it could be the model's own words.
#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    usage: Value,
    message: Option<Box<Event>>,
    response: Option<Box<Event>>,
}

impl Meter {
    /// The input and output tokens that `bytes` adds.
    pub fn feed(&mut self, bytes: &[u8]) -> (u64, u64) {
        self.is_json = self.is_json.or(bytes.trim_ascii_start().first().map(|byte| *byte == b'{'));
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.held.len() < MAX_HELD_BYTES {
                self.held.extend_from_slice(piece);
            }
            if self.is_json != Some(true) && piece.ends_with(b"\n") {
                self.read_held();
            }
        }
        self.added()
    }

    pub fn finish(&mut self) -> (u64, u64) {
        self.read_held();
        self.added()
    }

    /// For a stream that stated no usage: a token for each event, and for four bytes of its request.
    pub fn guess(&self, request_bytes: u64) -> u64 {
        let is_silent = self.events > 0 && self.reported == (0, 0);
        if is_silent { self.events + request_bytes / 4 } else { 0 }
    }

    fn read_held(&mut self) {
        let held = std::mem::take(&mut self.held);
        self.events += u64::from(held.starts_with(b"data:"));
        let json = held.strip_prefix(b"data:").unwrap_or(&held);
        for event in serde_json::Deserializer::from_slice(json).into_iter().map_while(Result::ok) {
            self.count(&event);
        }
    }

    fn count(&mut self, event: &Event) {
        let figure = |names: &[&str]| names.iter().find_map(|name| event.usage[name].as_u64());
        for (highest, names) in self.input.iter_mut().zip(INPUT) {
            *highest = figure(names).unwrap_or(0).max(*highest);
        }
        self.output = figure(OUTPUT).unwrap_or(0).max(self.output);
        event.message.iter().chain(&event.response).for_each(|inner| self.count(inner));
    }

    fn added(&mut self) -> (u64, u64) {
        let now = (self.input.into_iter().fold(0, u64::saturating_add), self.output);
        let before = std::mem::replace(&mut self.reported, now);
        (now.0 - before.0, now.1 - before.1)
    }
}

/// A date is measured against the service's own clock, where it gives that. At most a year.
pub fn retry_seconds(headers: &HeaderMap) -> Option<u64> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| text(name)?.parse::<f64>().ok().filter(|number| number.is_finite());
    let date = |name| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text(name)?).ok();
    let until = |then: Timestamp| then.duration_since(date("date").unwrap_or_else(Timestamp::now));
    let seconds = number("retry-after")
        .or_else(|| Some(until(date("retry-after")?).as_secs_f64()))
        .or_else(|| Some(number("retry-after-ms")? / 1000.0))?;
    Some(seconds.ceil().clamp(0.0, 365.0 * 86_400.0) as u64)
}
