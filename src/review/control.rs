//! A person's hold on work, and closing and reopening it. Each is one push, so it takes effect
//! whole or not at all.

use std::collections::BTreeSet;
use std::fs::File;

use ocx2_fossil::{Tag, TagKind};
use ocx2_protocol::signal::Signal;
use ocx2_protocol::text::summary;
use ocx2_protocol::{escape, short};

use super::landing::commit::STAYS_OPEN;
use super::retire;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::push::{Push, new_ticket};
use crate::hub::records::{Record, RecordKind};
use crate::session::asked;

pub(super) const LIVE: [(&str, &str); 2] = [("status", "Open"), ("resolution", "Open")];
pub(super) const FIXED: [(&str, &str); 2] = [("status", "Closed"), ("resolution", "Fixed")];

/// While this is held, no landing is committed on this node, and no hold or close is sent.
pub(super) fn one_decision_at_a_time(hub: &Hub) -> Result<File> {
    files::lock(&hub.folder.join("deciding.lock"))
}

/// Sets a ticket's fields. A thread has none, so there the message alone decides.
pub(super) fn set_fields(
    hub: &Hub,
    push: &mut Push,
    of: &Record,
    to: &[(&str, &str)],
) -> Result<()> {
    if of.kind == RecordKind::Ticket {
        hub.follow_fields(push, &of.hash)?;
        push.change_ticket(&of.hash, to, "")?;
    }
    Ok(())
}

/// Adds or cancels the tag `closed` on each check-in.
pub(super) fn tag_closed(push: &mut Push, checkins: Vec<String>, kind: TagKind) -> Result<()> {
    for checkin in BTreeSet::from_iter(checkins) {
        let tags = vec![Tag { kind, name: "closed".into(), target: Some(checkin), value: None }];
        push.tags(tags)?;
    }
    Ok(())
}

/// Who decides, and why.
pub(crate) struct Decision<'a> {
    pub hub: &'a Hub,
    pub by: &'a str,
    pub note: &'a str,
}

