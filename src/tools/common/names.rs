//! People name work by its record or by its check-in, whichever is at hand. Tools take either.

use ocx2_protocol::short;

use super::call::Call;
use crate::base::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::hub::records::Record;

/// The record that `name` means: the record itself, or the one that a check-in was made for.
pub(crate) fn record(call: &Call, name: &str) -> Result<Record> {
    let (hub, name) = (call.hub()?, name.trim());
    let Ok(checkin) = hub.repo.resolve_checkin(name) else { return call.writable_record(name) };
    require_one_meaning(hub, name, &checkin)?;
    let Some((record, _)) = hub.maker(&checkin)? else {
        return Err(Error::bad_input(
            format!("`{name}` is a check-in that belongs to no record"),
            "name a record; `ocx2 list records` shows them",
        ));
    };
    call.writable_record(&record)
}

/// The check-in that `name` means: the check-in itself, a branch's tip, or a record's newest one.
pub(crate) fn checkin(call: &Call, name: &str) -> Result<String> {
    let (hub, name) = (call.hub()?, name.trim());
    let unknown = match hub.repo.resolve_checkin(name) {
        Ok(checkin) => return require_one_meaning(hub, name, &checkin).map(|()| checkin),
        Err(error) => Error::from(error),
    };
    match call.record(name) {
        Ok(record) if unknown.message.contains("ambiguous") => Err(ambiguous(name, &record)),
        Ok(record) => checkin_of(hub, &record),
        Err(error) if error.kind == Kind::Refused || name.starts_with('#') => Err(error),
        Err(_) => Err(unknown),
    }
}

/// Fails if a few digits begin both a check-in and a record that it was not made for.
fn require_one_meaning(hub: &Hub, name: &str, checkin: &str) -> Result<()> {
    let is_prefix = checkin.starts_with(&name.to_ascii_lowercase());
    let own = hub.maker(checkin)?.map(|(record, _)| record);
    match hub.record(name) {
        Ok(other) if is_prefix && own.as_ref() != Some(&other.hash) => Err(ambiguous(name, &other)),
        _ => Ok(()),
    }
}

fn ambiguous(name: &str, record: &Record) -> Error {
    let record = short(&record.hash);
    let message = format!("`{name}` is ambiguous: it matches a check-in and the record {record}");
    Error::bad_input(message, "give more digits")
}

/// The check-in that waits to land, or else the one that landed.
fn checkin_of(hub: &Hub, record: &Record) -> Result<String> {
    let (mut waiting, mut landed) = (Vec::new(), Vec::new());
    for checkin in hub.units_on(&record.hash)?.into_iter().filter_map(|unit| unit.checkin) {
        if hub.offer(&checkin)?.is_some() { &mut waiting } else { &mut landed }.push(checkin);
    }
    let (name, found) = (short(&record.hash), if waiting.is_empty() { landed } else { waiting });
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::bad_input(
            format!("no agent has committed anything for the record {name}"),
            format!("`ocx2 standing {name}` says where its work stands"),
        )),
        several => {
            let several = Vec::from_iter(several.iter().map(|it| short(it))).join(", ");
            let message = format!("the record {name} has check-ins of several agents: {several}");
            Err(Error::bad_input(message, "name one of them"))
        }
    }
}
