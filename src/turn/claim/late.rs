//! A turn that outlives its claim. Another node has the work by then, so this turn must leave
//! nothing that could land, and its record must say so.

use ocx2_fossil::{Artifact, Control, Tag, TagKind};

use crate::error::Result;
use crate::hub::parcel::Parcel;
use crate::protocol::report::{Outcome, Report};
use crate::protocol::run::Names;
use crate::protocol::short;
use crate::protocol::signal::Signal;
use crate::protocol::unit::Unit;
use crate::turn::gate::{Closed, Gate};

impl Gate<'_> {
    /// Before a turn is sealed: if its claim has lapsed, drops its check-in and tags and says why.
    pub(in crate::turn) fn disown_if_late(&self, unit: &Unit, closed: &mut Closed) -> Result<()> {
        let Some(claim) = unit.claim.as_ref().filter(|_| closed.report.command.is_none()) else {
            return Ok(());
        };
        closed.report.claim.get_or_insert_with(|| claim.hash.clone());
        // With the hub out of reach, the turn is judged by the last renewal that is known.
        if let Err(error) = self.hub.refresh() {
            tracing::warn!("{}", error.explained());
        }
        if self.hub.require_unit(&unit.record, &unit.login)?.is_late(&closed.report, self.hub.now())
        {
            closed.parcel = Parcel::from(self.login);
            (closed.report.checkin, closed.report.branch) = (None, None);
            closed.notes.clear();
            let said = "This turn does not count, because its claim lapsed. Nothing was committed.";
            closed.end(Outcome::Interrupted, said);
        }
        Ok(())
    }

    /// After a report is sent: a claim can also lapse while the report is on its way. Says whether
    /// it did, in which case the turn's changes are still the tree's own.
    pub(in crate::turn) fn withdraw_if_late(&self, entry: &str, report: &Report) -> Result<bool> {
        if self.hub.value::<bool>("SELECT 1 FROM late WHERE entry = ?1", [entry])?.is_none() {
            return Ok(false);
        }
        let withdrawn = "SELECT 1 FROM entry
            WHERE record = ?2 AND +kind = 'note' AND message ->> 'x-withdraws' = ?1";
        if report.outcome == Outcome::Interrupted
            || self.hub.value::<bool>(withdrawn, [entry, &report.record])?.is_some()
        {
            return Ok(true);
        }
        let mut parcel = Parcel::from(self.login);
        let mut text = format!(
            "Entry {} does not count, because its claim had lapsed when the hub received it.",
            short(entry)
        );
        if let Some((checkin, branch)) = report.checkin.as_ref().zip(report.branch.as_ref()) {
            self.close_off(&mut parcel, checkin, branch)?;
            text += &format!(" Its check-in {} is closed and cannot land.", short(checkin));
        }
        let mut note = serde_json::to_value(Signal::Note { to: Names::default() })?;
        note["x-withdraws"] = entry.into();
        self.hub.signed_entry(&mut parcel, self.record, &text, &note)?;
        self.hub.send(&parcel).map(|()| true)
    }

    /// Closes a late check-in. If earlier turns that count share its branch, it is moved off first.
    fn close_off(&self, parcel: &mut Parcel, checkin: &str, branch: &str) -> Result<()> {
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
        parcel.follow(late.date);
        let (date, user) = (parcel.date(), self.login.into());
        parcel.add(&Artifact::Control(Control { date, user, tags })).map(drop)
    }
}
