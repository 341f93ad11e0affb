//! Units, as the index keeps them.

use ocx2_protocol::report::Pause;
use ocx2_protocol::short;
use ocx2_protocol::unit::{CHECKINS, Unit};
use rusqlite::{Params, params};

use super::Hub;
use crate::base::error::{Error, Result};
use crate::base::sql;

/// A condition on the `unit` table.
pub(super) const ON_OPEN_RECORD: &str = "NOT (SELECT closed FROM record WHERE hash = unit.record)";

impl Hub {
    /// The units that a condition on the `unit` table picks.
    pub(super) fn units_where(&self, condition: &str, values: impl Params) -> Result<Vec<Unit>> {
        let query = format!("SELECT state FROM unit WHERE {condition}");
        self.rows(&query, values, sql::json)
    }

    pub fn unit(&self, record: &str, login: &str) -> Result<Option<Unit>> {
        Ok(self.units_where("record = ?1 AND login = ?2", [record, login])?.pop())
    }

    pub(crate) fn require_unit(&self, record: &str, login: &str) -> Result<Unit> {
        self.unit(record, login)?.ok_or_else(|| {
            let message = format!("`{login}` has no run on record {}", short(record));
            Error::bad_input(
                message,
                "`ocx2 units` lists the units; `ocx2 start RECORD LOGIN` makes one",
            )
        })
    }

    pub(crate) fn units_on(&self, record: &str) -> Result<Vec<Unit>> {
        self.units_where("record = ?1 ORDER BY login", [record])
    }

    pub(super) fn unit_names_where(
        &self,
        condition: &str,
        values: impl Params,
    ) -> Result<Vec<(String, String)>> {
        let query = format!("SELECT record, login FROM unit WHERE {condition}");
        self.rows(&query, values, |row| row.try_into())
    }

    /// The record and the login of each unit with inputs or a schedule, on records that are open,
    /// longest waiting first.
    pub(crate) fn waiting_unit_names(&self) -> Result<Vec<(String, String)>> {
        self.unit_names_where(&format!("waiting AND {ON_OPEN_RECORD} ORDER BY changed"), [])
    }

    pub(crate) fn unit_names_on(&self, record: &str) -> Result<Vec<(String, String)>> {
        self.unit_names_where("record = ?1", [record])
    }

    /// The units on open records, in the order of their last changes.
    pub(crate) fn open_units(&self) -> Result<Vec<Unit>> {
        self.units_where(&format!("{ON_OPEN_RECORD} ORDER BY changed"), [])
    }

    /// The units that have inputs and have never taken a turn, under logins outside this node's care.
    pub(crate) fn units_out_of_care(&self) -> Result<Vec<Unit>> {
        let unstarted =
            "waiting AND outcome IS NULL AND login NOT IN (SELECT value FROM json_each(?1))";
        self.units_where(unstarted, [serde_json::to_string(&self.logins_in_care())?])
    }

    /// The units on open records that are given `CHECKINS` or `ATTENTION`.
    pub(crate) fn followers(&self, topic: &str) -> Result<Vec<Unit>> {
        let follows = "(record, login) IN (SELECT record, login FROM topic WHERE topic = ?1)";
        let mut units = self.units_where(&format!("{follows} AND {ON_OPEN_RECORD}"), [topic])?;
        units.retain(|unit| !unit.terminated);
        Ok(units)
    }

    /// When a provider refused an account's key or sign-in, if its newest turn ended so.
    pub(crate) fn refused_at(&self, account: &str) -> Result<Option<i64>> {
        let newest = "account = ?1 AND outcome IS NOT NULL
            ORDER BY state ->> '$.last.received' DESC, changed DESC LIMIT 1";
        let unit = self.units_where(newest, [account])?.pop();
        let refused = unit.filter(|unit| unit.pause == Some(Pause::SignedOut));
        Ok(refused.and_then(|unit| unit.last).map(|last| last.received))
    }

    /// Each account that a unit has paused, with the end of its last pause.
    pub(crate) fn paused_accounts(&self) -> Result<Vec<(String, i64)>> {
        let paused = "SELECT account, max(paused_until) FROM unit
            WHERE paused_until IS NOT NULL AND account IS NOT NULL GROUP BY account";
        self.rows(paused, [], |row| row.try_into())
    }

    /// The reviewers and CIs that have yet to tag a check-in.
    pub(crate) fn judges_at_work(&self) -> Result<Vec<Unit>> {
        let mut judges = Vec::new();
        for unit in self.followers(CHECKINS)? {
            let sets_tags = unit.run().is_some_and(|it| it.closing.result_tag().is_some());
            if sets_tags && self.wait_reason(&unit)?.is_none_or(|reason| reason.until().is_some()) {
                judges.push(unit);
            }
        }
        Ok(judges)
    }

    /// The branch that a unit's work is on. In a pool each claim has its own, so that is the
    /// branch of the newest check-in that counts, if there is one.
    pub(crate) fn branch_of_unit(&self, unit: &Unit) -> Result<Option<String>> {
        match unit.run() {
            Some(run) if run.is_pooled() => {
                self.value("SELECT branch FROM checkin WHERE hash = ?1", [&unit.checkin])
            }
            run => Ok(run.and_then(|run| run.workspace.branch.clone())),
        }
    }

    pub(super) fn save_unit(&self, unit: &Unit, changed: i64) -> Result<()> {
        let run = unit.effective_run();
        let has_work = !unit.pending.is_empty() || unit.next_scheduled().is_some();
        self.index
            .prepare_cached(
                "REPLACE INTO unit VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            )?
            .execute(params![
                unit.record,
                unit.login,
                has_work && !unit.terminated,
                unit.needs_person() && !unit.terminated,
                unit.last.as_ref().map(|last| last.outcome.to_string()),
                run.as_ref().and_then(|run| run.closing.tag.as_ref()),
                run.as_ref().and_then(|run| run.process.account.as_ref()),
                unit.paused_until,
                unit.awaits_reply(),
                changed,
                serde_json::to_string(unit)?,
            ])?;
        Ok(())
    }
}
