//! The index: the fold, kept so that a reader pays only for what is new. It is a cache. When it is
//! missing, damaged or no longer fits the hub, it is folded again from the start.

use ocx2_fossil::{Arrival, Cursor, Repository};
use rusqlite::{Params, Rows, Transaction, TransactionBehavior};

use super::apply::Applier;
use super::ranks::Ranks;
use super::{Hub, cache_name};
use crate::base::error::Result;
use crate::base::fault;
use crate::base::sql::{self, Cache, Layout};
use crate::node::Node;

/// Part of the file's name, so that two releases never share an index. Raise it whenever the
/// tables or the fold change.
const FORMAT: u32 = 8;

const SCHEMA: &str = "
CREATE TABLE cursor(json TEXT NOT NULL);
-- Each login that the fold depends on: its rank now, and all that its ranks were worked out from.
CREATE TABLE sender(login TEXT PRIMARY KEY, rank TEXT NOT NULL, basis TEXT NOT NULL) WITHOUT ROWID;
-- `dated` is the latest date, in milliseconds, that a change of its title or status claims.
-- On an outsider's record, `offered_` columns hold changes that the next launch would accept.
-- `live_status` is the last status under which work was wanted, which `resume` brings back.
CREATE TABLE record(hash TEXT PRIMARY KEY, is_thread INT NOT NULL, title TEXT NOT NULL DEFAULT '',
  status TEXT NOT NULL DEFAULT '', closed INT NOT NULL DEFAULT 0, priority TEXT NOT NULL DEFAULT '',
  changed INT NOT NULL, dated INT NOT NULL, opener TEXT, is_outsiders INT NOT NULL,
  is_accepted INT NOT NULL DEFAULT 0, offered_title TEXT, offered_priority TEXT,
  was_told INT NOT NULL DEFAULT 0, resolution TEXT NOT NULL DEFAULT '',
  live_status TEXT NOT NULL DEFAULT 'Open') WITHOUT ROWID;
CREATE INDEX record_changed ON record(closed, changed);
-- The holds in force. `is_said`: a message gave the reason, and not the ticket's fields.
-- `is_resolved`: someone gave the open ticket a resolution, which takes it out of the queue.
CREATE TABLE hold(record TEXT NOT NULL, is_hub INT NOT NULL, stops_turns INT NOT NULL,
  login TEXT NOT NULL, since INT NOT NULL, reason TEXT NOT NULL, is_said INT NOT NULL,
  is_resolved INT NOT NULL, PRIMARY KEY(record, is_hub)) WITHOUT ROWID;
CREATE INDEX hold_hub ON hold(stops_turns, since) WHERE is_hub;
CREATE INDEX hold_resolved ON hold(record) WHERE is_resolved;
-- `kind` is the message's `ocx`, and `message` its JSON; a run's is left on the hub.
-- `is_insiders`: its sender could check in when the hub received it.
CREATE TABLE entry(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, record TEXT NOT NULL,
  sender TEXT NOT NULL, rank TEXT NOT NULL, received INT NOT NULL, kind TEXT, message TEXT,
  is_insiders AS (rank IN ('retired', 'developer', 'trusted')));
CREATE INDEX entry_record ON entry(record, seq);
CREATE INDEX entry_kind ON entry(kind, seq) WHERE kind IS NOT NULL;
-- What people have attached to records. A NULL `file` removes the one of that name.
CREATE TABLE attachment(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL, record TEXT NOT NULL,
  name TEXT NOT NULL, file TEXT, sender TEXT NOT NULL, rank TEXT NOT NULL);
CREATE INDEX attachment_record ON attachment(record, seq);
-- Reports that count.
CREATE TABLE turn(seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, record TEXT NOT NULL,
  login TEXT NOT NULL, outcome TEXT NOT NULL, runner TEXT, template TEXT, checkin TEXT,
  input_tokens INT NOT NULL, output_tokens INT NOT NULL, cost_usd REAL, node TEXT,
  milliseconds INT NOT NULL, received INT NOT NULL);
CREATE INDEX turn_unit ON turn(record, login, seq);
CREATE INDEX turn_received ON turn(received);
CREATE INDEX turn_login ON turn(login, received);
-- `record` and `login` name the unit that made it, or whose work it landed. `follows` is the parent
-- whose branch it inherits.
CREATE TABLE checkin(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, sender TEXT NOT NULL,
  rank TEXT NOT NULL, branch TEXT NOT NULL, follows TEXT, received INT NOT NULL, record TEXT,
  login TEXT);
