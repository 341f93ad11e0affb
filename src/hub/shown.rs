//! The lists that a reader's rights limit, and the rows behind the queue.

use ocx2_protocol::offer::Offered;
use ocx2_protocol::unit::Unit;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Hub;
use super::holds::Hold;
use super::proposals::Proposed;
use super::records::{Entry, Record, RecordKind};
use super::units::ON_OPEN_RECORD;
use crate::base::error::Result;

/// A condition on the `unit` table: it waits for a reply, and its record has nothing to decide.
pub(super) const AWAITS_REPLY: &str = "awaits_reply IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM offer WHERE offer.record = unit.record)
    AND NOT EXISTS (SELECT 1 FROM proposal WHERE proposal.record = unit.record AND accepted IS NULL)";
/// A condition on the `hold` table. A ticket that was deferred with no agent on it holds nothing up.
const HOLDS_WORK: &str = "(is_said OR EXISTS (SELECT 1 FROM unit WHERE unit.record = hold.record))";
/// A condition on a table with a `record`: nobody has set it to Rejected or to another resolution.
const UNRESOLVED: &str = "record NOT IN (SELECT record FROM hold WHERE is_resolved)";
/// A condition on the `proposal` table. A new ticket can be accepted whatever became of its record.
const OF_A_TICKET: &str =
    "(SELECT message ->> 'ticket' FROM entry WHERE hash = proposal.entry) IS NOT NULL";

/// An order of the `offer` table, in which unjudged check-ins cannot hide one that has a pass.
const PASSED_FIRST: &str = "EXISTS (SELECT 1 FROM mark
    WHERE mark.checkin = offer.checkin AND name = 'audited' AND passed) DESC, since";

/// Where a record stands.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RecordState {
    Open,
    Held,
    Closed,
}

/// The records that a list may show.
#[derive(Clone, Debug)]
pub enum Shown {
    All,
    Kind(RecordKind),
    /// One record, by its whole hash.
    Record(String),
    Nothing,
}

impl Shown {
    /// A condition on a column that holds a record's hash.
    pub(super) fn condition(&self, column: &str) -> String {
        match self {
            Self::All => "1".into(),
            Self::Nothing => "0".into(),
            Self::Record(hash) => format!("{column} = '{}'", hash.replace('\'', "''")),
            Self::Kind(kind) => format!(
                "(SELECT is_thread FROM record AS own WHERE own.hash = {column}) = {}",
                u8::from(*kind == RecordKind::Thread)
            ),
        }
    }
}

/// The parts of the queue.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    Holds,
    Troubles,
    Questions,
    Proposals,
    Checkins,
    Turns,
}

/// Some rows of one part of the queue, longest waiting first.
pub(crate) struct Rows<'a> {
    pub part: Part,
    pub shown: &'a Shown,
    pub limit: i64,
    pub offset: i64,
}

