//! A joined node's copy of the hub's receive log, so that it can fold while the hub is out of
//! reach. It is a hint: when it is lost, the hub is asked again from the start.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use ocx2_fossil::{Arrival, Cursor};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::news::{Facts, News};
use crate::error::Result;
use crate::files;

/// Its name holds the format's version.
const FILE: &str = "ledger-1.sqlite";
/// Answers of the hub that are folded in one transaction of the index.
const PAGES_AT_ONCE: i64 = 200;

const SCHEMA: &str = "
PRAGMA journal_mode=WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS heard(json TEXT NOT NULL);
-- One answer of the hub, between two of its cursors.
CREATE TABLE IF NOT EXISTS page(id INTEGER PRIMARY KEY, before TEXT NOT NULL, after TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS page_before ON page(before);
CREATE TABLE IF NOT EXISTS arrival(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE,
  page INT NOT NULL, json TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS arrival_page ON arrival(page);
COMMIT;
";

/// The hub's last answer, less its arrivals.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Heard {
    pub cursor: Cursor,
    pub facts: Facts,
    pub seen: BTreeMap<String, Timestamp>,
    /// When it came, by this host's clock.
    pub at: Timestamp,
    /// How far the hub's clock is ahead of this host's.
    pub ahead_milliseconds: i64,
}

pub struct Ledger(Connection);

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let is_ready = |sql: &Connection| sql.prepare_cached("SELECT json FROM heard").map(drop);
        let sql = connect(&path).and_then(|sql| is_ready(&sql).map(|()| sql));
        if let Ok(sql) = sql {
            return Ok(Self(sql));
        }
        let _one_maker = files::lock(&folder.join("ledger.lock"))?;
        let make = || connect(&path).and_then(|sql| sql.execute_batch(SCHEMA).map(|()| sql));
        match make() {
            Err(error) if is_damage(&error) => Self::remove(folder)?,
            made => return Ok(Self(made?)),
        }
        Ok(Self(make()?))
    }

    pub fn remove(folder: &Path) -> Result<()> {
        let file = |suffix| files::remove(&folder.join(format!("{FILE}{suffix}")));
        ["", "-wal", "-shm"].into_iter().try_for_each(file)
    }

    pub fn heard(&self) -> Result<Heard> {
        Ok(self.read("SELECT json FROM heard", [])?.pop().unwrap_or_default())
    }

    pub fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        Ok(self.read("SELECT json FROM arrival WHERE hash = ?1", [hash])?.pop())
    }

    /// What came after `cursor`; `None` if the hub never gave that cursor.
    pub fn after(&self, cursor: &Cursor) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        let _one_state = self.0.unchecked_transaction()?;
        if self.heard()?.cursor == *cursor {
            return Ok(Some((Vec::new(), cursor.clone())));
        }
        let mut first = self.0.prepare_cached("SELECT id FROM page WHERE before = ?1")?;
        let first = first.query_row([serde_json::to_string(cursor)?], |row| row.get(0));
        let Some(first): Option<i64> = first.optional()? else { return Ok(None) };
        let pages = [first, first + PAGES_AT_ONCE];
        let arrivals = "SELECT json FROM arrival WHERE page BETWEEN ?1 AND ?2 ORDER BY seq";
        let last = "SELECT after FROM page WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1";
        Ok(Some((self.read(arrivals, pages)?, self.read(last, pages)?.pop().unwrap_or_default())))
    }

    /// Adds the answer to a question that was asked with `before`, and came at `at`.
    pub fn add(&self, before: &Cursor, news: News, at: Timestamp) -> Result<()> {
        let transaction = self.0.unchecked_transaction()?;
        self.0.execute("DELETE FROM heard", [])?;
        if news.arrived.is_none() {
            self.0.execute_batch("DELETE FROM page; DELETE FROM arrival")?;
        }
        if let Some((arrivals, after)) = news.arrived.as_ref().filter(|it| it.1 != *before) {
            let cursors = [serde_json::to_string(before)?, serde_json::to_string(after)?];
            self.0.execute("INSERT INTO page VALUES(NULL, ?1, ?2)", cursors)?;
            let page = self.0.last_insert_rowid();
            let mut add =
                self.0.prepare("INSERT OR IGNORE INTO arrival VALUES(NULL, ?1, ?2, ?3)")?;
            for arrival in arrivals {
                add.execute(params![arrival.hash, page, serde_json::to_string(arrival)?])?;
            }
        }
        let heard = Heard {
            cursor: news.arrived.map(|(_, after)| after).unwrap_or_default(),
            facts: news.facts,
            seen: news.seen,
            at,
            ahead_milliseconds: news.now.as_millisecond() - at.as_millisecond(),
        };
        self.0.execute("INSERT INTO heard VALUES(?1)", [serde_json::to_string(&heard)?])?;
        Ok(transaction.commit()?)
    }

    /// The JSON in the first column of each row.
    fn read<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut query = self.0.prepare_cached(sql)?;
        let texts = query.query_map(parameters, |row| row.get::<_, String>(0))?;
        texts.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let sql = Connection::open(path)?;
    sql.busy_timeout(Duration::from_secs(120))?;
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    sql.execute_batch("PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=200")?;
    Ok(sql)
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}
