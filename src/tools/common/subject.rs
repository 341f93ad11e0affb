//! The record and the memories that a call is about, whether it comes from a sandbox or not.

use ocx2_protocol::escape;

use super::call::Call;
use super::row::Surface;
use crate::base::error::{Error, Result};
use crate::context::memory::{self, Memory, State};
use crate::hub::records::Record;

pub(crate) const ALL_SURFACES: &[Surface] =
    &[Surface::Terminal, Surface::Web, Surface::Mcp, Surface::Gate];

/// The record named, or inside a sandbox the unit's own.
pub(crate) fn record(call: &Call, name: Option<&str>) -> Result<Record> {
    match (name, call.turn) {
        (Some(name), _) => call.record(name),
        (None, Some(turn)) => call.record(&turn.record.hash),
        (None, None) => Err(Error::bad_input(
            "no record is named",
            "name one by a prefix of its hash; `ocx2 list records` shows them",
        )),
    }
}

pub(crate) fn writable_record(call: &Call, name: Option<&str>) -> Result<Record> {
    let record = record(call, name)?;
    if call.turn.is_some_and(|turn| turn.record.hash != record.hash) {
        return Err(Error::refused("an agent writes only on its own record", "name no record"));
    }
    call.writable_record(&record.hash)
}

/// A caller's text as the hub may keep it: without secrets or control characters.
pub(crate) fn cleaned(call: &Call, text: &str) -> Result<String> {
    let redactor = match call.turn {
        Some(turn) => turn.sandbox.redactor(),
        None => call.hub()?.node.redactor(Vec::new())?,
    };
    let text = escape::printable(text);
    Ok(redactor.text(text.trim()))
}

/// Whether it is an agent that calls, even under a person's login.
pub(crate) fn is_agent(call: &Call) -> bool {
    matches!(call.surface, Surface::Gate | Surface::Mcp)
}

/// All that the caller may see, in any state.
pub(crate) fn visible(call: &Call) -> Result<Vec<Memory>> {
    let (hub, user) = (call.hub()?, call.user()?);
    let mut memories = memory::all(hub, call.turn.map(|turn| &*turn.record.hash))?;
    let readable = hub.records_with(&call.shown(None)?, memory::KIND)?;
    memories.retain(|it| match call.turn {
        Some(turn) => it.concerns(&turn.record.hash, Some(&user)) && !turn.rivals().has(&it.author),
        None => readable.iter().any(|record| record.hash == it.record),
    });
    memories.retain(|it| !is_agent(call) || it.state == State::Active || it.author == user);
    Ok(memories)
}
