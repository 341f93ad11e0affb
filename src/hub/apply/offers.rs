//! Keeps the fold of offers and proposals: loads what an entry can touch, and saves what changed.

use ocx2_protocol::VERDICT_TAG;
use ocx2_protocol::fold::Event;
use ocx2_protocol::offer::{Offered, Offers, ProposalState};
use ocx2_protocol::run::Run;
use ocx2_protocol::unit::CHECKINS;
use rusqlite::params;

use super::Applier;
use crate::base::error::Result;

impl Applier<'_> {
    /// Folds an entry that concerns `record` and may name a check-in.
    pub(crate) fn offers(&self, event: &Event, record: &str, checkin: Option<&str>) -> Result<()> {
        let proposals = "SELECT * FROM proposal WHERE record = ?1";
        let before = Offers {
            offers: self
                .hub
                .offered_where("record = ?1 OR checkin = ?2", params![record, checkin])?,
            proposals: self.hub.rows(proposals, [record], |row| {
                let (entry, record, login, branch, since, accepted) = row.try_into()?;
                Ok(ProposalState { entry, record, login, branch, since, accepted })
            })?,
        };
        let mut after = before.clone();
        after.hear(event, checkin.map_or(Ok(None), |it| self.hub.maker(it))?);
        for old in before.offers.iter().filter(|it| !after.offers.contains(it)) {
            if after.offers.iter().all(|it| (&it.checkin, it.since) != (&old.checkin, old.since)) {
                self.sql("DELETE FROM offer WHERE checkin = ?1", [&old.checkin])?;
            }
        }
        for new in after.offers.iter().filter(|it| !before.offers.contains(it)) {
            let Offered { checkin, record, login, since, approver, target, failure } = new;
            let open = !self.hub.is_closed(record)?;
            self.sql(
                "INSERT INTO offer VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
                 SET (record, login, open, approver, target, failure) = (?2, ?3, ?5, ?6, ?7, ?8)",
                params![checkin, record, login, since, open, approver, target, failure],
            )?;
        }
        for old in &before.proposals {
            if after.proposals.iter().all(|it| it.entry != old.entry) {
                self.sql("DELETE FROM proposal WHERE entry = ?1", [&old.entry])?;
            }
        }
        for new in after.proposals.iter().filter(|it| !before.proposals.contains(it)) {
            let ProposalState { entry, record, login, branch, since, accepted } = new;
            self.sql(
                "INSERT INTO proposal VALUES(?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT DO UPDATE SET accepted = ?6",
                params![entry, record, login, branch, since, accepted],
            )?;
        }
        Ok(())
    }

    /// Gives reviewers the check-ins of a reopened record, which they skipped while it was closed.
    pub(super) fn hand_back_unreviewed(&mut self, record: &str) -> Result<()> {
        let unreviewed = "SELECT topic.record, topic.login, checkin FROM offer, topic
            WHERE offer.record = ?1 AND topic = ?2 AND NOT EXISTS (SELECT 1 FROM mark
              WHERE checkin = offer.checkin AND name = ?3 AND sender = topic.login)
            ORDER BY since";
        let found: Vec<(String, String, String)> =
            self.hub.rows(unreviewed, [record, CHECKINS, VERDICT_TAG], |row| row.try_into())?;
        for (desk, login, checkin) in found {
            let unit = self.unit(&desk, &login)?;
            if unit.is_some_and(|unit| unit.run().is_some_and(|run| run.closing.verdict)) {
                let event = self.checkin_event(&checkin)?;
                self.tell_unit((desk, login), &event)?;
            }
        }
        Ok(())
    }

    /// A new reviewer or CI takes the waiting check-ins that lack its tag: those of its own record,
    /// if that has any, and otherwise all.
    pub(super) fn hand_over_unjudged(&mut self, record: &str, run: &Run) -> Result<()> {
        let verdict = run.closing.verdict.then_some(VERDICT_TAG);
        let Some(tag) = verdict.or(run.closing.tag.as_deref()) else { return Ok(()) };
        let unjudged = "SELECT checkin FROM offer
            WHERE open AND (offer.record = ?1 OR NOT EXISTS (SELECT 1 FROM offer WHERE record = ?1))
              AND NOT EXISTS (SELECT 1 FROM mark WHERE checkin = offer.checkin AND name = ?2)
            ORDER BY since";
        for hash in self.hub.rows(unjudged, [record, tag], |row| row.get::<_, String>(0))? {
            let event = self.checkin_event(&hash)?;
            self.tell_unit((record.into(), run.login.clone()), &event)?;
        }
        Ok(())
    }
}
