//! What the index holds of check-ins: who made them, their verdicts and CI tags, and their offers.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::offer::Offered;
use ocx2_protocol::result_tag::ResultTag;
use ocx2_protocol::short;
use rusqlite::Params;

use super::Hub;
use crate::base::error::{Error, Result};

impl Hub {
    /// The verdicts and CI tags that stand on a check-in, oldest first.
    pub(crate) fn result_tags(&self, checkin: &str) -> Result<Vec<ResultTag>> {
        self.counted_result_tags(checkin).map(ResultTag::standing)
    }

    /// Every verdict and CI tag that counts on a check-in, even those that a later one has
    /// replaced.
    pub(crate) fn counted_result_tags(&self, checkin: &str) -> Result<Vec<ResultTag>> {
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
        values: impl Params,
    ) -> Result<Vec<Offered>> {
        let columns = "checkin, record, login, since, approver, target, failure";
        self.rows(&format!("SELECT {columns} FROM offer WHERE {condition}"), values, |row| {
            let (checkin, record, login, since, approver, target, failure) = row.try_into()?;
            Ok(Offered { checkin, record, login, since, approver, target, failure })
        })
    }

    pub(crate) fn offer(&self, checkin: &str) -> Result<Option<Offered>> {
        Ok(self.offered_where("checkin = ?1", [checkin])?.pop())
    }

    /// The open offers whose landing has not failed and that have enough passes to be worth a look,
    /// oldest first. Without `unasked`, only those that a person has asked to land.
    pub(crate) fn promising_offers(&self, unasked: bool, passes: u32) -> Result<Vec<Offered>> {
        let promising = "open AND (?1 OR approver IS NOT NULL) AND (failure IS NULL OR 'answered' =
                (SELECT outcome FROM unit WHERE (record, login) = (offer.record, offer.login)))
            AND ?2 <= (SELECT count(*) FROM mark WHERE checkin = offer.checkin AND passed) ORDER BY since";
        self.offered_where(promising, rusqlite::params![unasked, passes])
    }

    /// The hash, the sender and the time of receipt of the newest check-in on a branch.
    pub(crate) fn newest_on(&self, branch: &str) -> Result<Option<(String, String, i64)>> {
        let newest = "SELECT hash, sender, received FROM checkin WHERE branch = ?1 ORDER BY seq DESC LIMIT 1";
        Ok(self.rows(newest, [branch], |row| row.try_into())?.pop())
    }

    /// Whether a unit on this record made a branch's first check-in.
    pub(crate) fn has_begun(&self, record: &str, branch: &str) -> Result<bool> {
        let first = "SELECT record IS ?2 FROM checkin WHERE branch = ?1 ORDER BY seq LIMIT 1";
        Ok(self.value(first, [branch, record])?.unwrap_or(false))
    }

    /// The record of the unit that last committed to a branch.
    pub(crate) fn record_of_branch(&self, branch: &str) -> Result<Option<String>> {
        let owner =
            "SELECT record FROM checkin WHERE branch = ?1 AND record NOT NULL ORDER BY seq DESC";
        self.value(owner, [branch])
    }

    /// The branches, other than the main one, that a record's units have committed to.
    pub(crate) fn branches_of(&self, record: &str) -> Result<Vec<String>> {
        let branches = "SELECT DISTINCT branch FROM checkin WHERE record = ?1 AND branch != ?2";
        self.column(branches, [record, &self.repo.main_branch()?])
    }

    /// The login that delivered a check-in.
    pub(crate) fn checkin_sender(&self, checkin: &str) -> Result<Option<String>> {
        self.value("SELECT sender FROM checkin WHERE hash = ?1", [checkin])
    }

    /// For each verdict or CI tag on a check-in that does not count, the reason.
    pub(crate) fn discounted(&self, checkin: &str) -> Result<Vec<String>> {
        self.column("SELECT why FROM discounted WHERE checkin = ?1 LIMIT 5", [checkin])
    }

    /// Whether a login delivered a check-in, or is named in it.
    pub(crate) fn is_author(&self, login: &str, checkin: &str) -> Result<bool> {
        let sender = self.checkin_sender(checkin)?;
        Ok(sender.as_deref() == Some(login) || self.repo.checkin(checkin)?.user == login)
    }

    /// Fails for a check-in that a pool's node sent after its claim had lapsed.
    pub(crate) fn require_not_late(&self, checkin: &str) -> Result<()> {
        if !self.exists("SELECT 1 FROM late WHERE checkin = ?1", [checkin])? {
            return Ok(());
        }
        Err(Error::refused(
            format!("{} does not count: its node's claim had lapsed when it came", short(checkin)),
            "land the check-in that `ocx2 standing RECORD` names for that record",
        ))
    }

    /// The record and login of the unit that made a check-in, or whose work it landed.
    pub(crate) fn maker(&self, checkin: &str) -> Result<Option<(String, String)>> {
        let made = "SELECT record, login FROM checkin WHERE hash = ?1 AND record IS NOT NULL";
        Ok(self.rows(made, [checkin], |row| row.try_into())?.pop())
    }
}
