//! The proposals that the hub has.

use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::signal::{Proposal, Signal};

use super::Hub;
use super::records::Record;
use crate::base::error::Result;

/// The condition on a proposal that it is a request about set-up.
pub const ABOUT_SET_UP: &str =
    "(SELECT message ->> 'set_up' FROM entry WHERE hash = proposal.entry) IS NOT NULL";

impl Hub {
    pub fn proposals_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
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

    /// The proposal in the entry that `name` names, if it holds one.
    pub fn proposal(&self, name: &str) -> Result<Option<Proposed>> {
        let Ok(entry) = self.entry(name) else { return Ok(None) };
        Ok(self.proposals_where("entry = ?1", [entry.hash])?.pop())
    }
}

/// A proposal that the hub has.
pub struct Proposed {
    pub entry: String,
    pub record: Record,
    pub text: String,
    pub asks: Proposal,
    pub accepted: Option<bool>,
}
