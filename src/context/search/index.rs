//! The search index: one FTS5 table in a file of its own. It is a cache, made again when it is
//! missing, damaged or no longer fits the hub.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ocx2_fossil::{Arrival, Artifact, Cursor, Mode};
use ocx2_protocol::escape;
use ocx2_protocol::message::Parts;
use rusqlite::{Transaction, TransactionBehavior, params};

use super::Kind;
use crate::base::error::Result;
use crate::base::{files, sql};
use crate::context::heard::is_said;
use crate::context::{events, memory};
use crate::hub::records::said;
use crate::hub::{Hub, cache_name};

/// Part of the file's name. Raise it whenever the tables or what goes into them change.
const FORMAT: u32 = 2;
/// A row's number holds its kind in its last bits, so that a query filters without a join.
pub(super) const KIND_BITS: u32 = 3;
const FILE_BYTES: usize = 1 << 20;
const PASSAGE_LINES: usize = 60;

const SCHEMA: &str = "
CREATE TABLE state(name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
-- A new version of a page or a file replaces the rows that have its `key`.
CREATE TABLE passage(id INTEGER PRIMARY KEY, key TEXT NOT NULL, hash TEXT NOT NULL,
  place TEXT NOT NULL, line INT, sender TEXT, received INT NOT NULL);
CREATE INDEX passage_key ON passage(key);
CREATE TABLE vector(id INTEGER PRIMARY KEY, numbers BLOB NOT NULL);
CREATE TABLE file(path TEXT PRIMARY KEY, hash TEXT NOT NULL) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(title, body, tokenize = 'porter unicode61');";

const STATE: &str = "SELECT value FROM state WHERE name = ?1";

pub(crate) struct Index(pub sql::Cache);

/// Where a piece of indexed text comes from.
struct Passage<'a> {
    kind: Kind,
    key: &'a str,
    hash: &'a str,
    /// A record's hash, a page's name or a path.
    place: &'a str,
    line: Option<u32>,
    arrival: Option<&'a Arrival>,
}

fn path(hub: &Hub) -> PathBuf {
    let name = cache_name(&hub.repo);
    hub.node.folder.join("index").join(format!("{name}-search-{FORMAT}.sqlite"))
}

pub(crate) fn discard(hub: &Hub) -> Result<()> {
    sql::remove(&path(hub))
}

impl Index {
    /// Opens the index, brought up to date.
    pub(crate) fn open(hub: &Hub) -> Result<Self> {
        let layout = sql::Layout { schema: SCHEMA, probe: STATE };
        let index = Self(sql::Cache::open(&path(hub), layout)?);
        index.0.execute_batch("PRAGMA mmap_size = 1073741824")?;
        let hub_state = serde_json::to_string(&hub.cursor()?)?;
        let seen = format!("{} {hub_state}", hub.repo.main_branch()?);
        if index.state("seen")?.as_ref() != Some(&seen) {
            index.catch_up(hub, &seen)?;
        }
        Ok(index)
    }

    pub(crate) fn state(&self, name: &str) -> Result<Option<String>> {
        Ok(self.rows(STATE, [name], |row| row.get(0))?.pop())
    }

    pub(super) fn set_state(&self, name: &str, value: &str) -> Result<()> {
        self.run("REPLACE INTO state VALUES(?1, ?2)", [name, value])
    }

    pub(crate) fn run(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(parameters)?;
        Ok(())
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        sql::rows(&self.0, query, parameters, read)
    }

    /// Indexes what is new. Each batch is one transaction, so that a first build which is cut off
    /// is not lost.
    fn catch_up(&self, hub: &Hub, seen: &str) -> Result<()> {
        let mut is_done = false;
        while !is_done {
            let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
            let saved = self.state("cursor")?.and_then(|json| serde_json::from_str(&json).ok());
            let cursor: Cursor = saved.unwrap_or_default();
            match hub.link.arrivals(&hub.repo, &cursor)? {
                None => {
                    for table in ["state", "passage", "vector", "file", "words"] {
                        self.run(&format!("DELETE FROM {table}"), [])?;
                    }
                }
                Some((arrivals, after)) => {
                    arrivals.iter().try_for_each(|arrival| self.take(hub, arrival))?;
                    self.set_state("cursor", &serde_json::to_string(&after)?)?;
                    is_done = arrivals.is_empty() && after == cursor;
                }
            }
            if is_done {
                self.follow_tree(hub)?;
                self.set_state("seen", seen)?;
            }
            transaction.commit()?;
        }
        self.tidy()?;
        sql::shorten_log(&self.0)
    }

    /// Compacts the index each time that it has doubled, so that a query reads fewer pages.
    fn tidy(&self) -> Result<()> {
        let tidied = self.state("tidied")?.and_then(|count| count.parse().ok());
        let count = self.passages_so_far()?;
        if count >= 2 * tidied.unwrap_or(1_000) {
            self.set_state("tidied", &count.to_string())?;
            // Compacting only saves time, so a disk with no room for it is no failure.
            let _ = self.0.execute_batch("INSERT INTO words(words) VALUES('optimize'); VACUUM");
        }
        Ok(())
    }

    fn passages_so_far(&self) -> Result<i64> {
        let last: Vec<Option<i64>> =
            self.rows("SELECT max(id) FROM passage", [], |row| row.get(0))?;
        Ok(last[0].unwrap_or(0) >> KIND_BITS)
    }

