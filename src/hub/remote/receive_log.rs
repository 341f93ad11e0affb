//! A joined node's copy of the hub's receive log, so that it can fold while the hub is out of
//! reach. It is a cache: when it is lost, the hub is asked again from the start.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use ocx2_fossil::{Arrival, Cursor};
use rusqlite::{Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::update::{Facts, HubUpdate};
use crate::base::error::Result;
use crate::base::sql::{self, Cache, Layout};
use crate::hub::link::BATCH;

/// The file's name, which holds the format's version.
const FILE: &str = "ledger-1.sqlite";
/// Answers of the hub that are folded in one transaction of the index.
const PAGES_AT_ONCE: i64 = 200;

const SCHEMA: &str = "
CREATE TABLE heard(json TEXT NOT NULL);
-- One answer of the hub, between two of its cursors.
CREATE TABLE page(id INTEGER PRIMARY KEY, before TEXT NOT NULL, after TEXT NOT NULL);
CREATE INDEX page_before ON page(before);
CREATE TABLE arrival(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE,
  page INT NOT NULL, json TEXT NOT NULL);
CREATE INDEX arrival_page ON arrival(page);
";

/// The hub's last answer, less its arrivals.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LastAnswer {
    pub cursor: Cursor,
    pub facts: Facts,
    pub seen: BTreeMap<String, Timestamp>,
    /// When it came, by this host's clock.
    pub at: Timestamp,
    /// How far the hub's clock is ahead of this host's.
    pub ahead_milliseconds: i64,
    /// The hub has more to tell at once, so the receive log may end anywhere in its history.
    #[serde(default)]
    pub is_partial: bool,
}

const LAST_ANSWER: &str = "SELECT json FROM heard";

/// Whichever method meets a damaged page goes on with an empty receive log.
pub(crate) struct ReceiveLog(Cache);

impl ReceiveLog {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Cache::open(&folder.join(FILE), Layout { schema: SCHEMA, probe: LAST_ANSWER }).map(Self)
    }

    pub(crate) fn remove(folder: &Path) -> Result<()> {
        sql::remove(&folder.join(FILE))
    }

    pub(crate) fn last_answer(&self) -> Result<LastAnswer> {
        self.0.mending(|| self.read_last_answer())
    }

    pub(crate) fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        self.0.mending(|| Ok(self.read("SELECT json FROM arrival WHERE hash = ?1", [hash])?.pop()))
    }

    /// What came after `cursor`; `None` if the hub never gave that cursor.
    pub(crate) fn after(&self, cursor: &Cursor) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        self.0.mending(|| self.read_after(cursor))
    }

    /// Adds the answer to a question that was asked with `before`, and came at `at`.
    pub(crate) fn add(&self, before: &Cursor, update: &HubUpdate, at: Timestamp) -> Result<()> {
        self.0.mending(|| self.write(before, update, at))?;
        sql::shorten_log(&self.0)
    }

    fn read_last_answer(&self) -> Result<LastAnswer> {
        let empty = LastAnswer { is_partial: true, ..LastAnswer::default() };
        Ok(self.read(LAST_ANSWER, [])?.pop().unwrap_or(empty))
    }

    fn read_after(&self, cursor: &Cursor) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        let _one_state = self.0.unchecked_transaction()?;
        let answer = self.read_last_answer()?;
        // Half a history would show old inputs as pending, so nothing is returned until it is
        // whole.
        if answer.is_partial || answer.cursor == *cursor {
            return Ok(Some((Vec::new(), cursor.clone())));
        }
        let first = "SELECT id FROM page WHERE before = ?1 LIMIT 1";
        let first = sql::rows(&self.0, first, [serde_json::to_string(cursor)?], |row| row.get(0))?;
        let Some(&first): Option<&i64> = first.first() else { return Ok(None) };
        let pages = [first, first + PAGES_AT_ONCE];
        let arrivals = "SELECT json FROM arrival WHERE page BETWEEN ?1 AND ?2 ORDER BY seq";
        let last = "SELECT after FROM page WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1";
        Ok(Some((self.read(arrivals, pages)?, self.read(last, pages)?.pop().unwrap_or_default())))
    }

    fn write(&self, before: &Cursor, update: &HubUpdate, at: Timestamp) -> Result<()> {
        let transaction = self.0.unchecked_transaction()?;
        // The receive log has been made anew since the question, so the answer would leave a gap.
        if self.read_last_answer()?.cursor != *before {
            return Ok(());
        }
        self.0.execute("DELETE FROM heard", [])?;
        // After an artifact that became readable late, the hub is asked for its order again.
        let arrived = update.arrived.as_ref().filter(|(arrivals, _)| !before.has_passed(arrivals));
        if arrived.is_none() {
            self.0.execute_batch("DELETE FROM page; DELETE FROM arrival")?;
        }
        if let Some((arrivals, after)) = arrived.filter(|it| it.1 != *before) {
            let cursors = [serde_json::to_string(before)?, serde_json::to_string(after)?];
            self.0.execute("INSERT INTO page VALUES(NULL, ?1, ?2)", cursors)?;
            let page = self.0.last_insert_rowid();
            let mut add =
                self.0.prepare("INSERT OR IGNORE INTO arrival VALUES(NULL, ?1, ?2, ?3)")?;
            for arrival in arrivals {
                add.execute(params![arrival.hash, page, serde_json::to_string(arrival)?])?;
            }
        }
        let answer = LastAnswer {
            cursor: arrived.map(|(_, after)| after.clone()).unwrap_or_default(),
            is_partial: arrived.is_none_or(|(arrivals, _)| arrivals.len() >= BATCH),
            facts: update.facts.clone(),
            seen: update.seen.clone(),
            at,
            ahead_milliseconds: update.now.as_millisecond() - at.as_millisecond(),
        };
        self.0.execute("INSERT INTO heard VALUES(?1)", [serde_json::to_string(&answer)?])?;
        Ok(transaction.commit()?)
    }

    /// The JSON in the first column of each row.
    fn read<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>> {
        sql::rows(&self.0, query, parameters, sql::json)
    }
}
