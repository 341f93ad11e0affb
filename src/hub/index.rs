//! The index: the fold, kept so that a reader pays only for what is new. It is a hint. When it is
//! missing, damaged or no longer fits the hub, it is folded again from the start.

use std::collections::HashMap;
use std::path::Path;

use ocx2_fossil::{Arrival, Cursor, Repository};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};

use super::Hub;
use super::apply::Applier;
use crate::error::Result;
use crate::node::Node;
use crate::node::policy::Policy;
use crate::protocol::fold::Rank;
use crate::{files, sql};

/// Part of the file's name, so that two releases never share an index. Raise it whenever the
/// tables or the fold change.
const FORMAT: u32 = 2;

const SCHEMA: &str = "
CREATE TABLE cursor(json TEXT NOT NULL);
-- The rank that each sender was folded under.
CREATE TABLE sender(login TEXT PRIMARY KEY, rank TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE record(hash TEXT PRIMARY KEY, is_thread INT NOT NULL, title TEXT NOT NULL DEFAULT '',
  status TEXT NOT NULL DEFAULT '', closed INT NOT NULL DEFAULT 0, priority TEXT NOT NULL DEFAULT '',
  changed INT NOT NULL) WITHOUT ROWID;
CREATE INDEX record_changed ON record(closed, changed);
-- `kind` is the message's `ocx`, and `message` its JSON; a run's is left on the hub.
CREATE TABLE entry(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, record TEXT NOT NULL,
  sender TEXT NOT NULL, rank TEXT NOT NULL, received INT NOT NULL, kind TEXT, message TEXT);
CREATE INDEX entry_record ON entry(record, seq);
CREATE INDEX entry_kind ON entry(kind, seq) WHERE kind IS NOT NULL;
-- Reports that count.
CREATE TABLE turn(seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, record TEXT NOT NULL,
  login TEXT NOT NULL, outcome TEXT NOT NULL, runner TEXT, template TEXT, checkin TEXT,
  input_tokens INT NOT NULL, output_tokens INT NOT NULL, cost_usd REAL NOT NULL,
  milliseconds INT NOT NULL, received INT NOT NULL);
CREATE INDEX turn_unit ON turn(record, login, seq);
CREATE INDEX turn_received ON turn(received);
CREATE INDEX turn_login ON turn(login, received);
-- `record` and `login` name the unit that made it, or whose work it landed.
CREATE TABLE checkin(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, sender TEXT NOT NULL,
  branch TEXT NOT NULL, received INT NOT NULL, record TEXT, login TEXT);
-- Verdicts and CI tags that count.
CREATE TABLE mark(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL, checkin TEXT NOT NULL,
  name TEXT NOT NULL, passed INT NOT NULL, note TEXT NOT NULL, sender TEXT NOT NULL,
  received INT NOT NULL);
CREATE INDEX mark_checkin ON mark(checkin, seq);
CREATE INDEX mark_received ON mark(received);
-- Verdicts and CI tags that do not count, so that a refusal can say why.
CREATE TABLE discounted(checkin TEXT NOT NULL, hash TEXT NOT NULL, why TEXT NOT NULL,
  PRIMARY KEY(checkin, hash)) WITHOUT ROWID;
-- Units' check-ins that have not landed. `approver` is a person who asked for it to land, in
-- `target`; `failure` is the entry of a landing that failed; `open` follows the record.
CREATE TABLE offer(checkin TEXT PRIMARY KEY, record TEXT NOT NULL, login TEXT NOT NULL,
  since INT NOT NULL, open INT NOT NULL, approver TEXT, target TEXT, failure TEXT);
CREATE INDEX offer_open ON offer(since) WHERE open;
CREATE INDEX offer_unit ON offer(record, login);
-- `accepted` is NULL until it is decided.
CREATE TABLE proposal(entry TEXT PRIMARY KEY, record TEXT NOT NULL, login TEXT NOT NULL,
  branch TEXT, since INT NOT NULL, accepted INT);
CREATE INDEX proposal_open ON proposal(since) WHERE accepted IS NULL;
CREATE INDEX proposal_unit ON proposal(record, login);
-- `waiting`: it has inputs or a schedule. The other columns are read from `state`, for queries.
CREATE TABLE unit(record TEXT NOT NULL, login TEXT NOT NULL, waiting INT NOT NULL,
  needs_person INT NOT NULL, outcome TEXT, tag TEXT, account TEXT, paused_until INT,
  changed INT NOT NULL, state TEXT NOT NULL, PRIMARY KEY(record, login));
CREATE INDEX unit_waiting ON unit(changed) WHERE waiting;
CREATE INDEX unit_needs_person ON unit(changed) WHERE needs_person;
CREATE INDEX unit_changed ON unit(changed);
CREATE INDEX unit_tag ON unit(tag, login) WHERE tag IS NOT NULL;
CREATE INDEX unit_paused ON unit(account) WHERE paused_until IS NOT NULL;
CREATE TABLE topic(topic TEXT NOT NULL, record TEXT NOT NULL, login TEXT NOT NULL,
  PRIMARY KEY(topic, record, login)) WITHOUT ROWID;
-- Entries that no unit will take, until a reply has said so.
CREATE TABLE unheard(entry TEXT PRIMARY KEY, record TEXT NOT NULL, why TEXT NOT NULL);
";

pub fn open(node: &Node, repo: &Repository) -> Result<Connection> {
    let name = ocx2_fossil::hash(repo.path().as_os_str().as_encoded_bytes());
    let folder = node.folder.join("index");
    files::make_folder(&folder)?;
    let path = folder.join(format!("{}-{FORMAT}.sqlite", &name[..16]));
    if let Ok(Some(index)) = connect(&path) {
        return Ok(index);
    }
    let _one_maker = files::lock(&folder.join("lock"))?;
    match connect(&path) {
        Ok(Some(index)) => return Ok(index),
        Err(error) if !is_damage(&error) => return Err(error.into()),
        _ => {}
    }
    for suffix in ["sqlite", "sqlite-wal", "sqlite-shm"] {
        files::remove(&path.with_extension(suffix))?;
    }
    let fresh = path.with_extension("new");
    files::remove(&fresh)?;
    let schema =
        format!("PRAGMA synchronous=OFF; BEGIN; {SCHEMA} COMMIT; PRAGMA journal_mode=WAL;");
    Connection::open(&fresh)?.execute_batch(&schema)?;
    std::fs::rename(&fresh, &path)?;
    connect(&path)?.ok_or_else(|| std::io::Error::other("the new index vanished").into())
}

fn is_damage(error: &rusqlite::Error) -> bool {
    use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
    matches!(error.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | Unknown))
}

