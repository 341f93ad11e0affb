//! Which verdicts and CI tags count.

use ocx2_fossil::{Control, Tag, TagKind};
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::signal::{CI_TAG, CUT_OFF, OLD_TESTS_TAG};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{VERDICT_TAG, short};
use rusqlite::params;

use super::{Applier, Key};
use crate::base::error::Result;

/// How far a sender's clock may run ahead of the hub's.
const SKEW_SECONDS: i64 = 600;

impl Applier<'_> {
    pub fn mark(&mut self, event: &Event, control: &Control, tag: &Tag) -> Result<()> {
        let Some(checkin) = &tag.target else { return Ok(()) };
        if tag.kind == TagKind::Cancel && event.rank >= Rank::Developer {
            let withdraw = "DELETE FROM mark WHERE checkin = ?1 AND name = ?2 AND sender = ?3";
            return self.sql(withdraw, [checkin, &tag.name, &event.sender]).map(drop);
        }
        let value = tag.value.as_deref().unwrap_or_default();
        let (word, note) = value.split_once(':').unwrap_or((value, ""));
        let word = word.trim().to_lowercase();
        let (passed, note) = match (tag.name == VERDICT_TAG, &*word) {
            (true, "pass") | (false, "green") => (true, note),
            (true, "fail") | (false, "red") => (false, note),
            (false, CUT_OFF) => (false, CUT_OFF),
            _ => return Ok(()),
        };
        let made = "SELECT record, login FROM checkin WHERE hash = ?1";
        let made: Vec<(Option<String>, Option<String>)> =
            self.hub.rows(made, [checkin], |row| row.try_into())?;
        let Some((record, login)) = made.into_iter().next() else { return Ok(()) };
        if let Some(why) = self.objection(event, control, tag, checkin, passed)? {
            if [VERDICT_TAG, CI_TAG].contains(&&*tag.name) {
                let why = format!("the `{word}` in {} {why}", short(&event.hash));
                let discount = "INSERT OR IGNORE INTO discounted VALUES(?1, ?2, ?3)";
                self.sql(discount, [checkin, &event.hash, &why])?;
            }
            return Ok(());
        }
        let Event { hash, sender, rank, received, .. } = event;
        self.sql(
            "INSERT INTO mark(hash, checkin, name, passed, note, sender, rank, received)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            params![hash, checkin, tag.name, passed, note.trim(), sender, rank.name(), received],
        )?;
        // Only a person can say whether a test was meant to change, so its agent is not told.
        if tag.name == OLD_TESTS_TAG {
            return Ok(());
        }
        // A `fail` outlives its sender's rights, but it then starts no turn.
        if let Some(key) = record.zip(login).filter(|_| *rank >= Rank::Developer) {
            let what = What::Mark { checkin: checkin.clone(), passed };
            self.tell_unit(key, &Event { what, ..event.clone() })?;
        }
        Ok(())
    }

    /// Why a mark does not count, if it does not.
    fn objection(
        &self,
        event: &Event,
        control: &Control,
        tag: &Tag,
        checkin: &str,
        passed: bool,
    ) -> Result<Option<String>> {
        let (sender, is_verdict) = (&event.sender, tag.name == VERDICT_TAG);
        let rank = if passed { event.rank } else { event.rank_at_receipt };
        Ok(Some(match rank {
            Rank::Forged => format!("names `{}`, but the hub got it from `{sender}`", control.user),
            _ if rank < Rank::Developer && self.ranks.now(sender) >= Rank::Developer => {
                format!("came before `{sender}` had the right to check in")
            }
            _ if rank < Rank::Developer => format!("is from `{sender}`, who may not check in"),
            _ if tag.kind != TagKind::Add => "is a propagating tag, not one check-in's".into(),
            _ if passed && control.date.as_second() > event.received + SKEW_SECONDS => {
                "is dated in the future".into()
            }
            _ if is_verdict && self.hub.is_author(sender, checkin)? => {
                format!("is from the author, `{sender}`")
            }
            // Whoever lands sets this tag. A false green gains nothing, as landing runs them anew.
            _ if tag.name == OLD_TESTS_TAG => return Ok(None),
            _ if !is_verdict && !self.closes_with(sender, &tag.name)? => {
                format!("is from `{sender}`, which runs no CI")
            }
            _ => return Ok(None),
        }))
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
