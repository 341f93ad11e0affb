//! What a model service says of itself: tokens used, and when to try again.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ocx2_runners::events::{self, Lines};
use serde_json::Value;
use ureq::http::HeaderMap;

/// A longer event or JSON answer cannot be read, so its tokens are guessed.
const MAX_HELD_BYTES: usize = 16 << 20;
const BYTES_A_TOKEN: u64 = 4;

const INPUT: &[&str] = &["input_tokens", "prompt_tokens"];
const CACHED: [&str; 2] = ["cache_creation_input_tokens", "cache_read_input_tokens"];
const OUTPUT: &[&str] = &["output_tokens", "completion_tokens"];
/// Beside one of these fields, the input already includes the cached tokens that are listed.
const INCLUDES_CACHED: [&str; 2] = ["prompt_tokens", "input_tokens_details"];
/// A JSON answer with one of these fields holds a model's words. A list of models has none.
const WORDS: [&str; 8] =
    ["choices", "content", "output", "candidates", "completion", "message", "response", "text"];

/// Counts the tokens of one answer. Its figures are running totals, so the highest of each counts.
#[derive(Default)]
pub(crate) struct Meter {
    lines: Lines,
    /// Whether the answer is JSON rather than events, once its first byte is known.
    is_json: Option<bool>,
    input: u64,
    cached: [u64; 2],
    input_includes_cached: bool,
    output: u64,
    reported: (u64, u64),
    /// The output that the answer seems to hold, whatever it states.
    apparent_output: u64,
}

impl Meter {
    /// The input and output tokens that `bytes` adds.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> (u64, u64) {
        self.is_json =
            self.is_json.or(bytes.trim_ascii_start().first().map(|it| b"{[".contains(it)));
        if self.is_json != Some(true) {
            self.lines.feed(bytes, MAX_HELD_BYTES).iter().for_each(|line| self.read(line));
        } else if self.lines.rest.len() < MAX_HELD_BYTES {
            self.lines.rest.extend_from_slice(bytes);
        }
        self.added()
    }

    pub(crate) fn finish(&mut self) -> (u64, u64) {
        let rest = std::mem::take(&mut self.lines.rest);
        self.read(&rest);
        self.added()
    }

    /// The input and output of a model's answer that stated no usage: a token for each four bytes
    /// of the request, and for each event of a stream or each four bytes of a JSON answer.
    pub(super) fn guess(&self, request_bytes: u64) -> (u64, u64) {
        let is_silent = self.apparent_output > 0 && self.reported == (0, 0);
        if is_silent { (request_bytes / BYTES_A_TOKEN, self.apparent_output) } else { (0, 0) }
    }

    fn read(&mut self, held: &[u8]) {
        let data = events::data(held);
        let (mut has_words, mut is_error) = (held.len() >= MAX_HELD_BYTES, false);
        for event in json_values(data.unwrap_or(held)) {
            has_words |= WORDS.iter().any(|field| !event[field].is_null());
            is_error |= !event["error"].is_null();
            // These are the places where usage is given. Anywhere else, the model could write it.
            for holder in [&event, &event["message"], &event["response"]] {
                self.count(&holder["usage"]);
                self.count_metadata(&holder["usageMetadata"]);
            }
        }
        self.apparent_output += match data {
            _ if is_error => 0,
            Some(_) => 1,
            None if has_words => held.len() as u64 / BYTES_A_TOKEN,
            None => 0,
        };
    }

    fn count(&mut self, usage: &Value) {
        let figure = |names: &[&str]| names.iter().find_map(|it| usage[it].as_u64()).unwrap_or(0);
        self.input = figure(INPUT).max(self.input);
        self.output = figure(OUTPUT).max(self.output);
        for (highest, name) in self.cached.iter_mut().zip(CACHED) {
            *highest = figure(&[name]).max(*highest);
        }
        self.input_includes_cached |= INCLUDES_CACHED.iter().any(|it| !usage[it].is_null());
    }

    /// In this form the prompt includes the cached tokens, and thoughts are listed apart.
    fn count_metadata(&mut self, usage: &Value) {
        let sum = |names: [&str; 2]| {
            names.iter().filter_map(|it| usage[it].as_u64()).fold(0, u64::saturating_add)
        };
        self.input = sum(["promptTokenCount", "toolUsePromptTokenCount"]).max(self.input);
        self.output = sum(["candidatesTokenCount", "thoughtsTokenCount"]).max(self.output);
    }

    fn added(&mut self) -> (u64, u64) {
        let cached = self.cached[0].saturating_add(self.cached[1]);
        // An input that is smaller than its cached part cannot include it, whatever it is called.
        let is_whole = self.input_includes_cached && self.input >= cached;
        let input = self.input.saturating_add(if is_whole { 0 } else { cached });
        let now = (input.max(self.reported.0), self.output);
        let before = std::mem::replace(&mut self.reported, now);
        (now.0 - before.0, now.1 - before.1)
    }
}

/// Each JSON value in turn. One API streams its events as the items of a list. Those are read one by
/// one, so that a list which breaks off is still counted up to there.
fn json_values(mut rest: &[u8]) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(|byte| !b"[,] \t\r\n".contains(byte))?..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next()?.ok()?;
        rest = &rest[values.byte_offset()..];
        Some(value)
    })
}

/// How many seconds the headers ask to wait, at most a year. A date is measured against the
/// service's own clock, if it gives that.
pub(super) fn retry_seconds(headers: &HeaderMap) -> Option<u64> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| text(name)?.parse::<f64>().ok().filter(|number| number.is_finite());
    let date = |name| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text(name)?).ok();
    let until = |then: Timestamp| then.duration_since(date("date").unwrap_or_else(Timestamp::now));
    let seconds = number("retry-after")
        .or_else(|| Some(until(date("retry-after")?).as_secs_f64()))
        .or_else(|| Some(number("retry-after-ms")? / 1000.0))?;
    Some(seconds.ceil().clamp(0.0, 365.0 * 86_400.0) as u64)
}
