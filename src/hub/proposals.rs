//! The proposals that the hub has.

use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::signal::{Proposal, Signal};
use rusqlite::Params;

use super::Hub;
use super::records::Record;
use crate::base::error::Result;

/// The condition on a proposal that it is a request about set-up.
const ABOUT_SET_UP: &str =
    "(SELECT message ->> 'set_up' FROM entry WHERE hash = proposal.entry) IS NOT NULL";

impl Hub {
    pub(super) fn proposals_where(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<Proposed>> {
        let sql = format!("SELECT entry, record, accepted FROM proposal WHERE {condition}");
        let rows: Vec<(String, String, _)> = self.rows(&sql, parameters, |row| row.try_into())?;
        let mut proposals = Vec::new();
        for (entry, record, accepted) in rows {
            let whole = self.text(&entry)?;
            let parts = Parts::of(&whole);
            if let Some(Message::Signal(Signal::Proposal(asks))) = parts.message() {
                let (record, text) = (self.record(&record)?, parts.text.into());
                proposals.push(Proposed { entry, record, text, asks, accepted });
            }
        }
        Ok(proposals)
    }

    /// The undecided proposals on a record, or those of one of its units.
    pub(crate) fn open_proposals_on(
        &self,
        record: &str,
        login: Option<&str>,
    ) -> Result<Vec<Proposed>> {
        let open = "record = ?1 AND coalesce(login = ?2, 1) AND accepted IS NULL ORDER BY rowid";
        self.proposals_where(open, (record, login))
    }

    /// The undecided proposals that are not about set-up, oldest first.
    pub(crate) fn open_proposals(&self) -> Result<Vec<Proposed>> {
        let open = format!("accepted IS NULL AND NOT {ABOUT_SET_UP} ORDER BY since, rowid");
        self.proposals_where(&open, [])
    }

    /// The requests about set-up that had this decision. With `None`, those that are undecided.
    pub(crate) fn set_up_requests(&self, accepted: Option<bool>) -> Result<Vec<Proposed>> {
        self.proposals_where(&format!("accepted IS ?1 AND {ABOUT_SET_UP}"), [accepted])
    }

    /// The branch that a unit proposes to advance, unless that was rejected, and whether it is accepted.
    pub(crate) fn proposed_branch(
        &self,
        record: &str,
        login: &str,
    ) -> Result<Option<(String, bool)>> {
        let proposed = "SELECT branch, accepted IS 1 FROM proposal
            WHERE record = ?1 AND login = ?2 AND branch IS NOT NULL AND accepted IS NOT 0";
        Ok(self.rows(proposed, [record, login], |row| row.try_into())?.pop())
    }

    pub(crate) fn proposals_made(&self, record: &str, login: &str) -> Result<u32> {
        let made =
            "SELECT count(*) FROM entry WHERE record = ?1 AND sender = ?2 AND +kind = 'proposal'";
        Ok(self.value(made, [record, login])?.unwrap_or(0))
    }

    pub(crate) fn decisions_since(&self, login: &str, time: i64) -> Result<i64> {
        let made =
            "SELECT count(*) FROM entry WHERE kind = 'decision' AND sender = ?1 AND received > ?2";
        Ok(self.value(made, (login, time))?.unwrap_or(0))
    }

    /// The proposal in the entry that `name` names, if it holds one.
    pub(crate) fn proposal(&self, name: &str) -> Result<Option<Proposed>> {
        let Ok(entry) = self.entry(name) else { return Ok(None) };
        Ok(self.proposals_where("entry = ?1", [entry.hash])?.pop())
    }
}

/// A proposal that the hub has.
pub(crate) struct Proposed {
    pub entry: String,
    pub record: Record,
    pub text: String,
    pub asks: Proposal,
    pub accepted: Option<bool>,
}
