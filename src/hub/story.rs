//! What became of a record's work outside the record: the verdicts and CI results on its check-ins,
//! and what a notifier has yet to hear of.

use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::unit::ATTENTION;

use super::Hub;
use super::shown::AWAITS_REPLY;
use super::units::ON_OPEN_RECORD;
use crate::base::error::Result;

/// A verdict or a CI tag that counts.
pub(crate) struct Judgement {
    pub hash: String,
    pub checkin: String,
    /// The tag's name.
    pub name: String,
    pub passed: bool,
    pub note: String,
    pub sender: String,
    pub received: i64,
}

impl Hub {
    /// The results on a record's check-ins that no entry of the record reports, oldest first.
    pub(crate) fn untold_judgements(&self, record: &str) -> Result<Vec<Judgement>> {
        let untold = "SELECT hash, checkin, name, passed, note, sender, received FROM mark
            WHERE checkin IN (SELECT checkin FROM turn WHERE record = ?1)
              AND NOT EXISTS (SELECT 1 FROM entry WHERE record = ?1 AND +kind = 'verdict'
                AND entry.sender = mark.sender AND message ->> 'tag' = mark.hash)
            ORDER BY seq";
        self.rows(untold, [record], |row| {
            let (hash, checkin, name, passed, note, sender, received) = row.try_into()?;
            Ok(Judgement { hash, checkin, name, passed, note, sender, received })
        })
    }

    /// The record, the login and the hash of each offered check-in and each entry that waits for a
    /// reply, if no `waits` message names it. A hub without a notifier has none.
    pub(crate) fn unannounced(&self) -> Result<Vec<(String, String, String)>> {
        if self.followers(ATTENTION)?.is_empty() {
            return Ok(Vec::new());
        }
        let unannounced = format!(
            "SELECT record, login, about FROM (
               SELECT record, login, checkin AS about FROM offer WHERE open
               UNION ALL SELECT record, login, awaits_reply FROM unit
                 WHERE {AWAITS_REPLY} AND {ON_OPEN_RECORD}) AS it
             WHERE NOT EXISTS (SELECT 1 FROM entry WHERE entry.record = it.record
               AND +kind = 'waits' AND sender = ?1 AND message ->> 'about' = it.about)"
        );
        self.rows(&unannounced, [NODE_LOGIN], |row| row.try_into())
    }
}
