//! Check-ins, and the branch that each is on by what the hub has received so far. Fossil's own
//! tables know only today's branch, which would make the fold depend on when it is made.

use ocx2_fossil::{Tag, TagKind};
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::report::Report;
use ocx2_protocol::unit::CHECKINS;
use rusqlite::params;

use super::{Applier, Key};
use crate::base::error::Result;

const BRANCH_TAG: &str = "branch";

impl Applier<'_> {
    pub(crate) fn checkin(&mut self, event: Event) -> Result<()> {
        let (parent, named) = self.hub.repo.parent_and_own_branch(&event.hash)?;
        let inherited = "SELECT branch FROM checkin WHERE hash = ?1";
        let branch = named.clone().or(self.hub.value(inherited, [&parent])?).unwrap_or_default();
        let Event { hash, sender, rank, received, .. } = &event;
        self.sql(
            "INSERT OR IGNORE INTO checkin(hash, sender, rank, branch, received, follows)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6)",
            params![
                hash,
                sender,
                rank.name(),
                branch,
                received,
                parent.filter(|_| named.is_none())
            ],
        )?;
        // Check-ins that came before their parent learn their branch only now.
        let early = self.spread_branch(hash, &branch)?;
        self.tell(CHECKINS, &Event { what: What::Checkin { branch }, ..event })?;
        for hash in early {
            self.tell(CHECKINS, &self.checkin_event(&hash)?)?;
        }
        Ok(())
    }

    /// Tells one unit of a check-in that arrived earlier.
    pub(super) fn give_checkin(&mut self, key: Key, hash: &str) -> Result<()> {
        self.tell_unit(key, &self.checkin_event(hash)?)
    }

    /// The arrival of a check-in that has been folded, with its present branch.
    fn checkin_event(&self, hash: &str) -> Result<Event> {
        let folded = "SELECT sender, rank, branch, received FROM checkin WHERE hash = ?1";
        let mut events = self.hub.rows(folded, [hash], |row| {
            let (sender, rank, branch, received): (_, String, _, _) = row.try_into()?;
            let (hash, rank, what) = (hash.into(), Rank::named(&rank), What::Checkin { branch });
            Ok(Event { hash, sender, rank, rank_at_receipt: rank, received, what })
        })?;
        Ok(events.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    /// Follows `fossil amend --branch`. It starts no work, and takes back none that is pending.
    pub(super) fn move_to_branch(&self, event: &Event, tag: &Tag) -> Result<()> {
        let moves = tag.name == BRANCH_TAG && tag.kind == TagKind::Propagate;
        let moved = tag.target.as_ref().zip(tag.value.as_ref());
        let Some((checkin, branch)) = moved.filter(|_| moves) else { return Ok(()) };
        let name = "UPDATE checkin SET branch = ?2, follows = NULL WHERE hash = ?1";
        if event.rank_at_receipt >= Rank::Retired && self.sql(name, [checkin, branch])? > 0 {
            self.spread_branch(checkin, branch)?;
        }
        Ok(())
    }

    /// Gives a check-in's branch to the descendants that inherit it, and lists those that it moved.
    fn spread_branch(&self, checkin: &str, branch: &str) -> Result<Vec<String>> {
        let children = "SELECT hash FROM checkin WHERE follows = ?1 AND branch <> ?2 ORDER BY seq";
        let (mut moved, mut parents) = (Vec::new(), vec![checkin.to_owned()]);
        while let Some(parent) = parents.pop() {
            for child in self.hub.column::<String>(children, [&parent, branch])? {
                self.sql("UPDATE checkin SET branch = ?2 WHERE hash = ?1", [&child, branch])?;
                parents.push(child.clone());
                moved.push(child);
            }
        }
        Ok(moved)
    }

    /// Notes a pool's report that came after its claim had lapsed, and says whether this is one.
    pub(super) fn note_if_late(
        &self,
        record: &str,
        event: &Event,
        report: &Report,
    ) -> Result<bool> {
        if report.claim.is_none() || event.rank == Rank::Forged {
            return Ok(false);
        }
        let unit = self.unit(record, &event.sender)?;
        if !unit.is_some_and(|unit| unit.is_late(report, event.received)) {
            return Ok(false);
        }
        let note = "INSERT OR IGNORE INTO late VALUES(?1,
            (SELECT hash FROM checkin WHERE hash = ?2 AND sender = ?3 AND record IS NULL))";
        self.sql(note, params![event.hash, report.checkin, event.sender]).map(|_| true)
    }
}
