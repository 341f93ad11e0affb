//! What waits to be decided: check-ins that have not landed, and proposals.

use ocx2_protocol::fold::{Event, Rank};
use ocx2_protocol::signal::{Landing, LandingOutcome, Proposal};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{NODE_LOGIN, VERDICT_TAG};
use rusqlite::params;

use super::Applier;
use crate::base::error::Result;

impl Applier<'_> {
    /// A unit's newest check-in takes the place of its earlier ones.
    pub fn offer(&self, unit: &Unit, checkin: &str, since: i64) -> Result<()> {
        self.sql(
            "DELETE FROM offer WHERE record = ?1 AND login = ?2",
            [&unit.record, &unit.login],
        )?;
        self.open_offer(checkin, since)
    }

    fn open_offer(&self, checkin: &str, since: i64) -> Result<()> {
        let offer = "INSERT OR IGNORE INTO offer(checkin, record, login, since, open)
            SELECT checkin.hash, record, login, ?2, NOT closed
            FROM checkin JOIN record ON record.hash = record WHERE checkin.hash = ?1";
        self.sql(offer, params![checkin, since]).map(drop)
    }

    pub fn landing(&self, record: &str, event: &Event, landing: &Landing) -> Result<()> {
        let Landing { checkin, into, .. } = landing;
        match (landing.outcome, &landing.landed) {
            (LandingOutcome::Queued, _) if event.rank < Rank::Developer => {}
            (LandingOutcome::Queued, _) => {
                self.open_offer(checkin, event.received)?;
                let ask = "UPDATE offer SET (approver, target, failure) = (?2, ?3, NULL)
                    WHERE checkin = ?1";
                self.sql(ask, [checkin, &event.sender, into])?;
            }
            (LandingOutcome::Landed, Some(landed)) => {
                self.sql("DELETE FROM offer WHERE checkin = ?1", [checkin])?;
                let credit = "UPDATE checkin SET (record, login) = (SELECT record, login
                    FROM checkin WHERE hash = ?2) WHERE hash = ?1 AND sender = ?3";
                self.sql(credit, [landed, checkin, &event.sender])?;
                let settle = "UPDATE proposal SET accepted = (branch = ?2)
                    WHERE record = ?1 AND branch IS NOT NULL AND accepted IS NULL";
                self.sql(settle, [record, into])?;
            }
            // Its `old-tests` tag holds it back, and only until a person passes it.
            (LandingOutcome::Held, _) => {}
            _ => {
                let fail = "UPDATE offer SET failure = ?2 WHERE checkin = ?1";
                self.sql(fail, [checkin, &event.hash])?;
            }
        }
        Ok(())
    }

    pub fn proposal(&self, record: &str, event: &Event, proposal: &Proposal) -> Result<()> {
        if proposal.branch.is_some() {
            let supersede = "DELETE FROM proposal
                WHERE record = ?1 AND login = ?2 AND branch IS NOT NULL";
            self.sql(supersede, [record, &event.sender])?;
        }
        self.sql(
            "INSERT OR IGNORE INTO proposal VALUES(?1, ?2, ?3, ?4, ?5, NULL)",
            params![event.hash, record, event.sender, proposal.branch, event.received],
        )
        .map(drop)
    }

    /// The first decision stands, even once its sender has lost the rights for it. A person's yes
    /// to a branch also asks for the landing, for as long as they keep those rights.
    pub fn decision(&self, event: &Event, proposal: &str, accepted: bool) -> Result<()> {
        let decide = "UPDATE proposal SET accepted = ?2 WHERE entry = ?1 AND accepted IS NULL";
        let is_first = event.rank_at_receipt == Rank::Trusted
            && self.sql(decide, params![proposal, accepted])? > 0;
        if is_first && accepted && event.rank == Rank::Trusted && event.sender != NODE_LOGIN {
            let ask = "UPDATE offer SET (approver, target, failure) = (?2, branch, NULL)
                FROM proposal WHERE entry = ?1 AND branch IS NOT NULL
                  AND (offer.record, offer.login) = (proposal.record, proposal.login)";
            self.sql(ask, [proposal, &event.sender])?;
        }
        Ok(())
    }

    /// A new reviewer takes the check-ins that have no verdict yet: those of its own record, if
    /// that has any, and otherwise all.
    pub fn hand_over_unreviewed(&mut self, record: &str, login: &str) -> Result<()> {
        let unreviewed = "SELECT checkin FROM offer
            WHERE open AND (offer.record = ?1 OR NOT EXISTS (SELECT 1 FROM offer WHERE record = ?1))
              AND NOT EXISTS (SELECT 1 FROM mark WHERE checkin = offer.checkin AND name = ?2)
            ORDER BY since";
        for hash in
            self.hub.rows(unreviewed, [record, VERDICT_TAG], |row| row.get::<_, String>(0))?
        {
            let event = self.checkin_event(&hash)?;
            self.tell_unit((record.into(), login.into()), &event)?;
        }
        Ok(())
    }
}
