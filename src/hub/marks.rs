//! What the verdicts and CI tags on one check-in add up to, in the hub's order of receipt.

use ocx2_protocol::signal::OLD_TESTS_TAG;
use ocx2_protocol::{VERDICT_TAG, short};
use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use crate::base::error::{Error, Result};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ResultTag {
    /// The artifact that holds the tag.
    pub hash: String,
    /// `audited`, or a CI's tag.
    pub name: String,
    pub passed: bool,
    pub note: String,
    pub sender: String,
    #[serde(skip)]
    is_trusted: bool,
}

impl ResultTag {
    pub fn is_verdict(&self) -> bool {
        self.name == VERDICT_TAG
    }

    /// Unlike a CI's red, this one only asks for a person's pass, since a test may rightly change.
    pub fn is_old_tests(&self) -> bool {
        self.name == OLD_TESTS_TAG
    }

    /// A CI's newest word stands. A reviewer's stands until that reviewer gives another, or a
    /// login that the node works for overrules a `fail`.
    fn replaces(&self, earlier: &Self) -> bool {
        let overrules = self.is_trusted && self.passed && !earlier.passed;
        self.name == earlier.name
            && (!self.is_verdict() || self.sender == earlier.sender || overrules)
    }
}

impl Hub {
    /// The marks that stand on a check-in, oldest first.
    pub fn marks(&self, checkin: &str) -> Result<Vec<ResultTag>> {
        let all = "SELECT hash, name, passed, note, sender, rank = 'trusted'
            FROM mark WHERE checkin = ?1 ORDER BY seq";
        let mut standing: Vec<ResultTag> = Vec::new();
        for (hash, name, passed, note, sender, is_trusted) in
            self.rows(all, [checkin], |row| row.try_into())?
        {
            let mark = ResultTag { hash, name, passed, note, sender, is_trusted };
            standing.retain(|earlier| !mark.replaces(earlier));
            standing.push(mark);
        }
        Ok(standing)
    }

    /// Why each mark that does not count on a check-in does not.
    pub fn discounted(&self, checkin: &str) -> Result<Vec<String>> {
        self.rows("SELECT why FROM discounted WHERE checkin = ?1 LIMIT 5", [checkin], |row| {
            row.get(0)
        })
    }

    /// Whether a login delivered a check-in, or is named in it.
    pub fn is_author(&self, login: &str, checkin: &str) -> Result<bool> {
        let sender: Option<String> =
            self.value("SELECT sender FROM checkin WHERE hash = ?1", [checkin])?;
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
