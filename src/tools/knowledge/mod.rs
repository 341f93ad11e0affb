//! What is known: context, events, memory, search, and what plugins add.

pub mod adopt;
pub mod context;
pub mod event;
pub mod extensions;
pub mod gateway;
pub mod memory;
pub mod search;

use super::{Call, Row, Surface};
use crate::error::{Error, Result};
use crate::hub::records::Record;
use crate::protocol::inert;

pub const ROWS: &[Row] = &[
    Row::of::<context::Context>(),
    Row::of::<event::SendEvent>(),
    Row::of::<memory::Remember>(),
    Row::of::<search::Search>(),
    Row::of::<adopt::Adopt>(),
    Row::of::<extensions::Skills>(),
    Row::of::<extensions::Plugins>(),
    Row::of::<extensions::Components>(),
    Row::of::<gateway::Status>(),
    Row::of::<gateway::Search>(),
    Row::of::<gateway::Describe>(),
    Row::of::<gateway::CallTool>(),
    Row::of::<gateway::Fetch>(),
];

const ALL_SURFACES: &[Surface] = &[Surface::Terminal, Surface::Web, Surface::Mcp, Surface::Gate];

/// The record named, or inside a sandbox the unit's own.
fn record(call: &Call, name: Option<&str>) -> Result<Record> {
    match (name, call.turn) {
        (Some(name), _) => call.record(name),
        (None, Some(turn)) => call.record(&turn.record.hash),
        (None, None) => Err(Error::bad_input(
            "no record is named",
            "name one by a prefix of its hash; `ocx2 list records` shows them",
        )),
    }
}

fn writable_record(call: &Call, name: Option<&str>) -> Result<Record> {
    let record = record(call, name)?;
    if call.turn.is_some_and(|turn| turn.record.hash != record.hash) {
        return Err(Error::refused("an agent writes only on its own record", "name no record"));
    }
    call.writable_record(&record.hash)
}

/// A caller's text as the hub may keep it: without secrets or control characters.
fn cleaned(call: &Call, text: &str) -> Result<String> {
    let redactor = match call.turn {
        Some(turn) => turn.site.redactor(),
        None => call.hub()?.node.redactor(Vec::new())?,
    };
    let text = inert::printable(text.trim_start_matches('\u{feff}'));
    Ok(redactor.text(text.trim()))
}
