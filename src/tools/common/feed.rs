//! Follows a record or the whole hub: new entries, and the output of this node's turns.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use ocx2_protocol::escape::{self, printable};
use ocx2_protocol::fold::Rank;
use ocx2_protocol::message::Parts;
use ocx2_protocol::text::clock_time;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::call::Call;
use crate::base::error::Result;
use crate::confine::live::SOCKET;
use crate::hub::Hub;
use crate::hub::records::Entry;
use crate::hub::shown::Shown;
use crate::hub::unit_folder::UnitFolder;
use crate::secrets::keys;
use crate::secrets::redact::Redactor;

/// How often the feed looks for new entries and turns. A turn's output is passed on at once.
const LOOK_MILLISECONDS: u8 = 200;
/// The end of a turn's output that a page shows before its feed is open.
const RECENT_BYTES: usize = 16 << 10;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum Event {
    Begin {
        record: String,
        login: String,
    },
    Output {
        record: String,
        login: String,
        text: String,
    },
    End {
        record: String,
        login: String,
    },
    Entry {
        record: String,
        #[serde(flatten)]
        said: Said,
    },
}

struct Turn {
    output: UnixStream,
    /// The start of a character whose end has not come.
    unfinished: Vec<u8>,
}

impl Turn {
    /// `None` once the turn is over.
    fn read(&mut self) -> Option<String> {
        let mut buffer = [0; 32 << 10];
        let count = self.output.read(&mut buffer).ok().filter(|count| *count > 0)?;
        self.unfinished.extend(&buffer[..count]);
        let cut = self.unfinished.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        let whole: Vec<_> = self.unfinished.drain(..self.unfinished.len() - cut).collect();
        Some(printable(&String::from_utf8_lossy(&whole)))
    }
}

pub(crate) struct Feed<'a> {
    hub: &'a Hub,
    shown: Shown,
    shows_output: bool,
    /// The newest entry that has been given.
    seq: i64,
    looked: Option<Instant>,
    turns: BTreeMap<(String, String), Turn>,
    /// Output comes redacted, but taking its colour codes out can join a secret again.
    redactor: Redactor,
}

impl<'a> Feed<'a> {
    /// A feed of what happens from now on.
    pub(crate) fn new(hub: &'a Hub, shown: Shown, shows_output: bool) -> Result<Self> {
        let seq = hub.newest_seq()?;
        let redactor = hub.node.redactor(Vec::new()).unwrap_or_default();
        Ok(Self { hub, shown, shows_output, seq, looked: None, turns: BTreeMap::new(), redactor })
    }

    /// What has happened since the last call. It waits a moment at most, and may give nothing.
    pub(crate) fn wait(&mut self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        if self.looked.is_none_or(|at| at.elapsed().as_millis() >= LOOK_MILLISECONDS.into()) {
            self.look(&mut events)?;
            self.looked = Some(Instant::now());
        }
        let outputs = self.turns.values().map(|turn| turn.output.as_fd());
        let mut outputs: Vec<_> = outputs.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let _ = poll(&mut outputs, if events.is_empty() { LOOK_MILLISECONDS } else { 0 });
        let mut ready =
            outputs.iter().map(|it| it.any() == Some(true)).collect::<Vec<_>>().into_iter();
        self.turns.retain(|unit, turn| {
            if ready.next() != Some(true) {
                return true;
            }
            let ((record, login), text) = (unit.clone(), turn.read());
            let goes_on = text.is_some();
            events.push(match text {
                Some(text) => Event::Output { record, login, text: self.redactor.text(&text) },
                None => Event::End { record, login },
            });
            goes_on
        });
        Ok(events)
    }

    fn look(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let (hub, shown) = (self.hub, &self.shown);
        hub.refresh()?;
        for entry in hub.entries_after(shown, self.seq)? {
            self.seq = entry.seq;
            events.push(Event::Entry { said: Said::of(hub, &entry)?, record: entry.record });
        }
        if !self.shows_output {
            return Ok(());
        }
        for unit in hub.newest_unit_names(shown, 1000)? {
            if !self.turns.contains_key(&unit)
                && let Some(output) = connect(hub, &unit.0, &unit.1)
            {
                events.push(Event::Begin { record: unit.0.clone(), login: unit.1.clone() });
                self.turns.insert(unit, Turn { output, unfinished: Vec::new() });
            }
        }
        Ok(())
    }
}

fn connect(hub: &Hub, record: &str, login: &str) -> Option<UnixStream> {
    let unit_folder = UnitFolder::of(hub, record, login);
    unit_folder.is_working().then(|| unit_folder.connect(SOCKET).ok())?
}

/// What a turn under way has printed lately.
pub(crate) fn recent(hub: &Hub, record: &str, login: &str) -> Option<String> {
    let (mut output, start) = (connect(hub, record, login)?, Instant::now());
    let (mut bytes, mut buffer) = (Vec::new(), [0; 64 << 10]);
    // Nothing in the feed separates recent output from new output, so a pause is taken as the end
    // of what is recent.
    output.set_read_timeout(Some(Duration::from_millis(40))).ok()?;
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        bytes.extend(&buffer[..count]);
        bytes.drain(..bytes.len().saturating_sub(RECENT_BYTES));
        if start.elapsed() > Duration::from_millis(150) {
            break;
        }
    }
    let redactor = hub.node.redactor(Vec::new()).unwrap_or_default();
    Some(redactor.text(&printable(&String::from_utf8_lossy(&bytes))))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Said {
    pub entry: String,
    /// Who the hub received it from.
    pub sender: String,
    /// When, in Unix seconds.
    pub at: i64,
    /// Markdown.
    pub text: String,
    /// Its message's kind. A message that does not count is part of `text` instead.
    pub kind: Option<String>,
    pub message: Option<Value>,
    /// Why a report's signature does not hold. `verify` also checks its key and its chain.
    pub bad_signature: Option<String>,
}

impl Said {
    pub(crate) fn of(hub: &Hub, entry: &Entry) -> Result<Self> {
        let whole = hub.text(&entry.hash)?;
        let (parts, is_report) = (Parts::of(&whole), entry.kind.as_deref() == Some("report"));

        let counts = match is_report {
            true => hub.is_turn(entry)?,
            false => entry.kind.is_some() && entry.rank != Rank::Outsider,
        };
        let message = parts.value().filter(|_| counts);
        let signed = message
            .filter(|_| is_report)
            .map(|it| keys::check_signature(it, "receipt", parts.text));
        Ok(Self {
            entry: entry.hash.clone(),
            sender: entry.sender.clone(),
            at: entry.received,
            text: match message {
                None => whole.clone(),
                Some(_) if entry.kind.as_deref() == Some("run") => parts.text.into(),
                Some(_) => escape::as_written(parts.text),
            },
            kind: entry.kind.clone().filter(|_| counts),
            message: message.cloned(),
            bad_signature: signed.and_then(Result::err),
        })
    }

    pub(crate) fn heading(&self) -> String {
        let outcome = self.message.as_ref().and_then(|message| message["outcome"].as_str());
        let about = outcome.or(self.kind.as_deref()).map(|it| format!(", {it}"));
        format!("{}, {}{}", self.sender, clock_time(self.at), about.unwrap_or_default())
    }

    /// The text, indented so that none of it can pass for another entry's heading.
    pub(crate) fn body(&self) -> String {
        self.text.trim().lines().map(|line| format!("  {line}\n")).collect()
    }
}

/// Whether the caller may see live output. That is not on the hub, so the right to read the record
/// is not enough.
pub(crate) fn may_watch(call: &Call) -> Result<bool> {
    Ok(call.capabilities()?.has('i'))
}
