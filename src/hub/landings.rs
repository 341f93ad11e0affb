//! What a record has landed, what it failed to land, and what was taken out again.

use ocx2_protocol::signal::{Landing, LandingOutcome};
use rusqlite::Params;

use super::Hub;
use super::records::Entry;
use crate::base::error::Result;

/// A condition on the `entry` table. What has landed stays landed when its sender loses the right
/// to check in.
const ON_RECORD: &str = "record = ?1 AND +kind = 'landing' AND is_insiders";

pub(crate) struct LandingEntry {
    pub hash: String,
    pub record: String,
    /// When the hub received it, in Unix seconds by the hub's clock.
    pub received: i64,
    pub landing: Landing,
}

impl Hub {
    /// The landings that a condition picks, oldest first.
    fn landings_where(&self, condition: &str, values: impl Params) -> Result<Vec<LandingEntry>> {
        let found = self.messages_in(&format!("entry WHERE {condition} ORDER BY seq"), values)?;
        let entry = |(Entry { hash, record, received, .. }, landing)| LandingEntry {
            hash,
            record,
            received,
            landing,
        };
        Ok(found.into_iter().map(entry).collect())
    }

    /// The landings that met a conflict after the time `since`.
    pub(crate) fn conflicts_after(&self, since: i64) -> Result<Vec<LandingEntry>> {
        let recent = "kind = 'landing' AND rank IN ('developer', 'trusted')
            AND message ->> 'outcome' = 'conflict' AND seq > coalesce((SELECT seq FROM entry
              WHERE kind = 'landing' AND received <= ?1 ORDER BY seq DESC LIMIT 1), 0)";
        self.landings_where(recent, [since])
    }

    /// Each attempt to land a record's check-in.
    pub(crate) fn landings_of(&self, record: &str, checkin: &str) -> Result<Vec<LandingEntry>> {
        let own = format!("{ON_RECORD} AND rank <> 'retired' AND message ->> 'checkin' = ?2");
        self.landings_where(&own, [record, checkin])
    }

    /// Each attempt to land or to revert on a record.
    pub(crate) fn landings_on(&self, record: &str) -> Result<Vec<Landing>> {
        Ok(self.landings_where(ON_RECORD, [record])?.into_iter().map(|it| it.landing).collect())
    }

    /// The newest entry that says that a record's work has landed.
    pub(crate) fn last_landed(&self, record: &str) -> Result<Option<String>> {
        let mut all = self.landings_where(ON_RECORD, [record])?.into_iter();
        Ok(all.rfind(|it| it.landing.outcome == LandingOutcome::Landed).map(|it| it.hash))
    }

    /// Whether the last change that a record made to a branch was a landing, and not a revert.
    pub(crate) fn has_landing_in_force(&self, record: &str) -> Result<bool> {
        let last = self.landings_on(record)?.into_iter().rfind(|it| it.landed.is_some());
        Ok(last.is_some_and(|it| it.reverts.is_none()))
    }

    /// The merge that an agent was asked to revert, if the record has neither landed anything nor
    /// been dropped with `close` since.
    pub(crate) fn revert_asked_for(&self, record: &str) -> Result<Option<String>> {
        let since_close = format!(
            "{ON_RECORD} AND seq > (SELECT coalesce(max(seq), 0) FROM entry
               WHERE record = ?1 AND +kind = 'close' AND is_insiders)"
        );
        let newest_first = self.landings_where(&since_close, [record])?.into_iter().rev();
        let unlanded = newest_first.map(|it| it.landing).take_while(|it| it.landed.is_none());
        Ok(unlanded.filter_map(|it| it.reverts).next())
    }
}
