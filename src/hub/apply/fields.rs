//! Whose changes to a record's title, status, resolution and priority count.
//!
//! A title goes into prompts, and closing a ticket starts what waits for it. So only those who may
//! check in change these fields. An outsider's own ticket is the exception until an agent is
//! launched on it, which accepts it as it then stands.

use ocx2_fossil::Artifact;
use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::control::why_not_live;
use ocx2_protocol::fold::{Event, Rank};
use rusqlite::params;

use super::Applier;
use crate::base::error::Result;
use crate::hub::records::Said;

/// The fields that one artifact sets.
#[derive(Clone, Copy)]
struct Change<'a> {
    record: &'a str,
    title: Option<&'a str>,
    status: Option<&'a str>,
    resolution: Option<&'a str>,
    priority: Option<&'a str>,
}

fn closes(status: &str) -> bool {
    status.trim().eq_ignore_ascii_case("closed")
}

fn is_live(status: &&str) -> bool {
    !closes(status) && why_not_live(status, "").is_none()
}

impl Applier<'_> {
    pub(crate) fn fields(&mut self, event: &Event, artifact: &Artifact, said: &Said) -> Result<()> {
        let field = |name| match artifact {
            Artifact::Ticket(change) => change.fields.get(name).map(String::as_str),
            Artifact::Forum(post) if name == "title" && !said.is_edit => post.title.as_deref(),
            _ => None,
        };
        let (record, title, status) = (said.record, field("title"), field("status"));
        let (resolution, priority) = (field("resolution"), field("priority"));
        let change = Change { record, title, status, resolution, priority };
        let dated = title.or(status).or(resolution).map_or(0, |_| artifact.date().as_millisecond());
        let is_thread = matches!(artifact, Artifact::Forum(_));
        let is_outsiders = event.rank_at_receipt == Rank::Outsider;
        let opener = (event.rank > Rank::Forged).then_some(&event.sender);
        self.sql(
            "INSERT INTO record(hash, is_thread, changed, dated, opener, is_outsiders)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO UPDATE SET changed = ?3, dated = max(dated, ?4),
               opener = coalesce(opener, ?5), is_outsiders = iif(opener IS NULL, ?6, is_outsiders)",
            params![record, is_thread, event.received, dated, opener, is_outsiders],
        )?;
        if event.rank == Rank::Forged {
            return Ok(());
        }
        self.sql(
            "UPDATE unit SET changed = ?2 WHERE record = ?1",
            params![record, event.received],
        )?;
        let touched = self.touched.range_mut((record.to_owned(), String::new())..);
        for (_, (_, changed)) in touched.take_while(|(key, _)| key.0 == record) {
            *changed = event.received;
        }
        match title.or(status).or(resolution).or(priority) {
            None => Ok(()),
            Some(_) if is_outsiders => self.outsiders_change(event, change),
            Some(_) if status.or(resolution).is_none() => self.set_fields(change),
            Some(_) => {
                self.set_fields(change)?;
                self.hold_by_fields(event, record, resolution)
            }
        }
    }

    /// Reopening a ticket outdates the `Fixed` that its landing wrote, even if Fossil still shows it.
    fn set_fields(&self, change: Change) -> Result<()> {
        let Change { record, title, status, resolution, priority } = change;
        self.sql(
            "UPDATE record SET title = coalesce(?2, title), status = coalesce(?3, status),
               closed = coalesce(?4, closed), priority = coalesce(?5, priority),
               resolution = coalesce(?6, iif(closed AND NOT ?4 AND resolution = 'Fixed', '', resolution)),
               live_status = coalesce(nullif(?7, ''), live_status),
               offered_title = iif(?2 IS NULL, offered_title, NULL),
               offered_priority = iif(?5 IS NULL, offered_priority, NULL) WHERE hash = ?1",
            (record, title, status, status.map(closes), priority, resolution, status.filter(is_live)),
        )
        .map(drop)
    }

    fn outsiders_change(&self, event: &Event, change: Change) -> Result<()> {
        let Change { record, title, status, priority, .. } = change;
        let is_closed = self.hub.is_closed(record)?;
        if self.hub.is_unaccepted(record)? {
            let status = status.filter(is_live).filter(|_| !is_closed);
            return self.set_fields(Change { status, resolution: None, ..change });
        }
        self.sql(
            "UPDATE record SET offered_title = coalesce(?2, offered_title),
               offered_priority = coalesce(?3, offered_priority) WHERE hash = ?1 AND is_outsiders",
            params![record, title, priority],
        )?;
        // Fossil's page shows the change, but agents ignore it. A record that has agents is told so
        // once.
        let matters = title.is_some() || status.is_some_and(|status| closes(status) != is_closed);
        let tell_once = "UPDATE record SET was_told = 1 WHERE hash = ?1 AND NOT was_told
            AND NOT closed AND EXISTS (SELECT 1 FROM topic WHERE topic = ?1)";
        if matters && self.sql(tell_once, [record])? > 0 {
            let why = format!(
                "`{}` may not check in, so agents keep to the title and status that this ticket had before",
                event.sender
            );
            self.note_unheard(event, record, &why)?;
        }
        Ok(())
    }

    /// A person's run accepts an outsider's record: its fields, and what its opener has written or attached.
    pub(crate) fn accept(&self, record: &str, run: &Event) -> Result<()> {
        let accept = "UPDATE record SET is_accepted = 1, title = coalesce(offered_title, title),
            priority = coalesce(offered_priority, priority), offered_title = NULL,
            offered_priority = NULL WHERE hash = ?1 AND is_outsiders";
        let is_persons = run.rank_at_receipt == Rank::Trusted && run.sender != NODE_LOGIN;
        if is_persons && self.sql(accept, [record])? > 0 {
            let hear = "UPDATE entry SET rank = 'accepted' WHERE record = ?1 AND rank = 'outsider'
                AND kind IS NULL AND sender = (SELECT opener FROM record WHERE hash = ?1)";
            self.sql(hear, [record])?;
            let show = "UPDATE attachment SET rank = 'accepted' WHERE record = ?1
                AND rank = 'outsider' AND sender = (SELECT opener FROM record WHERE hash = ?1)";
            self.sql(show, [record])?;
        }
        Ok(())
    }
}
