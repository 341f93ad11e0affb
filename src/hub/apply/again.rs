//! Gives work to other units after one unit's report: a red that it disputes, and a base that it
//! found red.

use ocx2_protocol::VERDICT_TAG;
use ocx2_protocol::again::RERUNS_WHEN_DISPUTED;
use ocx2_protocol::report::Report;
use ocx2_protocol::unit::CHECKINS;
use rusqlite::params;

use super::{Applier, Key};
use crate::base::error::Result;

impl Applier<'_> {
    /// Acts on a report that counts, from the unit `key`.
    pub(super) fn try_again(&mut self, key: Key, report: &Report) -> Result<()> {
        for input in report.disputes() {
            self.run_ci_again(&key, input)?;
        }
        // The branch may have moved on while the turn was checking its old tip.
        let Some(red) = &report.red_base else { return Ok(()) };
        match self.hub.newest_on(&red.branch)? {
            Some((newest, ..)) if newest != red.checkin => self.give_checkin(key, &newest),
            _ => Ok(()),
        }
    }

    /// If `input` is a CI's red on the unit's waiting check-in, gives that CI the check-in again.
    fn run_ci_again(&mut self, (record, login): &Key, input: &str) -> Result<()> {
        let disputed = "SELECT topic.record, topic.login, offer.checkin FROM offer
            JOIN mark AS red ON red.checkin = offer.checkin
            JOIN topic ON topic = ?4 AND topic.login = red.sender
            WHERE offer.record = ?1 AND offer.login = ?2 AND red.hash = ?3 AND red.name <> ?5
              AND ?6 >= (SELECT count(*) FROM mark
                WHERE checkin = red.checkin AND name = red.name AND NOT passed)";
        let known = params![record, login, input, CHECKINS, VERDICT_TAG, RERUNS_WHEN_DISPUTED];
        let judges: Vec<(String, String, String)> =
            self.hub.rows(disputed, known, |row| row.try_into())?;
        for (record, login, checkin) in judges {
            self.give_checkin((record, login), &checkin)?;
        }
        Ok(())
    }
}
