//! Keeps the verdicts and CI tags that count, and why the others do not.

use ocx2_fossil::{Control, Tag};
use ocx2_protocol::fold::{Event, What};
use ocx2_protocol::result_tag::{ResultTag, Sender};
use ocx2_protocol::unit::Unit;
use rusqlite::params;

use super::{Applier, Key};
use crate::base::error::Result;

impl Applier<'_> {
    pub(crate) fn result_tag(&mut self, event: &Event, control: &Control, tag: &Tag) -> Result<()> {
        let Some(checkin) = &tag.target else { return Ok(()) };
        if ResultTag::is_withdrawal(event, tag) {
            let withdraw = "DELETE FROM mark WHERE checkin = ?1 AND name = ?2 AND sender = ?3";
            return self.sql(withdraw, [checkin, &tag.name, &event.sender]).map(drop);
        }
        let Some(result) = ResultTag::read(event, tag) else { return Ok(()) };
        if self.hub.checkin_sender(checkin)?.is_none() {
            return Ok(());
        }
        let ResultTag { hash, name, passed, note, sender, rank } = &result;
        let known = Sender {
            rank_now: self.ranks.now(sender),
            is_author: result.is_verdict() && self.hub.is_author(sender, checkin)?,
            runs_ci: self.closes_with(sender, name)?,
        };
        if let Some(why) = result.objection(event, control, tag, &known) {
            if result.is_asked_for() {
                self.sql(
                    "INSERT OR IGNORE INTO discounted VALUES(?1, ?2, ?3)",
                    [checkin, hash, &why],
                )?;
            }
            return Ok(());
        }
        self.sql(
            "INSERT INTO mark(hash, checkin, name, passed, note, sender, rank, received)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            params![hash, checkin, name, passed, note, sender, rank.name(), event.received],
        )?;
        if let Some(key) = self.hub.maker(checkin)?.filter(|_| result.is_told_to_maker()) {
            let what = What::ResultTag { checkin: checkin.clone(), passed: *passed };
            self.tell_unit(key, &Event { what, ..event.clone() })?;
        }
        Ok(())
    }

    /// Whether a login has a unit whose run closes with this tag.
    fn closes_with(&self, login: &str, tag: &str) -> Result<bool> {
        let has_tag = |unit: &Unit| {
            unit.effective_run().is_some_and(|run| run.closing.tag.as_deref() == Some(tag))
        };
        let saved = "SELECT record, login FROM unit WHERE tag = ?1 AND login = ?2";
        let saved: Vec<Key> = self.hub.rows(saved, [tag, login], |row| row.try_into())?;
        // A unit that this batch has touched is newer than its row.
        Ok(saved.iter().any(|key| !self.touched.contains_key(key))
            || self.touched.values().any(|(unit, _)| unit.login == login && has_tag(unit)))
    }
}
