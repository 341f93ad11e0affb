//! Keeps the index's holds, which both messages and a ticket's fields put on and lift. It also
//! closes threads.

use ocx2_protocol::control::why_not_live;
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::message::Message;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::text::summary;
use rusqlite::params;

use super::Applier;
use crate::base::error::Result;

const LIFT: &str = "DELETE FROM hold WHERE record = ?1 AND is_hub = ?2";

impl Applier<'_> {
    /// Puts a hold on or lifts it, after a change of a ticket's status or resolution. A reason that
    /// a person gave stays. `set` is the resolution that this change sets, which takes the ticket
    /// out of the queue. A reopened ticket that still has its old resolution stays in the queue, so
    /// that whoever reopened it can see why no work starts.
    pub(super) fn hold_by_fields(
        &self,
        event: &Event,
        record: &str,
        set: Option<&str>,
    ) -> Result<()> {
        let resolves = set.map(|resolution| why_not_live("", resolution).is_some());
        let open = "SELECT status, resolution FROM record WHERE hash = ?1 AND NOT closed";
        let fields: Vec<(String, String)> = self.hub.rows(open, [record], |row| row.try_into())?;
        match fields.first().and_then(|(status, resolution)| why_not_live(status, resolution)) {
            None => self.sql(LIFT, params![record, false]),
            Some(why) => self.sql(
                "INSERT INTO hold VALUES(?1, 0, 1, ?2, ?3, ?4, 0, coalesce(?5, 0))
                 ON CONFLICT DO UPDATE SET login = iif(is_said, login, ?2),
                   reason = iif(is_said, reason, ?4), is_resolved = coalesce(?5, is_resolved)",
                params![record, event.sender, event.received, why, resolves],
            ),
        }
        .map(drop)
    }

    /// Like a ticket's fields, these messages need the right to check in only at receipt.
    pub(crate) fn control(
        &self,
        event: &Event,
        record: &str,
        message: Option<&Message>,
    ) -> Result<()> {
        let Some(Message::Signal(signal)) = message else { return Ok(()) };
        let set_thread = "UPDATE record SET closed = ?2, status = ?3 WHERE hash = ?1 AND is_thread";
        match signal {
            _ if event.rank_at_receipt < Rank::Developer => Ok(0),
            Signal::Hold { reason, hub, turns } if !self.hub.is_closed(record)? => self.sql(
                "REPLACE INTO hold VALUES(?1, ?2, ?3 OR NOT ?2, ?4, ?5, ?6, 1, 0)",
                params![record, hub, turns, event.sender, event.received, summary(reason)],
            ),
            Signal::Resume { hub } => self.sql(LIFT, params![record, hub]),
            Signal::Close { .. } => self.sql(set_thread, params![record, true, "Closed"]),
            Signal::Reopen { .. } => self.sql(set_thread, params![record, false, ""]),
            _ => Ok(0),
        }
        .map(drop)
    }

    /// Closing a record withdraws its offers and lifts its holds. Reopening it revives its units.
    pub(super) fn follow_closing(
        &mut self,
        event: &Event,
        record: &str,
        is_closed: bool,
    ) -> Result<()> {
        self.sql("UPDATE offer SET open = ?2 WHERE record = ?1", params![record, !is_closed])?;
        if is_closed {
            return self.sql("DELETE FROM hold WHERE record = ?1", [record]).map(drop);
        }
        self.hand_back_unreviewed(record)?;
        let what = What::Reopened { record: record.into() };
        self.tell(record, &Event { what, ..event.clone() }).map(drop)
    }
}
