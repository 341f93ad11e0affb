//! A turn that outlives its claim. Another node has the work by then, so this turn must leave
//! nothing that could land, and its record must say so.

use ocx2_fossil::{Tag, TagKind};
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::run::Names;
use ocx2_protocol::short;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Unit;

use crate::base::error::Result;
use crate::hub::push::Push;
use crate::turn::gate::{DraftReport, Gate};

impl Gate<'_> {
    /// If the turn's claim has lapsed, drops its check-in and tags from the draft and says why.
    pub(crate) fn disown_if_late(&self, unit: &Unit, draft: &mut DraftReport) -> Result<()> {
        let Some(claim) = unit.claim.as_ref().filter(|_| draft.report.command.is_none()) else {
            return Ok(());
        };
        draft.report.claim.get_or_insert_with(|| claim.hash.clone());
        // With the hub out of reach, the turn is judged by the last renewal that is known.
        if let Err(error) = self.hub.refresh() {
            tracing::warn!("{}", error.explained());
        }
        if self.hub.require_unit(&unit.record, &unit.login)?.is_late(&draft.report, self.hub.now())
        {
            draft.push = Push::from(self.login);
            (draft.report.checkin, draft.report.branch) = (None, None);
            draft.notes.clear();
            let said = "This turn does not count, because its claim lapsed. Nothing was committed.";
            draft.end(Outcome::Interrupted, said);
        }
        Ok(())
    }

    /// Withdraws a report whose claim lapsed while it was on its way, and says whether it did. The
    /// turn's changes are then still the tree's own.
    pub(crate) fn withdraw_if_late(&self, entry: &str, report: &Report) -> Result<bool> {
        if !self.hub.is_late(entry)? {
            return Ok(false);
        }

        if report.outcome == Outcome::Interrupted
            || self.hub.has_message(&report.record, "note", "x-withdraws", entry)?
        {
            return Ok(true);
        }
        let mut push = Push::from(self.login);
        let mut text = format!(
            "Entry {} does not count, because its claim had lapsed when the hub received it.",
            short(entry)
        );
        if let Some((checkin, branch)) = report.checkin.as_ref().zip(report.branch.as_ref()) {
            self.close_off(&mut push, checkin, branch)?;
            text += &format!(" Its check-in {} is closed and cannot land.", short(checkin));
        }
        let mut note = serde_json::to_value(Signal::Note { to: Names::default() })?;
        note["x-withdraws"] = entry.into();
        self.hub.signed_entry(&mut push, self.record, &text, &note)?;
        self.hub.send(&push).map(|()| true)
    }

    /// Closes a late check-in. If earlier turns that count share its branch, it is moved off first.
    fn close_off(&self, push: &mut Push, checkin: &str, branch: &str) -> Result<()> {
        let tag = |kind, name, value| Tag { kind, name, target: Some(checkin.into()), value };
        let mut tags = vec![tag(TagKind::Add, "closed".into(), None)];
        let late = self.hub.repo.checkin(checkin)?;
        if late.tags.iter().all(|tag| tag.name != "branch") {
            tags.extend([
                tag(TagKind::Propagate, "branch".into(), Some(format!("{branch}-late"))),
                tag(TagKind::Propagate, format!("sym-{branch}-late"), None),
                tag(TagKind::Cancel, format!("sym-{branch}"), None),
            ]);
        }
        push.follow(late.date);
        push.tags(tags).map(drop)
    }
}
