//! Tells notifiers of check-ins and questions that wait for a person.
//!
//! The fold cannot do this, because whether a check-in will land by itself depends on the hub's
//! settings, which are not artifacts. So the node reads the queue, and posts one `waits` message
//! for each.

use ocx2_protocol::signal::{LandingOutcome, Signal};
use ocx2_protocol::{NODE_LOGIN, escape};

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::shown::Shown;
use crate::review::queue::{self, Item, WaitsFor};

/// How many items of the queue are read. No record has as many.
const ITEMS: u32 = 200;

pub(super) fn announce(hub: &Hub) -> Result<()> {
    // Each is tried, so that one which cannot be posted holds up no other.
    let waiting = hub.unannounced()?.into_iter();
    let tried: Vec<Result<()>> =
        waiting.map(|(record, login, about)| announce_one(hub, &record, &login, about)).collect();
    tried.into_iter().collect()
}

fn announce_one(hub: &Hub, record: &str, login: &str, about: String) -> Result<()> {
    let is_held = hub.offer(&about)?.is_some() && hub.hold_on_landing(Some(record))?.is_some();
    if is_held || was_told(hub, record, login, &about)? {
        return Ok(());
    }
    let is_it = |it: &Item| {
        let is_same = it.kind == "question" || it.checkin.as_ref() == Some(&about);
        is_same && it.login == login && it.waits_for == WaitsFor::Person
    };
    let items = queue::page(hub, None, &Shown::Record(record.into()), ITEMS, 0)?.items;
    let Some(item) = items.into_iter().find(is_it) else { return Ok(()) };
    let text = escape::markdown(&item.why);
    hub.say(NODE_LOGIN, &hub.record(record)?, &text, &Signal::Waits { about }).map(drop)
}

/// Whether a notifier has already been told. A turn that went wrong, and a landing that no agent
/// can put right, notify by themselves.
fn was_told(hub: &Hub, record: &str, login: &str, checkin: &str) -> Result<bool> {
    let last = hub.landings_of(record, checkin)?.pop().map(|it| it.landing);
    Ok(last.is_some_and(|it| it.outcome != LandingOutcome::Queued && it.to.is_empty())
        || hub.require_unit(record, login)?.needs_person())
}
