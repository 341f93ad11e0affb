//! The queries of entries and their messages.

use ocx2_protocol::fold::Rank;
use rusqlite::{Params, Row, params};
use serde::de::DeserializeOwned;

use super::Hub;
use super::records::Entry;
use crate::base::error::Result;

const COLUMNS: &str = "seq, hash, record, sender, rank, received, kind";

fn entry_in(row: &Row) -> rusqlite::Result<Entry> {
    let (seq, hash, record, sender, rank, received, kind): (_, _, _, _, String, _, _) =
        row.try_into()?;
    Ok(Entry { seq, hash, record, sender, rank: Rank::named(&rank), received, kind })
}

impl Hub {
    pub(super) fn entries_where(&self, condition: &str, values: impl Params) -> Result<Vec<Entry>> {
        self.rows(&format!("SELECT {COLUMNS} FROM entry WHERE {condition}"), values, entry_in)
    }

    /// The entries that the rest of a query picks, less those whose message is no `T`.
    pub(super) fn messages_in<T: DeserializeOwned>(
        &self,
        rest: &str,
        values: impl Params,
    ) -> Result<Vec<(Entry, T)>> {
        let found =
            self.rows(&format!("SELECT {COLUMNS}, message FROM {rest}"), values, |row| {
                Ok(Some(entry_in(row)?).zip(serde_json::from_str(&row.get::<_, String>(7)?).ok()))
            })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The entry with this whole hash.
    pub(crate) fn find_entry(&self, hash: Option<&str>) -> Result<Option<Entry>> {
        Ok(self.entries_where("hash = ?1", [hash])?.pop())
    }

    /// A record's entries after `seq`, in the hub's order; 0 gives them all.
    pub fn entries(&self, record: &str, seq: i64) -> Result<Vec<Entry>> {
        self.entries_where("record = ?1 AND seq > ?2 ORDER BY seq", params![record, seq])
    }

    /// The `seq` of the hub's newest entry.
    pub(crate) fn newest_seq(&self) -> Result<i64> {
        Ok(self.value("SELECT max(seq) FROM entry", [])?.unwrap_or(0))
    }

    /// A record's entries, newest first.
    pub(crate) fn newest_entries(
        &self,
        record: &str,
        outsiders: bool,
        limit: u32,
        offset: u32,
    ) -> Result<Vec<Entry>> {
        let newest =
            "record = ?1 AND (?2 OR rank <> 'outsider') ORDER BY seq DESC LIMIT ?3 OFFSET ?4";
        self.entries_where(newest, params![record, outsiders, limit, offset])
    }

    /// A record's first plain entries, runs and imported issues.
    pub(crate) fn first_requests(
        &self,
        record: &str,
        outsiders: bool,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let first = "record = ?1 AND coalesce(kind, 'run') IN ('run', 'issue')
            AND (?2 OR rank <> 'outsider') ORDER BY seq LIMIT ?3";
        self.entries_where(first, params![record, outsiders, limit])
    }

    /// A record's plain entries and runs, from senders who are heeded.
    pub fn requests(&self, record: &str) -> Result<Vec<Entry>> {
        let asked = "record = ?1 AND rank IN ('accepted', 'developer', 'trusted')
            AND coalesce(kind, 'run') = 'run' ORDER BY seq";
        self.entries_where(asked, [record])
    }

    /// A record's entries from senders who may not check in.
    pub(crate) fn doubtful_entries(&self, record: &str) -> Result<Vec<Entry>> {
        self.entries_where("record = ?1 AND rank NOT IN ('developer', 'trusted')", [record])
    }

    pub(crate) fn newest_from(&self, record: &str, login: &str) -> Result<Option<Entry>> {
        let newest = "record = ?1 AND sender = ?2 ORDER BY seq DESC LIMIT 1";
        Ok(self.entries_where(newest, [record, login])?.pop())
    }

    /// The newest message of one kind that names a unit's login.
    pub(crate) fn newest_about(
        &self,
        record: &str,
        login: &str,
        kind: &str,
    ) -> Result<Option<Entry>> {
        let newest = "record = ?1 AND kind = ?3 AND is_insiders
            AND message ->> '$.login' = ?2 ORDER BY seq DESC LIMIT 1";
        Ok(self.entries_where(newest, [record, login, kind])?.pop())
    }

    /// A record's messages of one kind, newest first, from senders of at least this rank.
    pub fn messages<T: DeserializeOwned>(
        &self,
        record: &str,
        kind: &str,
        least: Rank,
    ) -> Result<Vec<T>> {
        let newest = "entry WHERE record = ?1 AND kind = ?2 ORDER BY seq DESC";
        let all = self.messages_in(newest, [record, kind])?.into_iter();
        Ok(all.filter(|(entry, _)| entry.rank >= least).map(|(_, message)| message).collect())
    }

    /// The id of the comment that an entry brought from an issue, or the digest of the issue's text.
    pub(crate) fn part_of_issue(&self, entry: &str) -> Result<Option<String>> {
        let part = "SELECT coalesce(message ->> 'comment', message ->> 'body') AS part
            FROM entry WHERE hash = ?1 AND part IS NOT NULL";
        self.value(part, [entry])
    }

    /// Whether a record has an insider's message of one kind with this value in one field.
    pub(crate) fn has_message(
        &self,
        record: &str,
        kind: &str,
        field: &str,
        value: &str,
    ) -> Result<bool> {
        let found = "SELECT 1 FROM entry
            WHERE record = ?1 AND +kind = ?2 AND is_insiders AND message ->> ?3 = ?4";
        self.exists(found, [record, kind, field, value])
    }

    /// A record's `event` messages before `seq`, newest first. No `kinds` means every kind.
    pub(crate) fn events<T: DeserializeOwned>(
        &self,
        record: &str,
        outsiders: bool,
        (seq, kinds): (i64, &[&str]),
        limit: u32,
    ) -> Result<Vec<(Entry, T)>> {
        let newest =
            "entry INDEXED BY entry_record WHERE record = ?1 AND kind = 'event' AND seq < ?3
              AND (?4 = '[]' OR message ->> 'kind' IN (SELECT value FROM json_each(?4)))
              AND (rank IN ('developer', 'trusted') OR (?2 AND rank <> 'forged'))
            ORDER BY seq DESC LIMIT ?5";
        let kinds = serde_json::to_string(kinds)?;
        self.messages_in(newest, params![record, outsiders, seq, kinds, limit])
    }

    /// The `memory` messages of the project and of one record, or all of them, oldest first.
    pub(crate) fn memory_notes<T: DeserializeOwned>(
        &self,
        record: Option<&str>,
    ) -> Result<Vec<(Entry, T)>> {
        let notes = "entry INDEXED BY entry_kind
            WHERE kind = 'memory' AND is_insiders
              AND (?1 IS NULL OR record = ?1 OR message ->> '$.scope' = 'semantic') ORDER BY seq";
        self.messages_in(notes, [record])
    }

    /// Whether a `memory` message has come after `seq`, or has expired since `time`.
    pub(crate) fn has_new_memory(&self, seq: i64, time: i64) -> Result<bool> {
        let any_new = "SELECT 1 FROM entry WHERE kind = 'memory'
            AND (seq > ?1 OR received + (message ->> '$.seconds') BETWEEN ?2 AND ?3) LIMIT 1";
        self.exists(any_new, [seq, time, self.now()])
    }

    /// How many handoffs a unit has made since its report `previous`.
    pub(crate) fn handoffs_since(
        &self,
        record: &str,
        login: &str,
        previous: Option<&str>,
    ) -> Result<u32> {
        let since = "SELECT count(*) FROM entry WHERE record = ?1 AND kind = 'handoff'
            AND is_insiders AND message ->> 'from' = ?2
            AND seq > coalesce((SELECT seq FROM entry WHERE hash = ?3), 0)";
        Ok(self.value(since, params![record, login, previous])?.unwrap_or(0))
    }

    /// Each entry that no unit will take and no reply has named, with its record and the reason.
    pub(crate) fn unheard_entries(&self) -> Result<Vec<(String, String, String)>> {
        self.rows("SELECT entry, record, why FROM unheard ORDER BY rowid", [], |row| row.try_into())
    }
}
