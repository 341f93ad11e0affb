//! What the index holds of check-ins: who made them, their verdicts and CI tags, and their offers.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::offer::Offered;
use ocx2_protocol::result_tag::ResultTag;
use ocx2_protocol::short;

use super::Hub;
use crate::base::error::{Error, Result};

impl Hub {
    /// The marks that stand on a check-in, oldest first.
    pub fn marks(&self, checkin: &str) -> Result<Vec<ResultTag>> {
        self.counted_marks(checkin).map(ResultTag::standing)
    }

    /// Every mark that counts on a check-in, with those that a later one has replaced.
    pub fn counted_marks(&self, checkin: &str) -> Result<Vec<ResultTag>> {
        let all = "SELECT hash, name, passed, note, sender, rank FROM mark WHERE checkin = ?1 ORDER BY seq";
        self.rows(all, [checkin], |row| {
            let (hash, name, passed, note, sender, rank): (_, _, _, _, _, String) =
                row.try_into()?;
            Ok(ResultTag { hash, name, passed, note, sender, rank: Rank::named(&rank) })
        })
    }

    pub(super) fn offered_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Offered>> {
        let columns = "checkin, record, login, since, approver, target, failure";
        self.rows(&format!("SELECT {columns} FROM offer WHERE {condition}"), parameters, |row| {
            let (checkin, record, login, since, approver, target, failure) = row.try_into()?;
            Ok(Offered { checkin, record, login, since, approver, target, failure })
        })
    }

    /// The login that delivered a check-in.
    pub fn checkin_sender(&self, checkin: &str) -> Result<Option<String>> {
        self.value("SELECT sender FROM checkin WHERE hash = ?1", [checkin])
    }

    /// Why each mark that does not count on a check-in does not.
    pub fn discounted(&self, checkin: &str) -> Result<Vec<String>> {
        self.rows("SELECT why FROM discounted WHERE checkin = ?1 LIMIT 5", [checkin], |row| {
            row.get(0)
        })
    }

    /// Whether a login delivered a check-in, or is named in it.
    pub fn is_author(&self, login: &str, checkin: &str) -> Result<bool> {
        let sender = self.checkin_sender(checkin)?;
        Ok(sender.as_deref() == Some(login) || self.repo.checkin(checkin)?.user == login)
    }

    /// Fails for a check-in that a pool's node sent after its claim had lapsed.
    pub fn require_not_late(&self, checkin: &str) -> Result<()> {
        if self.value::<bool>("SELECT 1 FROM late WHERE checkin = ?1", [checkin])?.is_none() {
            return Ok(());
        }
        Err(Error::refused(
            format!("{} does not count: its node's claim had lapsed when it came", short(checkin)),
            "land the check-in that `ocx2 standing` names for that record",
        ))
    }

    /// The record and login of the unit that made a check-in, or whose work it landed.
    pub fn maker(&self, checkin: &str) -> Result<Option<(String, String)>> {
        let made = "SELECT record, login FROM checkin WHERE hash = ?1 AND record IS NOT NULL";
        Ok(self.rows(made, [checkin], |row| row.try_into())?.pop())
    }
}