CREATE INDEX checkin_follows ON checkin(follows) WHERE follows IS NOT NULL;
-- Reports that came after their claims had lapsed, and the check-ins that they brought.
CREATE TABLE late(entry TEXT PRIMARY KEY, checkin TEXT) WITHOUT ROWID;
-- Verdicts and CI tags that count.
CREATE TABLE mark(seq INTEGER PRIMARY KEY, hash TEXT NOT NULL, checkin TEXT NOT NULL,
  name TEXT NOT NULL, passed INT NOT NULL, note TEXT NOT NULL, sender TEXT NOT NULL,
  rank TEXT NOT NULL, received INT NOT NULL);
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
  awaits_reply TEXT, changed INT NOT NULL, state TEXT NOT NULL, PRIMARY KEY(record, login));
CREATE INDEX unit_waiting ON unit(changed) WHERE waiting;
CREATE INDEX unit_needs_person ON unit(changed) WHERE needs_person;
CREATE INDEX unit_awaits_reply ON unit(changed) WHERE awaits_reply IS NOT NULL;
CREATE INDEX unit_changed ON unit(changed);
CREATE INDEX unit_tag ON unit(tag, login) WHERE tag IS NOT NULL;
CREATE INDEX unit_paused ON unit(account) WHERE paused_until IS NOT NULL;
CREATE TABLE topic(topic TEXT NOT NULL, record TEXT NOT NULL, login TEXT NOT NULL,
  PRIMARY KEY(topic, record, login)) WITHOUT ROWID;
-- Entries that no unit will take, until a reply has said so.
CREATE TABLE unheard(entry TEXT PRIMARY KEY, record TEXT NOT NULL, why TEXT NOT NULL);
-- The records whose fields or units have changed, each once, in the order of its last change. The
-- dispatcher reads on from the last `seq` that it saw, which is why no `seq` is ever used again.
-- They start from the clock, so that this also holds when a damaged file is replaced.
CREATE TABLE news(seq INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL UNIQUE);
INSERT INTO sqlite_sequence VALUES('news', CAST(unixepoch('subsec') * 1e6 AS INT));
CREATE TRIGGER unit_news AFTER INSERT ON unit BEGIN
  DELETE FROM news WHERE record = new.record; INSERT INTO news(record) VALUES(new.record); END;
CREATE TRIGGER record_news AFTER UPDATE ON record BEGIN
  DELETE FROM news WHERE record = new.hash; INSERT INTO news(record) VALUES(new.hash); END;
";

const CURSOR: &str = "SELECT json FROM cursor";

pub(crate) fn open(node: &Node, repo: &Repository) -> Result<Cache> {
    let name = cache_name(repo);
    let path = node.folder.join("index").join(format!("{name}-{FORMAT}.sqlite"));
    Cache::open(&path, Layout { schema: SCHEMA, probe: CURSOR })
}

/// The next arrivals, and what folding them takes.
struct Batch {
    arrivals: Vec<Arrival>,
    after: Cursor,
    ranks: Ranks,
}

impl Batch {
    fn is_empty(&self, before: &Cursor) -> bool {
        self.arrivals.is_empty() && self.after == *before
    }
}

impl Hub {
    /// Folds whatever the hub has received since the last call, by any process.
    pub fn refresh(&self) -> Result<()> {
        self.is_folding.set(true);
        let folded = self.index.mending(|| self.fold_new_arrivals());
        self.is_folding.set(false);
        folded
    }

    fn fold_new_arrivals(&self) -> Result<()> {
        loop {
            let before = self.cursor()?;
            // An artifact that became readable late belongs earlier in the order, so everything is
            // folded again.
            let batch = self.batch_after(&before)?.filter(|it| !before.has_passed(&it.arrivals));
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
            fault::point("writing", "index");
            transaction.commit()?;
            fault::point("written", "index");
            sql::shorten_log(&self.index)?;
        }
    }

