//! Whose words may reach an agent. The prompt, the packet and search all ask here.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::message::treatment;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Entry;

pub fn is_said(kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| treatment(kind).is_said)
}

/// Whether an entry's sender is heeded. `outsiders` is the run's `process.outsiders`.
pub fn is_heard(hub: &Hub, entry: &Entry, outsiders: bool) -> Result<bool> {
    Ok(match entry.rank {
        Rank::Forged => false,
        Rank::Accepted | Rank::Developer | Rank::Trusted => true,
        _ if outsiders => true,
        Rank::Outsider => false,
        // A spammer is banned by retiring the login too. So a retired login's entry counts only if
        // a unit answered it.
        Rank::Retired => hub.is_answered(entry)?,
    })
}
