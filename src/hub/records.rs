//! Records and their entries: tickets and forum threads, read alike.

use ocx2_fossil::Artifact;
use ocx2_protocol::fold::Rank;
use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::report::Report;
use ocx2_protocol::short;
use rusqlite::Params;
use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use crate::base::error::{Error, Result};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Record {
    #[serde(rename = "record")]
    pub hash: String,
    pub kind: RecordKind,
    pub title: String,
    /// A ticket's status, by the hub's order of receipt.
    pub status: String,
    pub closed: bool,
    pub priority: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RecordKind {
    Ticket,
    Thread,
}

impl Record {
    /// Its page in Fossil, from the hub's top.
    pub(crate) fn page(&self) -> String {
        let page = if self.kind == RecordKind::Ticket { "tktview" } else { "forumpost" };
        format!("/{page}/{}", self.hash)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Its position in the hub's order. It means nothing outside this index.
    pub seq: i64,
    pub hash: String,
    pub record: String,
    pub sender: String,
    pub rank: Rank,
    pub received: i64,
    /// The message's kind, if it is one.
    pub kind: Option<String>,
}

/// What a ticket change or a forum post says, and where.
pub(crate) struct Said<'a> {
    pub record: &'a str,
    pub text: Option<&'a str>,
    pub is_edit: bool,
}

pub(crate) fn said<'a>(hash: &'a str, artifact: &'a Artifact) -> Option<Said<'a>> {
    let (record, text, is_edit) = match artifact {
        Artifact::Ticket(change) => {
            let mut texts = ["icomment", "+comment", "comment"]
                .into_iter()
                .flat_map(|it| change.fields.get(it));
            (&*change.ticket, texts.find(|text| !text.trim().is_empty()), false)
        }
        Artifact::Forum(post) => {
            (post.root.as_deref().unwrap_or(hash), Some(&post.text), post.edit_of.is_some())
        }
        _ => return None,
    };
    Some(Said {
        record,
        text: text.map(String::as_str).filter(|text| !text.trim().is_empty()),
        is_edit,
    })
}

/// The hash prefix in a name: the name itself, or part of one of Fossil's or our URLs.
fn hash_prefix(name: &str) -> Option<String> {
    let is_prefix = |part: &&str| {
        (4..=64).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let name = name.trim().trim_matches(['[', ']']);
    let path =
        name.split_once("://").map_or(name, |(_, rest)| rest.split_once('/').map_or("", |it| it.1));
    path.split(['/', '?', '&', '=', '#']).find(is_prefix).map(str::to_ascii_lowercase)
}

impl Hub {
    /// The one hash that begins as `name` does, from a query with a `hash` range in ?1.
    fn only_match(&self, what: &str, name: &str, sql: &str) -> Result<String> {
        let found: Vec<String> = match hash_prefix(name) {
            Some(prefix) => self.column(sql, [prefix])?,
            None => Vec::new(),
        };
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::bad_input(
                format!("no {what} matches `{name}`"),
                "give four or more digits of its hash, or its URL; `ocx2 list records` shows them",
            )),
            several => {
                let several: Vec<_> =
                    several.iter().map(|hash| &hash[..hash.len().min(16)]).collect();
                let message = format!("`{name}` is ambiguous: it matches {}", several.join(", "));
                Err(Error::bad_input(message, "give more digits"))
            }
        }
    }

    /// The record that a hash prefix or URL names, itself or through one of its entries.
    /// `#7` names the ticket of the imported issue 7.
    pub fn record(&self, name: &str) -> Result<Record> {
        if let Some(number) = name.trim().strip_prefix('#').and_then(|it| it.parse().ok()) {
            return self.imported_issue(number);
        }
        let own = "SELECT hash FROM record WHERE hash BETWEEN ?1 AND ?1 || 'g' LIMIT 5";
        let through_entry =
            "SELECT DISTINCT record FROM entry WHERE hash BETWEEN ?1 AND ?1 || 'g' LIMIT 5";
        let is_own = self.value::<String>(own, [hash_prefix(name)])?.is_some();
        let hash =
            self.only_match("ticket or thread", name, if is_own { own } else { through_entry })?;
        Ok(self.records_where("hash = ?1", [hash])?.remove(0))
    }

    pub(super) fn records_where(
        &self,
        condition: &str,
        values: impl Params,
    ) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT hash, is_thread, title, status, closed, priority FROM record WHERE {condition}"
        );
        self.rows(&sql, values, |row| {
            let (hash, is_thread, title, status, closed, priority) = row.try_into()?;
            let kind = if is_thread { RecordKind::Thread } else { RecordKind::Ticket };
            Ok(Record { hash, kind, title, status, closed, priority })
        })
    }

    fn imported_issue(&self, number: u32) -> Result<Record> {
        let imported = "hash IN (SELECT record FROM entry WHERE kind = 'issue'
            AND is_insiders AND message ->> 'number' = ?1)";
        match &self.records_where(imported, [number])?[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::bad_input(
                format!("no imported issue has the number {number}"),
                "`ocx2 list records` shows the records, and `ocx2 help import` how issues come in",
            )),
            several => {
                let several = Vec::from_iter(several.iter().map(|it| short(&it.hash))).join(", ");
                let message = format!("`#{number}` is ambiguous: it matches {several}");
                Err(Error::bad_input(message, "name one of them"))
            }
        }
    }

    /// The record with this whole hash.
    pub(crate) fn find_record(&self, hash: &str) -> Result<Option<Record>> {
        Ok(self.records_where("hash = ?1", [hash])?.pop())
    }

    /// A record's title, or nothing if there is no such record.
    pub(crate) fn title(&self, record: &str) -> Result<String> {
        Ok(self.find_record(record)?.map(|it| it.title).unwrap_or_default())
    }

    /// Whether an outsider opened a record, and no launch has accepted it yet.
    pub(crate) fn is_unaccepted(&self, record: &str) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM record WHERE hash = ?1 AND is_outsiders AND NOT is_accepted",
            [record],
        )
    }

    /// When a record last changed, by the hub's clock.
    pub(crate) fn changed(&self, record: &str) -> Result<Option<i64>> {
        self.value("SELECT changed FROM record WHERE hash = ?1", [record])
    }

    /// The number of the newest change to any record or its units.
    pub(crate) fn newest_change(&self) -> Result<i64> {
        Ok(self.value("SELECT max(seq) FROM news", [])?.unwrap_or(0))
    }

    /// The records whose fields or units have changed since the change with this number.
    pub(crate) fn changed_since(&self, change: i64) -> Result<Vec<String>> {
        self.column("SELECT record FROM news WHERE seq > ?1 ORDER BY seq", [change])
    }

    pub fn entry(&self, name: &str) -> Result<Entry> {
        let sql = "SELECT hash FROM entry WHERE hash BETWEEN ?1 AND ?1 || 'g' LIMIT 5";
        let hash = self.only_match("entry", name, sql)?;
        Ok(self.entries_where("hash = ?1", [hash])?.remove(0))
    }

    /// An entry whole, message and all, as it was posted.
    pub fn text(&self, entry: &str) -> Result<String> {
        let artifact = self.repo.artifact(entry)?;
        let text = artifact.as_ref().and_then(|artifact| said(entry, artifact)?.text);
        Ok(text.unwrap_or_default().to_owned())
    }

    /// The answer and the report in an entry.
    pub fn report(&self, entry: &str) -> Result<(String, Report)> {
        let text = self.text(entry)?;
        let parts = Parts::of(&text);
        match parts.message() {
            Some(Message::Report(report)) => Ok((parts.text.into(), *report)),
            _ => Err(Error::bad_input(
                format!("entry {} is not a report", short(entry)),
                "name a report's entry",
            )),
        }
    }
}
