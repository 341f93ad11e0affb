//! The search index: one FTS5 table in a file of its own. It is a cache, made again when it is
//! missing, damaged or no longer fits the hub.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ocx2_fossil::{Arrival, Artifact, Cursor, Mode};
use ocx2_protocol::escape;
use ocx2_protocol::message::Parts;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::Kind;
use crate::base::error::Result;
use crate::base::{files, sql};
use crate::context::heard::is_said;
use crate::context::{events, memory};
use crate::hub::Hub;
use crate::hub::records::said;

/// Part of the file's name. Raise it whenever the tables or what goes into them change.
const FORMAT: u32 = 2;
/// A row's number holds its kind in its last bits, so that a query filters without a join.
pub(super) const KIND_BITS: u32 = 3;
const FILE_BYTES: usize = 1 << 20;
const PASSAGE_LINES: usize = 60;

const SCHEMA: &str = "BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state(name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
-- A new version of a page or a file replaces the rows that have its `key`.
CREATE TABLE IF NOT EXISTS passage(id INTEGER PRIMARY KEY, key TEXT NOT NULL, hash TEXT NOT NULL,
  place TEXT NOT NULL, line INT, sender TEXT, received INT NOT NULL);
CREATE INDEX IF NOT EXISTS passage_key ON passage(key);
CREATE TABLE IF NOT EXISTS vector(id INTEGER PRIMARY KEY, numbers BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS file(path TEXT PRIMARY KEY, hash TEXT NOT NULL) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, body, tokenize = 'porter unicode61');
PRAGMA user_version = 1; COMMIT;";

pub(crate) struct Index(pub Connection);

struct Passage<'a> {
    kind: Kind,
    key: &'a str,
    hash: &'a str,
    /// A record's hash, a page's name or a path.
    place: &'a str,
    line: Option<u32>,
    arrival: Option<&'a Arrival>,
    title: &'a str,
    body: &'a str,
}

fn path(hub: &Hub) -> PathBuf {
    let name = ocx2_fossil::hash(hub.repo.path().as_os_str().as_encoded_bytes());
    hub.node.folder.join("index").join(format!("{}-search-{FORMAT}.sqlite", &name[..16]))
}

pub(crate) fn discard(hub: &Hub) -> Result<()> {
    let mut suffixes = ["sqlite", "sqlite-wal", "sqlite-shm"].into_iter();
    suffixes.try_for_each(|suffix| files::remove(&path(hub).with_extension(suffix)))
}

impl Index {
    /// Opens the index, brought up to date.
    pub(crate) fn open(hub: &Hub) -> Result<Self> {
        let index = Self(Connection::open(path(hub))?);
        sql::set_up(&index.0)?;
        index.0.execute_batch("PRAGMA mmap_size = 1073741824")?;
        if index.0.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? == 0 {
            let _one_maker = files::lock(&path(hub).with_extension("lock"))?;
            index.0.execute_batch(&format!("PRAGMA journal_mode = WAL; {SCHEMA}"))?;
        }
        let hub_state = serde_json::to_string(&hub.cursor()?)?;
        let seen = format!("{} {hub_state}", hub.repo.main_branch()?);
        if index.state("seen")?.as_ref() != Some(&seen) {
            index.catch_up(hub, &seen)?;
        }
        Ok(index)
    }

    pub(crate) fn state(&self, name: &str) -> Result<Option<String>> {
        let query = "SELECT value FROM state WHERE name = ?1";
        Ok(self.0.query_row(query, [name], |row| row.get(0)).optional()?)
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
        let add = |kind, key, place, title, body| {
            self.add(&Passage {
                kind,
                key,
                hash,
                place,
                line: None,
                arrival: Some(arrival),
                title,
                body,
            })
        };
        let comment =
            hub.repo.user_and_comment(hash)?.map(|(_, comment)| escape::restore(&comment));
        if let Some(comment) = &comment {
            return add(Kind::Checkin, hash, hash, "", comment);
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
            Some("report" | "verdict") => (kind, escape::restore(parts.text)),
            message if is_said(message) => (kind, parts.text.to_owned()),
            _ => (kind, String::new()),
        };
        add(kind, hash, said.record, title.map_or("", String::as_str), &body)
    }

    fn add(&self, passage: &Passage) -> Result<()> {
        let Passage { kind, key, hash, place, line, arrival, title, body } = *passage;
        if title.trim().is_empty() && body.trim().is_empty() {
            return Ok(());
        }
        let id = (self.passages_so_far()? + 1) << KIND_BITS | kind as i64;
        let sender = arrival.map(|it| it.sender.as_deref().unwrap_or("nobody"));
        let received = arrival.map_or(0, |it| it.received.as_second());
        let insert = "INSERT INTO passage VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        self.run(insert, params![id, key, hash, place, line, sender, received])?;
        self.run(
            "INSERT INTO words(rowid, title, body) VALUES(?1, ?2, ?3)",
            params![id, title, body],
        )
    }

    fn remove(&self, key: &str) -> Result<()> {
        for id in
            self.rows("SELECT id FROM passage WHERE key = ?1", [key], |row| row.get::<_, i64>(0))?
        {
            for table in ["words", "vector", "passage"] {
                self.run(&format!("DELETE FROM {table} WHERE rowid = ?1"), [id])?;
            }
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
        let key = &format!("file {path}");
        for (number, lines) in lines.chunks(PASSAGE_LINES).enumerate() {
            let (line, body) = (Some((number * PASSAGE_LINES + 1) as u32), &lines.join("\n"));
            self.add(&Passage {
                kind: Kind::File,
                key,
                hash,
                place: path,
                line,
                arrival: None,
                title: path,
                body,
            })?;
        }
        self.run("INSERT INTO file VALUES(?1, ?2)", [path, hash])
    }
}
