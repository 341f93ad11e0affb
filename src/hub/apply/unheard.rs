//! Entries that were plainly meant for a unit, and that none will take.

use ocx2_protocol::fold::{Event, Rank};
use ocx2_protocol::message::Message;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Unit;

use super::Applier;
use crate::base::error::Result;

/// An entry, after the units that follow its record have heard it.
pub(crate) struct DeliveredEntry<'a> {
    pub record: &'a str,
    pub event: &'a Event,
    pub message: Option<&'a Message>,
    pub units: &'a [&'a Unit],
    /// The ticket was closed before this entry, and still is.
    pub is_closed: bool,
}

impl Applier<'_> {
    pub(super) fn note_if_unheard(&self, entry: &DeliveredEntry) -> Result<()> {
        let why = match entry.message {
            _ if entry.event.rank < Rank::Developer => self.why_unheeded(entry)?,
            Some(Message::Run(run)) if !self.ranks.has_login(&run.login) => Some(format!(
                "the hub has no login `{}`; `ocx2 launch agent TEXT` makes one",
                run.login
            )),
            _ => why_untaken(entry),
        };
        why.map_or(Ok(()), |why| self.note_unheard(entry.event, entry.record, &why))
    }

    pub(super) fn note_unheard(&self, event: &Event, record: &str, why: &str) -> Result<()> {
        let note = "INSERT OR IGNORE INTO unheard VALUES(?1, ?2, ?3)";
        self.sql(note, [&event.hash, record, why]).map(drop)
    }

    /// Why an entry's sender is not heeded. Each is told once on a record, so that no one can make
    /// the hub post many replies.
    fn why_unheeded(&self, entry: &DeliveredEntry) -> Result<Option<String>> {
        let DeliveredEntry { record, event, units, .. } = entry;
        let is_at_work = |unit: &&Unit| !unit.terminated && unit.run().is_some();
        let is_for_an_agent = match entry.message {
            None => units.iter().any(is_at_work) && !entry.is_closed,
            Some(Message::Run(_) | Message::Signal(Signal::Request { .. })) => true,
            Some(_) => false,
        };
        if !is_for_an_agent || event.rank == Rank::Retired || units.iter().any(|it| has(it, event))
        {
            return Ok(None);
        }
        let was_told = "SELECT 1 FROM entry WHERE record = ?1 AND sender = ?2 AND (
            hash IN (SELECT entry FROM unheard) OR hash IN (SELECT message ->> 'entry' FROM entry
              WHERE record = ?1 AND +kind = 'unheard'))";
        let sender = &event.sender;
        Ok(match self.hub.value::<bool>(was_told, [*record, sender])? {
            Some(_) => None,
            None if event.rank == Rank::Forged => {
                Some(format!("it names another user, but the hub got it from `{sender}`"))
            }
            None if self.ranks.now(sender) >= Rank::Developer => Some(format!(
                "`{sender}` had no right to check in when the hub received it; write it again"
            )),
            None => Some(format!(
                "`{sender}` may not check in, so agents do not act on that login's entries"
            )),
        })
    }
}

fn has(unit: &Unit, event: &Event) -> bool {
    unit.pending.iter().rev().any(|input| input.hash == event.hash)
}

fn why_untaken(
    &DeliveredEntry { record, event, message, units, is_closed }: &DeliveredEntry,
) -> Option<String> {
    let takers: Vec<&&Unit> = units.iter().filter(|unit| has(unit, event)).collect();
    let is_shut_out = |unit: &&&Unit| is_closed && unit.record == record;
    let is_ended = |unit: &&Unit| unit.terminated || unit.runs.is_empty();
    match message {
        Some(Message::Broken(why)) => Some(format!("this looks like a message, but: {why}")),
        Some(Message::Report(pasted)) if pasted.login != event.sender && takers.is_empty() => {
            Some("it ends in a report, so it was read as one; put your words last".into())
        }
        Some(Message::Report(_)) => None,
        _ if takers.iter().any(|unit| !unit.stopped && !is_shut_out(unit)) => None,
        _ if takers.iter().any(is_shut_out) => {
            Some("the ticket is closed; agents get this entry if the ticket is reopened".into())
        }
        None | Some(Message::Signal(_)) if !takers.is_empty() => {
            Some(format!("`{}` is stopped; it takes this once it is restarted", takers[0].login))
        }
        Some(Message::Signal(Signal::Request { .. })) if event.rank < Rank::Trusted => {
            Some("a request runs code, so it must come from a login that the node works for".into())
        }
        Some(Message::Signal(Signal::Request { to, .. } | Signal::Note { to }))
            if !to.is_empty() =>
        {
            Some(format!("no unit of `{}` follows this record", to.0.join("`, `")))
        }
        None if !units.is_empty() && units.iter().all(is_ended) => {
            Some("every run on this record was ended or refused; launch a new one".into())
        }
        _ => None,
    }
}
