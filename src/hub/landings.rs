//! Finds landings' entries in the index.

use ocx2_protocol::signal::Landing;

use super::Hub;
use crate::base::error::Result;

pub(crate) struct LandingEntry {
    pub record: String,
    /// When the hub received it, in Unix seconds by the hub's clock.
    pub received: i64,
    pub landing: Landing,
}

impl Hub {
    /// The landings that met a conflict after the time `since`, oldest first.
    pub(crate) fn conflicts_after(&self, since: i64) -> Result<Vec<LandingEntry>> {
        let recent = "kind = 'landing' AND message ->> 'outcome' = 'conflict' AND seq > coalesce(
            (SELECT seq FROM entry WHERE kind = 'landing' AND received <= ?1
                ORDER BY seq DESC LIMIT 1), 0)";
        self.landings_where(recent, [since])
    }

    /// Each attempt to land a record's check-in, oldest first.
    pub(crate) fn landings_of(&self, record: &str, checkin: &str) -> Result<Vec<LandingEntry>> {
        let own = "record = ?1 AND +kind = 'landing' AND message ->> 'checkin' = ?2";
        self.landings_where(own, [record, checkin])
    }

    fn landings_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<LandingEntry>> {
        let query = format!(
            "SELECT record, received, message FROM entry
             WHERE {condition} AND rank IN ('developer', 'trusted') ORDER BY seq"
        );
        let rows: Vec<(String, i64, String)> =
            self.rows(&query, parameters, |row| row.try_into())?;
        let entry = |(record, received, json): (String, i64, String)| {
            Some(LandingEntry { record, received, landing: serde_json::from_str(&json).ok()? })
        };
        Ok(rows.into_iter().filter_map(entry).collect())
    }
}
