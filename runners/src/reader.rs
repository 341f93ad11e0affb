//! Follows a program's standard output as it arrives, in bounded memory.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Pick, Reading, head};

/// Of a longer answer, the beginning and the end are kept.
const ANSWER_BYTES: usize = 4 << 20;
/// The longest line that is read. It has room for a whole answer with its escapes.
const LINE_BYTES: usize = 2 * ANSWER_BYTES;
const ERROR_BYTES: usize = 2000;
const PROGRESS_BYTES: usize = 200;

/// `input_tokens` (cached ones included), `output_tokens` and `cost_usd`, where known.
pub type Usage = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedOutput {
    pub answer: String,
    /// How many bytes were left out of the answer's middle. A line in it marks the place.
    pub left_out: usize,
    /// How many lines of JSON were too long to be read.
    pub long_lines: usize,
    pub conversation: Option<String>,
    /// The usage of this turn alone.
    pub usage: Usage,
    /// The usage of the conversation so far. Pass it to the next turn's `finish`.
    pub totals: Usage,
    pub trouble: Option<Trouble>,
    /// When a rate limit lifts, in Unix seconds.
    pub retry_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    RateLimited {
        retry_seconds: Option<u64>,
        message: String,
    },
    SignedOut(String),
    NoCredit(String),
    /// A server error or a broken connection.
    Outage(String),
    OverTokens,
    Failed(String),
}

impl Trouble {
    /// The error as the program gave it.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::RateLimited { message, .. }
            | Self::SignedOut(message)
            | Self::NoCredit(message)
            | Self::Outage(message)
            | Self::Failed(message) => Some(message),
            Self::OverTokens => None,
        }
    }
}

pub struct Reader {
    reading: Reading,
    /// The unfinished line, or the whole of a text answer.
    pending: Vec<u8>,
    output: ParsedOutput,
    retry_seconds: Option<u64>,
}

impl Reader {
    pub fn new(reading: &Reading) -> Self {
        let reading = reading.clone();
        Self { reading, pending: Vec::new(), output: ParsedOutput::default(), retry_seconds: None }
    }

    /// Takes more output, and returns the lines that it adds to a live feed.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut progress = Vec::new();
        if self.reading.is_text() {
            self.pending.extend_from_slice(bytes);
            if self.pending.len() > 2 * ANSWER_BYTES {
                self.output.left_out += drop_middle(&mut self.pending);
            }
            return progress;
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = LINE_BYTES.saturating_sub(self.pending.len());
            self.pending.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                progress.extend(self.end_line());
            }
        }
        progress
    }

    /// `totals_before` is the last turn's `totals`, or empty for a new conversation.
    pub fn finish(mut self, totals_before: &Usage) -> ParsedOutput {
        if self.reading.is_text() {
            let (bytes, output) = (std::mem::take(&mut self.pending), &mut self.output);
            (output.answer, output.left_out) = both_ends(bytes, output.left_out);
        } else {
            self.end_line();
        }
        let mut output = self.output;
        output.totals = totals_before.clone();
        for (key, used) in &mut output.usage {
            let total = output.totals.entry(key.clone()).or_default();
            if !self.reading.cumulative.contains(key) {
                *total += *used;
            } else if *used >= *total {
                (*used, *total) = (*used - *total, *used);
            } else if *used > 0.0 {
                // A lower total means that the program began to count again. A zero only means that
                // the turn failed early.
                *total = *used;
            }
            *used = (*used * 1e9).round() / 1e9;
        }
        output
    }

    fn end_line(&mut self) -> Option<String> {
        let parsed = serde_json::from_slice::<Value>(&self.pending);
        self.output.long_lines += usize::from(parsed.is_err() && self.pending.len() == LINE_BYTES);
        self.pending.clear();
        let line = parsed.ok()?;
        let text = |pick: &Option<Pick>| pick.as_ref()?.text(&line);
        let number = |pick: &Option<Pick>| Some(pick.as_ref()?.number(&line)?.ceil() as u64);
        let reading = &self.reading;

        if let Some(answer) = text(&reading.answer) {
            (self.output.answer, self.output.left_out) = both_ends(answer.into(), 0);
            self.output.trouble = None;
        }
        if let Some(id) = text(&reading.conversation).filter(|id| is_id(id)) {
            self.output.conversation = Some(id);
        }
        for (key, picks) in &reading.usage {
            let numbers = picks.iter().filter_map(|pick| pick.number(&line));
            if let Some(sum) = numbers.reduce(|sum, n| sum + n) {
                let used = self.output.usage.entry(key.clone()).or_default();
                *used = if reading.cumulative.contains(key) { sum } else { *used + sum };
            }
        }
        self.retry_seconds = number(&reading.retry_seconds).or(self.retry_seconds);
        self.output.retry_at = number(&reading.retry_at).or(self.output.retry_at);
        if let Some(message) = reading.error.iter().find_map(|pick| pick.text(&line)) {
            self.output.trouble = Some(self.classify(&message, number(&reading.status)));
            return one_line(&message);
        }
        let shown: Vec<_> = reading.progress.iter().filter_map(|pick| pick.text(&line)).collect();
        one_line(&shown.join(" "))
    }

    fn classify(&self, message: &str, status: Option<u64>) -> Trouble {
        let message = head(message, ERROR_BYTES).to_owned();
        let lower = message.to_lowercase();
        let says = |phrases: &[String]| phrases.iter().any(|p| lower.contains(&p.to_lowercase()));
        if says(&self.reading.over_tokens) {
            Trouble::OverTokens
        } else if status == Some(401) || says(&self.reading.signed_out) {
            Trouble::SignedOut(message)
        } else if status == Some(402) || says(&self.reading.no_credit) {
            Trouble::NoCredit(message)
        } else if status == Some(429) || says(&self.reading.rate_limited) {
            Trouble::RateLimited { retry_seconds: self.retry_seconds, message }
        } else if status.map_or(says(&self.reading.outage), |it| matches!(it, 408 | 500..)) {
            Trouble::Outage(message)
        } else {
            Trouble::Failed(message)
        }
    }
}

/// Shortens an answer to `ANSWER_BYTES`, and says by how much.
fn drop_middle(bytes: &mut Vec<u8>) -> usize {
    let over = bytes.len().saturating_sub(ANSWER_BYTES);
    if over > 0 {
        bytes.drain(ANSWER_BYTES / 2..ANSWER_BYTES / 2 + over);
    }
    over
}

/// An answer as it is kept, and how many bytes it lacks, counting those `dropped` earlier.
fn both_ends(mut bytes: Vec<u8>, dropped: usize) -> (String, usize) {
    let left_out = dropped + drop_middle(&mut bytes);
    if left_out > 0 {
        let mark = format!("\n[{left_out} bytes left out]\n");
        bytes.splice(ANSWER_BYTES / 2..ANSWER_BYTES / 2, mark.into_bytes());
    }
    (String::from_utf8_lossy(&bytes).into_owned(), left_out)
}

/// The id becomes an argument of the next turn's command, so it must not read as an option.
fn is_id(id: &str) -> bool {
    id.len() <= 200
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

fn one_line(text: &str) -> Option<String> {
    let shown = head(text.trim(), PROGRESS_BYTES);
    let words = shown.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let more = if shown.len() < text.trim().len() { "…" } else { "" };
    (!line.is_empty()).then(|| line + more)
}
