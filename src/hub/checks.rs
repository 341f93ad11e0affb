//! What the hub has on record about checks: earlier answers on a tree, and flaky ones.

use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::report::Check;
use ocx2_protocol::unit::{CHECKINS, Unit};
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use super::shown::Shown;
use crate::base::error::Result;
use crate::base::sql;

/// How many of the newest entries are searched for a tree, so that the cost does not grow.
const RECENT: u32 = 200;

/// A check that was both red and green on one tree.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FlakyCheck {
    pub at: i64,
    pub record: String,
    pub login: String,
    pub command: String,
    /// The end of the red run's output.
    pub output: String,
    /// The entry that says so.
    pub hash: String,
}

impl Hub {
    /// The green check of a landing on this very tree. Anyone who may check in can write such an
    /// entry, so only the node's own count, and those of logins that it works for.
    pub(crate) fn check_of_landing(&self, tree: &str, command: &str) -> Result<Option<Check>> {
        let landed = "SELECT message -> 'check' FROM
              (SELECT * FROM entry WHERE kind = 'landing' ORDER BY seq DESC LIMIT ?1)
            WHERE (rank = 'trusted' OR (sender = ?2 AND rank = 'developer'))
              AND message ->> 'outcome' = 'landed' AND message ->> '$.check.passed'
              AND message ->> '$.check.tree' = ?3 AND message ->> '$.check.command' = ?4 LIMIT 1";
        Ok(self.rows(landed, params![RECENT, NODE_LOGIN, tree, command], sql::json)?.pop())
    }

    /// The newest check that a unit reported on this very tree, under the run that it has now.
    pub(crate) fn own_check(
        &self,
        unit: &Unit,
        tree: &str,
        command: &str,
    ) -> Result<Option<Check>> {
        let reported = "SELECT message -> 'check' FROM
              (SELECT entry FROM turn WHERE record = ?2 AND login = ?3 ORDER BY seq DESC LIMIT ?1)
            JOIN entry ON hash = entry WHERE message ->> 'run' = ?4
              AND message ->> '$.check.tree' = ?5 AND message ->> '$.check.command' = ?6
            ORDER BY seq DESC LIMIT 1";
        let run = unit.governing().map(|(entry, _)| entry);
        let known = params![RECENT, unit.record, unit.login, run, tree, command];
        Ok(self.rows(reported, known, sql::json)?.pop())
    }

    /// How many checks were flaky in a period, and the newest of them.
    pub(crate) fn flaky_checks(
        &self,
        period: [i64; 2],
        shown: &Shown,
        limit: u32,
    ) -> Result<(i64, Vec<FlakyCheck>)> {
        let shown = shown.condition("entry.record");
        let flaky = format!(
            "FROM entry WHERE kind IN ('report', 'landing') AND received BETWEEN ?1 AND ?2
               AND is_insiders AND {shown}
               AND json_type(message, '$.check.flaky') = 'text'"
        );
        let newest = format!(
            "SELECT received, record, sender,
               coalesce(CAST(message ->> '$.check.command' AS TEXT), ''),
               message ->> '$.check.flaky', hash {flaky} ORDER BY seq DESC LIMIT {limit}"
        );
        let newest = self.rows(&newest, period, |row| {
            let (at, record, login, command, output, hash) = row.try_into()?;
            Ok(FlakyCheck { at, record, login, command, output, hash })
        })?;
        Ok((self.value(&format!("SELECT count(*) {flaky}"), period)?.unwrap_or(0), newest))
    }

    /// The CI units on open records that set this tag.
    pub(crate) fn units_that_tag(&self, tag: &str) -> Result<Vec<Unit>> {
        let mut units = self.followers(CHECKINS)?;
        units.retain(|unit| unit.run().is_some_and(|it| it.closing.tag.as_deref() == Some(tag)));
        Ok(units)
    }
}
