//! What a record has landed, and what of that was taken out again.

use ocx2_protocol::signal::Landing;

use super::Hub;
use crate::base::error::Result;

impl Hub {
    /// Each attempt to land or to revert on a record, oldest first.
    pub(crate) fn landings_on(&self, record: &str) -> Result<Vec<Landing>> {
        // What has landed stays landed when its sender loses the right to check in.
        let own = "entry WHERE record = ?1 AND +kind = 'landing'
            AND rank IN ('retired', 'developer', 'trusted') ORDER BY seq";
        Ok(self.messages_in::<Landing>(own, [record])?.into_iter().map(|(_, it)| it).collect())
    }

    /// Whether the last change that a record made to a branch was a landing, and not a revert.
    pub(crate) fn has_landing_in_force(&self, record: &str) -> Result<bool> {
        let last = self.landings_on(record)?.into_iter().rfind(|it| it.landed.is_some());
        Ok(last.is_some_and(|it| it.reverts.is_none()))
    }

    /// The merge that an agent was asked to revert, if the record has neither landed anything nor
    /// been dropped with `close` since.
    pub(crate) fn revert_asked_for(&self, record: &str) -> Result<Option<String>> {
        let since_close = "entry WHERE record = ?1 AND +kind = 'landing'
            AND rank IN ('retired', 'developer', 'trusted')
            AND seq > (SELECT coalesce(max(seq), 0) FROM entry WHERE record = ?1
              AND +kind = 'close' AND rank IN ('retired', 'developer', 'trusted'))
            ORDER BY seq DESC";
        let newest_first = self.messages_in::<Landing>(since_close, [record])?.into_iter();
        let newest_first = newest_first.map(|(_, landing)| landing);
        Ok(newest_first.take_while(|it| it.landed.is_none()).find_map(|it| it.reverts))
    }
}