fn connect(path: &Path) -> rusqlite::Result<Option<Connection>> {
    if !path.exists() {
        return Ok(None);
    }
    let index = Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    sql::set_up(&index)?;
    index.set_prepared_statement_cache_capacity(48);
    index.prepare_cached("SELECT json FROM cursor")?;
    Ok(Some(index))
}

/// The next arrivals, and what folding them takes.
struct Batch {
    arrivals: Vec<Arrival>,
    after: Cursor,
    ranks: HashMap<String, Rank>,
}

impl Batch {
    fn is_empty(&self, before: &Cursor) -> bool {
        self.arrivals.is_empty() && self.after == *before
    }
}

impl Hub {
    /// Folds whatever the hub has received since the last call, by any process.
    pub fn refresh(&self) -> Result<()> {
        loop {
            let before = self.cursor()?;
            let batch = self.batch_after(&before)?;
            if batch.as_ref().is_some_and(|batch| batch.is_empty(&before)) {
                return Ok(());
            }
            let transaction =
                Transaction::new_unchecked(&self.index, TransactionBehavior::Immediate)?;
            if self.cursor()? != before {
                continue;
            }
            match batch {
                Some(batch) => self.fold(batch)?,
                None => self.fold_anew()?,
            }
            crate::fault::point("writing", "index");
            transaction.commit()?;
            crate::fault::point("written", "index");
            sql::shorten_log(&self.index)?;
        }
    }

    /// `None` if what has been folded no longer fits the hub or the policy.
    fn batch_after(&self, cursor: &Cursor) -> Result<Option<Batch>> {
        let Some((arrivals, after)) = self.link.arrivals(&self.repo, cursor)? else {
            return Ok(None);
        };
        // Read after the arrivals, so that every one of their senders is in it.
        let ranks = self.ranks()?;
        Ok(self.ranks_hold(&ranks).unwrap_or(false).then_some(Batch { arrivals, after, ranks }))
    }

    fn fold(&self, Batch { arrivals, after, ranks }: Batch) -> Result<()> {
        Applier::new(self, ranks).apply_all(&arrivals)?;
        self.index.prepare_cached("DELETE FROM cursor")?.execute([])?;
        let mut save = self.index.prepare_cached("INSERT INTO cursor VALUES(?1)")?;
        Ok(save.execute([serde_json::to_string(&after)?]).map(drop)?)
    }

    /// All in the caller's transaction: to a reader, half a fold would show old inputs as pending.
    /// It looks first, since another process may just have done the same.
    fn fold_anew(&self) -> Result<()> {
        loop {
            let before = self.cursor()?;
            match self.batch_after(&before)? {
                None => self.forget()?,
                Some(batch) if batch.is_empty(&before) => return Ok(()),
                Some(batch) => self.fold(batch)?,
            }
        }
    }

    fn cursor(&self) -> Result<Cursor> {
        let mut query = self.index.prepare_cached("SELECT json FROM cursor")?;
        let json: Option<String> = query.query_row([], |row| row.get(0)).optional()?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
    }

    fn forget(&self) -> Result<()> {
        let tables = SCHEMA.split("CREATE TABLE ").skip(1).filter_map(|it| it.split('(').next());
        for table in tables {
            self.index.execute(&format!("DELETE FROM {table}"), [])?;
        }
        Ok(())
    }

    /// By the policy as it is now, or processes of different ages would undo each other's folds.
    fn ranks(&self) -> Result<HashMap<String, Rank>> {
        let saved: Option<Policy> =
            files::read_json(&Policy::path(&self.node.folder)).ok().flatten();
        let policy = saved.as_ref().unwrap_or(&self.node.policy);
        let logins = self.link.logins(&self.repo)?.into_iter();
        Ok(logins.map(|login| (login.name.clone(), policy.rank(&login))).collect())
    }

    pub(super) fn rank_in(&self, ranks: &HashMap<String, Rank>, login: &str) -> Rank {
        if !self.knows_senders() {
            return Rank::Trusted;
        }
        ranks.get(login).copied().unwrap_or(Rank::Outsider)
    }

    /// Whether every sender so far still has the rank that it was folded under.
    fn ranks_hold(&self, ranks: &HashMap<String, Rank>) -> Result<bool> {
        let folded: Vec<(String, String)> =
            self.rows("SELECT login, rank FROM sender", [], |row| row.try_into())?;
        Ok(folded.iter().all(|(login, rank)| self.rank_in(ranks, login).name() == rank))
    }

    /// Every row of a query of the index.
    pub fn rows<T>(
        &self,
        query: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        sql::rows(&self.index, query, parameters, read)
    }

    /// The first column of the first row of a query of the index.
    pub fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Option<T>> {
        let mut query = self.index.prepare_cached(sql)?;
        Ok(query.query_row(parameters, |row| row.get(0)).optional()?.flatten())
    }
}
