use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::hub::Hub;
use crate::hub::records::{Entry, Record};
use crate::node::holds::clock_time;
use crate::protocol::fold::Rank;
use crate::protocol::message::Parts;
use crate::protocol::{inert, short};
use crate::surfaces::feed;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};
use crate::trust::keys;

const PAGE: u32 = 50;

/// Shows a record's newest entries, and what its agents are printing now.
#[derive(Deserialize, JsonSchema)]
pub struct Thread {
    /// A hash prefix or a URL.
    pub record: String,
    /// The most entries to show. Default: 50.
    pub limit: Option<u32>,
    /// How many of the newest to pass over.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Conversation {
    #[serde(flatten)]
    pub record: Record,
    /// Oldest first.
    pub entries: Vec<Said>,
    /// The `offset` of the entries before these, if there are any.
    pub next: Option<u32>,
    /// The turns under way on this node. Null for a caller who may not check in.
    pub live: Option<Vec<Printing>>,
    pub may_post: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Printing {
    pub login: String,
    pub output: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Said {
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
    pub fn of(hub: &Hub, entry: &Entry) -> Result<Self> {
        let whole = hub.text(&entry.hash)?;
        let (parts, is_report) = (Parts::of(&whole), entry.kind.as_deref() == Some("report"));
        let turn = "SELECT 1 FROM turn WHERE record = ?1 AND entry = ?2";
        let counts = match is_report {
            true => hub.value::<i64>(turn, [&entry.record, &entry.hash])?.is_some(),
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
                Some(_) => inert::restore(parts.text),
            },
            kind: entry.kind.clone().filter(|_| counts),
            message: message.cloned(),
            bad_signature: signed.and_then(Result::err),
        })
    }

    pub fn heading(&self) -> String {
        let outcome = self.message.as_ref().and_then(|message| message["outcome"].as_str());
        let about = outcome.or(self.kind.as_deref()).map(|it| format!(", {it}"));
        format!("{}, {}{}", self.sender, clock_time(self.at), about.unwrap_or_default())
    }

    /// Set in, so that no text can pass for another entry's heading.
    pub fn body(&self) -> String {
        self.text.trim().lines().map(|line| format!("  {line}\n")).collect()
    }
}

/// Live output is not on the hub, so being able to read the record is not enough.
pub fn may_watch(call: &Call) -> Result<bool> {
    Ok(call.capabilities()?.has('i'))
}

impl Tool for Thread {
    const SPEC: Spec =
        Spec::new("thread", Job::See, Need::Read, Effect::Reads).everywhere().words(&["record"]);
    type Output = Conversation;

    fn run(self, call: &Call) -> Result<Conversation> {
        let (hub, record) = (call.hub()?, call.record(&self.record)?);
        let limit = self.limit.unwrap_or(PAGE).max(1);
        let newest = "record = ?1 ORDER BY seq DESC LIMIT ?2 + 1 OFFSET ?3";
        let found =
            hub.entries_where(newest, rusqlite::params![record.hash, limit, self.offset])?;
        let entries = found.iter().take(limit as usize).rev().map(|entry| Said::of(hub, entry));
        let logins = hub.units_on(&record.hash)?.into_iter().map(|unit| unit.login);
        let printing = |login: String| {
            feed::recent(hub, &record.hash, &login).map(|output| Printing { login, output })
        };
        Ok(Conversation {
            entries: entries.collect::<Result<_>>()?,
            next: (found.len() > limit as usize).then(|| self.offset.saturating_add(limit)),
            live: may_watch(call)?.then(|| logins.filter_map(printing).collect()),
            may_post: call.writable_record(&record.hash).is_ok(),
            record,
        })
    }

    fn show(it: &Conversation) -> Option<String> {
        let mut text = format!("{} {}\n", short(&it.record.hash), it.record.title);
        text.extend(it.next.map(|next| format!("There are earlier entries: `--offset {next}`.\n")));
        text.extend(it.entries.iter().map(|said| format!("\n{}\n{}", said.heading(), said.body())));
        let live = it.live.iter().flatten();
        text.extend(live.map(|live| format!("\n{} is working\n{}", live.login, live.output)));
        Some(text)
    }
}
