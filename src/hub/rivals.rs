//! The other tries at a unit's record, whose work must not reach that unit.

use ocx2_protocol::message::Parts;
use ocx2_protocol::run::Run;

use super::Hub;
use super::records::Entry;
use crate::base::error::Result;

/// With no logins it hides nothing, and costs nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rivals<'a> {
    record: &'a str,
    logins: &'a [String],
}

impl<'a> Rivals<'a> {
    pub(crate) fn of(record: &'a str, run: &'a Run) -> Self {
        Self { record, logins: &run.rivals.0 }
    }

    pub(crate) fn has(&self, login: &str) -> bool {
        self.logins.iter().any(|rival| rival == login)
    }

    pub(crate) fn made(&self, hub: &Hub, checkin: &str) -> Result<bool> {
        let maker = if self.logins.is_empty() { None } else { hub.maker(checkin)? };
        Ok(maker.is_some_and(|(record, login)| record == self.record && self.has(&login)))
    }

    /// Whether an entry is a rival's, or is about a rival or its check-in, as a review of it is.
    pub(crate) fn show_in(&self, hub: &Hub, entry: &Entry) -> Result<bool> {
        let is_here = entry.record == self.record;
        if self.logins.is_empty() || entry.kind.is_none() || (is_here && self.has(&entry.sender)) {
            return Ok(is_here && self.has(&entry.sender));
        }
        let text = hub.text(&entry.hash)?;
        let parts = Parts::of(&text);
        let field = |name: &str| parts.value().and_then(|message| message[name].as_str());
        for checkin in ["checkin", "base", "about"].into_iter().filter_map(field) {
            if self.made(hub, checkin)? {
                return Ok(true);
            }
        }
        Ok(is_here && field("login").is_some_and(|login| self.has(login)))
    }
}
