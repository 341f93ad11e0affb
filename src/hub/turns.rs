//! The queries of turns and their reports.

use ocx2_protocol::report::Report;
use ocx2_protocol::unit::Unit;
use rusqlite::params;

use super::Hub;
use super::records::Entry;
use crate::base::error::Result;

impl Hub {
    /// Whether an entry is a report that counts.
    pub(crate) fn is_turn(&self, entry: &Entry) -> Result<bool> {
        let turn = "SELECT 1 FROM turn WHERE record = ?1 AND entry = ?2";
        self.exists(turn, [&entry.record, &entry.hash])
    }

    /// Whether a report came after its claim had lapsed.
    pub(crate) fn is_late(&self, entry: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM late WHERE entry = ?1", [entry])
    }

    /// Whether a later report on an entry's record names it as an input.
    pub(crate) fn is_answered(&self, entry: &Entry) -> Result<bool> {
        let answered = "SELECT 1 FROM entry WHERE record = ?1 AND seq > ?2 AND kind = 'report'
            AND rank IN ('developer', 'trusted') AND instr(message -> '$.answers', ?3) LIMIT 1";
        self.exists(answered, params![entry.record, entry.seq, entry.hash])
    }

    /// A record's reports that count, newest first.
    pub(crate) fn newest_turns(&self, record: &str, limit: u32) -> Result<Vec<(Entry, Report)>> {
        let newest =
            "(SELECT entry AS report FROM turn WHERE record = ?1 ORDER BY seq DESC LIMIT ?2)
            JOIN entry ON hash = report ORDER BY seq DESC";
        self.messages_in(newest, params![record, limit])
    }

    /// The text and the report of the turn that made a check-in.
    pub(crate) fn report_of(
        &self,
        record: &str,
        checkin: &str,
    ) -> Result<Option<(String, Report)>> {
        let made = "SELECT entry FROM turn WHERE record = ?1 AND checkin = ?2 ORDER BY seq LIMIT 1";
        self.value::<String>(made, [record, checkin])?.map(|entry| self.report(&entry)).transpose()
    }

    /// The entry of the newest report on a record, or of one login's. A person's own command
    /// answers no input, so it is passed over.
    pub(crate) fn newest_answer(
        &self,
        record: &str,
        login: Option<&str>,
    ) -> Result<Option<String>> {
        let newest = "SELECT hash FROM turn JOIN entry ON hash = turn.entry
            WHERE turn.record = ?1 AND coalesce(?2 = login, 1) AND message ->> 'command' IS NULL
            ORDER BY turn.seq DESC LIMIT 1";
        self.value(newest, params![record, login])
    }

    /// The entries of a unit's reports under one runner, newest first.
    pub(crate) fn turns_under(
        &self,
        unit: &Unit,
        runner: Option<&str>,
        limit: u32,
    ) -> Result<Vec<String>> {
        let earlier = "SELECT entry FROM turn WHERE record = ?1 AND login = ?2 AND runner IS ?3
            ORDER BY seq DESC LIMIT ?4";
        self.column(earlier, params![unit.record, unit.login, runner, limit])
    }

    /// The check-in on which a unit's tree stood, by the last report that tells of it.
    pub(crate) fn reported_base(&self, unit: &Unit) -> Result<Option<String>> {
        let newest = "SELECT coalesce(message ->> 'checkin', message ->> 'base')
            FROM turn JOIN entry ON hash = turn.entry
            WHERE turn.record = ?1 AND login = ?2 AND message ->> 'base' IS NOT NULL
            ORDER BY turn.seq DESC LIMIT 1";
        self.value(newest, [&unit.record, &unit.login])
    }

    /// The end of the output of a login's last check of a check-in.
    pub fn check_output(&self, login: &str, checkin: &str) -> Result<Option<String>> {
        let output = "SELECT message ->> '$.check.tail' FROM entry WHERE kind = 'report'
            AND sender = ?1 AND message ->> '$.base' = ?2 ORDER BY seq DESC LIMIT 1";
        self.value(output, [login, checkin])
    }

    /// Whether each of a runner's newest turns passed, oldest first. A commit passes unless the last
    /// word of a reviewer or of CI on it is a fail. A turn that only answered, was paused, cut off
    /// or refused, or ran a person's own command, says nothing of its runner.
    pub(crate) fn runner_results(&self, template: &str, runner: &str) -> Result<Vec<bool>> {
        let newest = "SELECT outcome = 'committed' AND NOT EXISTS (
              SELECT 1 FROM mark WHERE checkin = turn.checkin AND NOT passed AND seq = (
                SELECT max(seq) FROM mark AS same
                WHERE (same.checkin, same.name, same.sender) = (mark.checkin, mark.name, mark.sender)))
            FROM turn WHERE template = ?1 AND runner = ?2
              AND outcome IN ('committed', 'check-failed', 'failed', 'over-limit')
              AND (SELECT message ->> 'command' FROM entry WHERE hash = turn.entry) IS NULL
            ORDER BY seq DESC LIMIT 200";
        Ok(self.column::<bool>(newest, [template, runner])?.into_iter().rev().collect())
    }
}