impl Decision<'_> {
    pub(crate) fn hold(&self, record: &Record) -> Result<()> {
        let said = Signal::Hold { reason: self.note.into(), hub: false, turns: true };
        self.before_any_landing(record, |push| {
            set_fields(self.hub, push, record, &[("status", "Deferred")])?;
            self.say(push, record, "Held: nothing lands here, and no turn starts.", &said)
        })
    }

    pub(crate) fn resume(&self, record: &Record) -> Result<()> {
        let mut push = Push::from(self.by);
        let status = self.hub.live_status(&record.hash)?;
        set_fields(self.hub, &mut push, record, &[("status", &status), ("resolution", "Open")])?;
        self.say(&mut push, record, "Resumed.", &Signal::Resume { hub: false })?;
        self.send(&push, record)
    }

    /// Holds the whole hub. The hold is a ticket of its own, so that it has a history and Fossil's
    /// pages show it.
    pub(crate) fn hold_hub(&self, turns: bool) -> Result<Record> {
        let (hub, mut push) = (self.hub, Push::from(self.by));
        let _one_at_a_time = one_decision_at_a_time(hub)?;
        hub.refresh()?;
        let title = format!("The hub is held: {}", summary(self.note));
        let record = match hub.holds_on_hub()?.pop() {
            Some(hold) => {
                let record = hub.record(&hold.record)?;
                set_fields(self.hub, &mut push, &record, &[("title", &title)]).map(|()| record)?
            }
            None => {
                let (hash, kind, status) = (new_ticket(), RecordKind::Ticket, "Open".into());
                push.ticket(&hash, &title, "")?;
                Record { hash, kind, title, status, closed: false, priority: String::new() }
            }
        };
        let text = match turns {
            true => "Held the hub: nothing lands, and no turn starts.",
            false => "Held the hub: nothing lands.",
        };
        let said = Signal::Hold { reason: self.note.into(), hub: true, turns };
        self.say(&mut push, &record, text, &said)?;
        self.send(&push, &record).map(|()| record)
    }

    /// `record` is the ticket that holds the hub.
    pub(crate) fn resume_hub(&self, record: &Record) -> Result<()> {
        let mut push = Push::from(self.by);
        self.say(&mut push, record, "Resumed the hub.", &Signal::Resume { hub: true })?;
        set_fields(self.hub, &mut push, record, &FIXED)?;
        self.send(&push, record)
    }

    /// Closes the record, and the branches whose work has not landed.
    pub(crate) fn close(&self, record: &Record, resolution: Option<&str>) -> Result<()> {
        self.before_any_landing(record, |push| {
            let mut leaves = Vec::new();
            for (_, branch) in self.unlanded(record)? {
                leaves.extend(self.hub.repo.leaves(&branch)?);
            }
            let resolution = resolution.or((!leaves.is_empty()).then_some("Rejected"));
            let mut fields = vec![("status", "Closed")];
            fields.extend(resolution.map(|it| ("resolution", it)));
            self.say(push, record, "Closed.", &Signal::Close { note: self.note.into() })?;
            set_fields(self.hub, push, record, &fields)?;
            tag_closed(push, leaves, TagKind::Add)
        })
    }

    /// Reopens the record and those branches. The note is an input for the record's agents.
    pub(crate) fn reopen(&self, record: &Record) -> Result<()> {
        let (hub, mut push, mut tips) = (self.hub, Push::from(self.by), Vec::new());
        for (checkin, branch) in self.unlanded(record)? {
            let tip = hub.newest_on(&branch)?.map_or(checkin, |(tip, ..)| tip);
            tips.extend(hub.repo.is_closed(&tip)?.then_some(tip));
        }
        tag_closed(&mut push, tips, TagKind::Cancel)?;
        set_fields(self.hub, &mut push, record, &LIVE)?;
        let said = Signal::Reopen { note: self.note.into() };
        let text = format!("Reopened.{}", retire::give_back(hub, &mut push, record)?);
        hub.signed_entry(&mut push, record, &text, &said)?;
        if !self.note.is_empty() {
            push.entry(record, &escape::markdown(self.note), None)?;
        }
        self.send(&push, record)
    }

    /// Each of a record's offered check-ins, with its branch. A branch that was there before the
    /// record's work, such as a release's, is left out.
    fn unlanded(&self, record: &Record) -> Result<Vec<(String, String)>> {
        let (hub, main, mut found) = (self.hub, self.hub.repo.main_branch()?, Vec::new());
        for checkin in hub.units_on(&record.hash)?.into_iter().filter_map(|unit| unit.checkin) {
            let branch = hub.repo.branch_of(&checkin)?.filter(|branch| *branch != main);
            if let (Some(branch), Some(_)) = (branch, hub.offer(&checkin)?)
                && hub.has_begun(&record.hash, &branch)?
            {
                found.push((checkin, branch));
            }
        }
        Ok(found)
    }

    /// Sends what `write` adds, unless the record is closed or a landing gets there first.
    fn before_any_landing(
        &self,
        record: &Record,
        write: impl FnOnce(&mut Push) -> Result<()>,
    ) -> Result<()> {
        let (hub, name) = (self.hub, short(&record.hash));
        let too_late = || {
            let message = format!("it is too late: the work of {name} has landed");
            Error::refused(message, format!("`ocx2 thread {name}` shows the landing"))
        };
        let _one_at_a_time = one_decision_at_a_time(hub)?;
        hub.refresh()?;
        let landed = hub.last_landed(&record.hash)?;
        if hub.is_closed(&record.hash)? {
            let hint = format!("`ocx2 reopen {name}` opens it again");
            let closed = || Error::refused(format!("{name} is closed"), hint);
            return Err(landed.map_or_else(closed, |_| too_late()));
        }
        let mut push = Push::from(self.by);
        write(&mut push)?;
        self.send(&push, record)?;
        // The lock covers only this node, so on a joined node a landing can still come between.
        match hub.last_landed(&record.hash)?.filter(|now| landed.as_ref() != Some(now)) {
            Some(entry) if !hub.text(&entry)?.contains(STAYS_OPEN) => {
                let mut push = Push::from(self.by);
                set_fields(self.hub, &mut push, record, &FIXED)?;
                let text = "That came too late: the work had landed.";
                hub.signed_entry(&mut push, record, text, &Signal::Resume { hub: false })?;
                self.send(&push, record).and(Err(too_late()))
            }
            _ => Ok(()),
        }
    }

    fn say(&self, push: &mut Push, record: &Record, what: &str, said: &Signal) -> Result<()> {
        let text = format!("{what}\n\n{}", escape::markdown(self.note));
        self.hub.signed_entry(push, record, text.trim_end(), said).map(drop)
    }

    fn send(&self, push: &Push, record: &Record) -> Result<()> {
        self.hub.send(push)?;
        asked::nudge(self.hub, &record.hash)
    }
}