    /// The next batch to fold. `None` if what has been folded no longer fits the hub or the policy.
    fn batch_after(&self, cursor: &Cursor) -> Result<Option<Batch>> {
        let Some((arrivals, after)) = self.link.arrivals(&self.repo, cursor)? else {
            return Ok(None);
        };
        // The ranks are read after the arrivals, so that they include every sender.
        let ranks = self.ranks()?;
        Ok(self.ranks_hold(&ranks)?.then_some(Batch { arrivals, after, ranks }))
    }

    fn fold(&self, Batch { arrivals, after, ranks }: Batch) -> Result<()> {
        Applier::new(self, ranks).apply_all(&arrivals)?;
        self.index.prepare_cached("DELETE FROM cursor")?.execute([])?;
        let mut save = self.index.prepare_cached("INSERT INTO cursor VALUES(?1)")?;
        Ok(save.execute([serde_json::to_string(&after)?]).map(drop)?)
    }

    /// Folds everything again, in the caller's transaction, since half a fold would show old inputs
    /// as pending. It first looks whether another process has just done the same.
    fn fold_anew(&self) -> Result<()> {
        let before = self.cursor()?;
        if self.batch_after(&before)?.is_some_and(|batch| before.has_passed(&batch.arrivals)) {
            self.forget()?;
        }
        loop {
            let before = self.cursor()?;
            match self.batch_after(&before)? {
                None => self.forget()?,
                Some(batch) if batch.is_empty(&before) => return Ok(()),
                Some(batch) => self.fold(batch)?,
            }
        }
    }

    pub(crate) fn cursor(&self) -> Result<Cursor> {
        Ok(self.rows(CURSOR, [], sql::json)?.pop().unwrap_or_default())
    }

    fn forget(&self) -> Result<()> {
        let tables = SCHEMA.split("CREATE TABLE ").skip(1).filter_map(|it| it.split('(').next());
        for table in tables {
            self.index.execute(&format!("DELETE FROM {table}"), [])?;
        }
        Ok(())
    }

    /// Whether every sender so far would still be ranked as it was in the fold.
    fn ranks_hold(&self, ranks: &Ranks) -> Result<bool> {
        let folded: Vec<(String, String)> =
            self.rows("SELECT login, basis FROM sender", [], |row| row.try_into())?;
        Ok(folded.iter().all(|(login, basis)| ranks.basis(login) == *basis))
    }

    /// Every row of a query of the index.
    pub fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        mut read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.query(query, parameters, |rows| rows.mapped(&mut read).collect())
    }

    /// The first column of the first row of a query of the index.
    pub fn value<T: rusqlite::types::FromSql>(
        &self,
        query: &str,
        parameters: impl Params,
    ) -> Result<Option<T>> {
        self.query(query, parameters, |mut rows| rows.next()?.map_or(Ok(None), |row| row.get(0)))
    }

    pub fn exists(&self, query: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.value::<bool>(query, parameters)?.is_some())
    }

    /// The first column of every row.
    pub(super) fn column<T: rusqlite::types::FromSql>(
        &self,
        query: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        self.rows(query, parameters, |row| row.get(0))
    }

    /// While the result is held, every query sees the index as it is now.
    pub(crate) fn reading(&self) -> Result<Option<Transaction<'_>>> {
        sql::reading(&self.index)
    }

    /// Rewrites the index, since deleted rows stay in its free pages and its log until then.
    pub(crate) fn erase_deleted(&self) -> Result<()> {
        self.index.execute_batch("VACUUM")?;
        Ok(ocx2_fossil::empty_log(&self.index)?)
    }

    /// A query that meets a damaged page is asked again of an index that has been folded anew.
    fn query<T>(
        &self,
        query: &str,
        parameters: impl Params,
        mut read: impl FnMut(Rows) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut statement = self.index.prepare_cached(query).or_else(|error| {
            self.fold_again_after(error)?;
            Result::<_>::Ok(self.index.prepare_cached(query)?)
        })?;
        match statement.query(parameters).and_then(&mut read) {
            Ok(answer) => return Ok(answer),
            Err(error) => self.fold_again_after(error)?,
        }
        // Binding has used the parameters up, but the statement can still write them out.
        let mut again = self.index.prepare(&statement.expanded_sql().unwrap_or_default())?;
        Ok(again.query([]).and_then(read)?)
    }

    fn fold_again_after(&self, error: rusqlite::Error) -> Result<()> {
        if self.is_folding.get() {
            return Err(error.into());
        }
        self.index.replace_after(error.into())?;
        self.refresh()
    }
}
