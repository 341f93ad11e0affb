//! Keeps the fold of offers and proposals: loads what an entry can touch, and saves what changed.

use ocx2_protocol::fold::Event;
use ocx2_protocol::offer::{Delivered, Offered, Offers, ProposalState, Waiting, for_new_judge};
use ocx2_protocol::run::Run;
use ocx2_protocol::unit::CHECKINS;
use rusqlite::{Params, params};

use super::Applier;
use crate::base::error::Result;

impl Applier<'_> {
    /// Folds an entry that concerns `record`. It may name an offered check-in, and its merge.
    pub(super) fn offers(
        &self,
        event: &Event,
        record: &str,
        [checkin, merge]: [Option<&String>; 2],
    ) -> Result<()> {
        let checkins = "SELECT hash, sender, record, login FROM checkin WHERE hash IN (?1, ?2)";
        let proposals = "SELECT * FROM proposal WHERE record = ?1";
        let before = Offers {
            checkins: self.hub.rows(checkins, [checkin, merge], |row| {
                let (hash, sender, record, login) = row.try_into()?;
                Ok(Delivered { hash, sender, maker: Option::zip(record, login) })
            })?,
            offers: self.hub.offered_where("record = ?1 OR checkin = ?2", (record, checkin))?,
            proposals: self.hub.rows(proposals, [record], |row| {
                let (entry, record, login, branch, since, accepted) = row.try_into()?;
                Ok(ProposalState { entry, record, login, branch, since, accepted })
            })?,
        };
        let mut after = before.clone();
        after.hear(event);
        for new in after.checkins.iter().filter(|it| !before.checkins.contains(it)) {
            let (record, login) = new.maker.clone().unzip();
            let credit = "UPDATE checkin SET record = ?2, login = ?3 WHERE hash = ?1";
            self.sql(credit, (&new.hash, record, login))?;
        }
        for old in &before.offers {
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
        for waiting in self.waiting("record = ?1", [record])? {
            for key in self.listeners(CHECKINS)? {
                if self.unit(&key.0, &key.1)?.is_some_and(|it| waiting.awaits_verdict_of(&it)) {
                    self.give_checkin(key, &waiting.offer.checkin)?;
                }
            }
        }
        Ok(())
    }

    /// Gives a new reviewer or CI the check-ins that were offered before its run.
    pub(super) fn hand_over_unjudged(&mut self, record: &str, run: &Run) -> Result<()> {
        let Some(tag) = run.closing.result_tag() else { return Ok(()) };
        let mut waiting = self.waiting("record = ?1", [record])?;
        // Other records' offers may be many, so they are loaded only if they can be taken.
        if waiting.is_empty() {
            waiting = self.waiting("open", [])?;
        }
        for Waiting { offer, .. } in for_new_judge(record, tag, waiting) {
            self.give_checkin((record.into(), run.login.clone()), &offer.checkin)?;
        }
        Ok(())
    }

    fn waiting(&self, condition: &str, parameters: impl Params) -> Result<Vec<Waiting>> {
        let offers =
            self.hub.offered_where(&format!("{condition} ORDER BY since, rowid"), parameters)?;
        let with_tags = |offer: Offered| {
            let tags = self.hub.counted_result_tags(&offer.checkin)?;
            Ok(Waiting { is_open: !self.hub.is_closed(&offer.record)?, offer, tags })
        };
        offers.into_iter().map(with_tags).collect()
    }
}