impl Rows<'_> {
    /// Their table, the condition that picks them, and the column that orders them.
    fn source(&self) -> (&str, String, &str) {
        let (table, waits, order) = match self.part {
            Part::Holds => ("hold", HOLDS_WORK, "is_hub DESC, stops_turns DESC, since"),
            Part::Questions => ("unit", AWAITS_REPLY, "changed"),
            Part::Troubles => ("unit", "needs_person", "changed"),
            Part::Proposals => ("proposal", "accepted IS NULL", "since"),
            Part::Checkins => ("offer", "open", PASSED_FIRST),
            Part::Turns => ("unit", "waiting", "changed"),
        };
        let is_open = match self.part {
            Part::Holds => "NOT is_resolved".into(),
            Part::Proposals => format!("({UNRESOLVED} OR {OF_A_TICKET})"),
            Part::Checkins => UNRESOLVED.into(),
            _ => format!("{ON_OPEN_RECORD} AND {UNRESOLVED}"),
        };
        let is_shown = self.shown.condition(&format!("{table}.record"));
        (table, format!("{waits} AND {is_open} AND {is_shown}"), order)
    }

    fn page(&self) -> String {
        let (_, condition, order) = self.source();
        format!("{condition} ORDER BY {order} LIMIT {} OFFSET {}", self.limit, self.offset)
    }

    /// How many rows the part has, counting no further than one past these.
    pub(crate) fn count(&self, hub: &Hub) -> Result<i64> {
        let (table, condition, _) = self.source();
        let count =
            format!("SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {condition} LIMIT ?1)");
        Ok(hub.value(&count, [self.offset + self.limit + 1])?.unwrap_or(0))
    }

    pub(crate) fn units(&self, hub: &Hub) -> Result<Vec<Unit>> {
        hub.units_where(&self.page(), [])
    }

    pub(crate) fn holds(&self, hub: &Hub) -> Result<Vec<Hold>> {
        hub.holds_where(&self.page(), [])
    }

    pub(crate) fn proposals(&self, hub: &Hub) -> Result<Vec<Proposed>> {
        hub.proposals_where(&self.page(), [])
    }

    pub(crate) fn offers(&self, hub: &Hub) -> Result<Vec<Offered>> {
        hub.offered_where(&self.page(), [])
    }
}

impl Hub {
    /// Open records first, and among them those that changed last. Only those that are in `state`
    /// and whose title holds `text` are listed.
    pub(crate) fn matching_records(
        &self,
        shown: &Shown,
        (state, text): (Option<RecordState>, &str),
        limit: u32,
        offset: u32,
    ) -> Result<Vec<Record>> {
        let state = match state {
            None => "1",
            Some(RecordState::Open) => "NOT closed",
            Some(RecordState::Held) => "hash IN (SELECT record FROM hold)",
            Some(RecordState::Closed) => "closed",
        };
        let page = format!(
            "{} AND {state} AND (?3 = '' OR instr(lower(title), lower(?3)))
             ORDER BY closed, changed DESC LIMIT ?1 OFFSET ?2",
            shown.condition("record.hash")
        );
        self.records_where(&page, rusqlite::params![limit, offset, text])
    }

    /// The records that have a message of this kind.
    pub(crate) fn records_with(&self, shown: &Shown, kind: &str) -> Result<Vec<Record>> {
        let shown = shown.condition("record.hash");
        let with = format!("hash IN (SELECT record FROM entry WHERE kind = ?1) AND {shown}");
        self.records_where(&with, [kind])
    }

    /// The open records that have a unit, and an entry that came from a forge or tells of one.
    pub(crate) fn records_with_a_forge(&self) -> Result<Vec<Record>> {
        let with = "NOT closed AND hash IN (SELECT record FROM unit)
            AND hash IN (SELECT record FROM entry WHERE kind IN ('issue', 'upstream'))";
        self.records_where(with, [])
    }

    /// The units that changed last.
    pub fn newest_units(&self, shown: &Shown, limit: u32, offset: u32) -> Result<Vec<Unit>> {
        let shown = shown.condition("unit.record");
        let page = format!("{shown} ORDER BY changed DESC LIMIT ?1 OFFSET ?2");
        self.units_where(&page, [limit, offset])
    }

    /// The record and the login of each of the units that changed last.
    pub(crate) fn newest_unit_names(
        &self,
        shown: &Shown,
        limit: u32,
    ) -> Result<Vec<(String, String)>> {
        let shown = shown.condition("unit.record");
        self.unit_names_where(&format!("{shown} ORDER BY changed DESC LIMIT {limit}"), [])
    }

    /// The entries after `seq`, in the hub's order.
    pub(crate) fn entries_after(&self, shown: &Shown, seq: i64) -> Result<Vec<Entry>> {
        let shown = shown.condition("it.record");
        let new =
            format!("seq IN (SELECT seq FROM entry AS it WHERE seq > ?1 AND {shown}) ORDER BY seq");
        self.entries_where(&new, [seq])
    }
}
