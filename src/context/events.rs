//! Events: notes of work from an editor, a shell or a script. They wake nobody.

use ocx2_protocol::VERSION;
use ocx2_protocol::memory::Event;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Entry;

pub(super) const KIND: &str = "event";
/// How far back a packet looks.
const NEWEST: u32 = 200;

pub(super) const FAILURE: &str = "failure";
/// An event of this kind ends the failures before it.
pub(crate) const PASSED: &str = "passed";
pub(super) const BLOCKER: &str = "blocker";
/// An event of this kind ends the blockers whose text begins with its own.
pub(crate) const UNBLOCKED: &str = "unblocked";
pub(super) const NEXT: &str = "next";
/// An event of this kind silences the suggestion that it names, for `seconds`.
pub(crate) const DISMISS: &str = "dismiss";

pub(crate) struct Posted {
    pub seq: i64,
    pub hash: String,
    pub sender: String,
    pub received: i64,
    pub event: Event,
}

/// A record's events, newest first. Those of logins that may not check in only with `outsiders`.
pub(crate) fn recent(hub: &Hub, record: &str, outsiders: bool) -> Result<Vec<Posted>> {
    let newest = |before| -> Result<Vec<Posted>> {
        let found = hub.events::<Event>(record, outsiders, before, NEWEST)?.into_iter();
        let posted = |(Entry { seq, hash, sender, received, .. }, event)| Posted {
            seq,
            hash,
            sender,
            received,
            event,
        };
        Ok(found.filter(|(_, event)| event.v == VERSION).map(posted).collect())
    };
    let mut events = newest((i64::MAX, &[][..]))?;
    if let Some(oldest) = events.last() {
        // Older blockers, next steps and dismissals are read too, so that an editor's many notes
        // cannot push them out.
        events.extend(newest((oldest.seq, &[BLOCKER, UNBLOCKED, NEXT, DISMISS][..]))?);
    }
    Ok(events)
}

/// The events of one kind that no later event has ended, newest first.
pub(crate) fn standing<'a>(events: &'a [Posted], kind: &str) -> Vec<&'a Posted> {
    let ends = |later: &Event, earlier: &Event| match (&*later.kind, kind) {
        (PASSED, FAILURE) | (FAILURE, PASSED) | (NEXT, NEXT) | (BLOCKER, UNBLOCKED) => true,
        (UNBLOCKED, BLOCKER) => earlier.text.starts_with(&later.text),
        _ => false,
    };
    let stands = |(place, it): &(usize, &Posted)| {
        it.event.kind == kind && !events[..*place].iter().any(|later| ends(&later.event, &it.event))
    };
    events.iter().enumerate().filter(stands).map(|(_, it)| it).collect()
}