    fn take(&self, hub: &Hub, arrival: &Arrival) -> Result<()> {
        let hash = &*arrival.hash;
        let add = |kind, key: &str, place: &str, title: &str, body: &str| {
            let passage = Passage { kind, key, hash, place, line: None, arrival: Some(arrival) };
            self.add(&passage, title, body)
        };
        if let Some((_, comment)) = hub.repo.user_and_comment(hash)? {
            return add(Kind::Checkin, hash, hash, "", &escape::from_comment(&comment));
        }
        let Some(artifact) = hub.repo.artifact(hash)? else { return Ok(()) };
        let (kind, title) = match &artifact {
            Artifact::Wiki(page) => {
                let key = format!("wiki {}", page.name);
                self.remove(&key)?;
                let title = if page.text.trim().is_empty() { "" } else { &page.name };
                return add(Kind::Wiki, &key, &page.name, title, &page.text);
            }
            Artifact::TechNote(note) => {
                let key = format!("note {}", note.id);
                self.remove(&key)?;
                return add(Kind::Wiki, &key, &note.id, &note.comment, &note.text);
            }
            Artifact::Ticket(change) => (Kind::Ticket, change.fields.get("title")),
            Artifact::Forum(post) => {
                post.edit_of.iter().try_for_each(|earlier| self.remove(earlier))?;
                (Kind::Thread, post.title.as_ref())
            }
            _ => return Ok(()),
        };
        let Some(said) = said(hash, &artifact) else { return Ok(()) };
        let parts = Parts::of(said.text.unwrap_or_default());
        let field = |name| parts.value().and_then(|json| json[name].as_str()).unwrap_or_default();
        let (kind, body) = match parts.kind() {
            Some(memory::KIND) => (Kind::Memory, field("text").to_owned()),
            Some(events::KIND) => (kind, field("text").to_owned()),
            Some("report" | "verdict") => (kind, escape::as_written(parts.text)),
            message if is_said(message) => (kind, parts.text.to_owned()),
            _ => (kind, String::new()),
        };
        add(kind, hash, said.record, title.map_or("", String::as_str), &body)
    }

    fn add(&self, passage: &Passage, title: &str, body: &str) -> Result<()> {
        let Passage { kind, key, hash, place, line, arrival } = *passage;
        if title.trim().is_empty() && body.trim().is_empty() {
            return Ok(());
        }
        let id = (self.passages_so_far()? + 1) << KIND_BITS | kind as i64;
        let sender = arrival.map(|it| it.sender.as_deref().unwrap_or("nobody"));
        let received = arrival.map_or(0, |it| it.received.as_second());
        let insert = "INSERT INTO passage VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        self.run(insert, params![id, key, hash, place, line, sender, received])?;
        let insert = "INSERT INTO words(rowid, title, body) VALUES(?1, ?2, ?3)";
        self.run(insert, params![id, title, body])
    }

    fn remove(&self, key: &str) -> Result<()> {
        for table in ["words", "vector", "passage"] {
            let ids = "SELECT id FROM passage WHERE key = ?1";
            self.run(&format!("DELETE FROM {table} WHERE rowid IN ({ids})"), [key])?;
        }
        Ok(())
    }

    /// Brings the tree to the main branch's tip. Only files whose content changed are read.
    fn follow_tree(&self, hub: &Hub) -> Result<()> {
        let tip = hub.repo.find_main_tip()?;
        if tip == self.state("tip")? {
            return Ok(());
        }
        let mut now = tip.as_ref().map(|tip| hub.repo.files(tip)).transpose()?.unwrap_or_default();
        now.retain(|_, file| file.mode != Mode::Link);
        let known = self.rows("SELECT path, hash FROM file", [], |row| row.try_into())?;
        let known: BTreeMap<String, String> = known.into_iter().collect();
        for (path, hash) in &known {
            if now.get(path).is_none_or(|file| file.hash != *hash) {
                self.remove(&format!("file {path}"))?;
                self.run("DELETE FROM file WHERE path = ?1", [path])?;
            }
        }
        let mut is_whole = true;
        for (path, file) in now.iter().filter(|(path, file)| known.get(*path) != Some(&file.hash)) {
            match hub.repo.content(&file.hash) {
                Ok(bytes) => self.add_file(path, &file.hash, &bytes)?,
                Err(_) => is_whole = false,
            }
        }
        self.set_state("tip", tip.as_deref().filter(|_| is_whole).unwrap_or_default())
    }

    /// A binary or very large file is found by its path alone.
    fn add_file(&self, path: &str, hash: &str, bytes: &[u8]) -> Result<()> {
        let text = Some(bytes).filter(|it| it.len() <= FILE_BYTES).map(files::decode);
        let text = text.filter(|text| !text.contains('\0')).unwrap_or_default();
        let mut lines: Vec<&str> = text.lines().collect();
        lines.resize(lines.len().max(1), "");
        let (kind, key) = (Kind::File, &format!("file {path}"));
        for (number, lines) in lines.chunks(PASSAGE_LINES).enumerate() {
            let line = Some((number * PASSAGE_LINES + 1) as u32);
            let passage = Passage { kind, key, hash, place: path, line, arrival: None };
            self.add(&passage, path, &lines.join("\n"))?;
        }
        self.run("INSERT INTO file VALUES(?1, ?2)", [path, hash])
    }
}
