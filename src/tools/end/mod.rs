//! Holding work, ending it, and freeing what it used.

mod close;
mod hold;
mod terminate;

use ocx2_protocol::{NOTE_CHARACTERS, escape};

use super::common::call::Call;
use super::common::row::Row;
use crate::base::error::{Error, Result};

pub(crate) const ROWS: &[Row] = &[
    Row::of::<hold::PutOnHold>(),
    Row::of::<hold::Resume>(),
    Row::of::<close::Close>(),
    Row::of::<close::Reopen>(),
    Row::of::<terminate::Terminate>(),
    Row::of::<terminate::Collect>(),
];

fn checked_note(note: &str) -> Result<String> {
    if note.chars().count() > NOTE_CHARACTERS {
        return Err(Error::bad_input(
            format!("the note is longer than {NOTE_CHARACTERS} characters"),
            "put the rest on the record with `ocx2 post RECORD TEXT`",
        ));
    }
    Ok(escape::printable(note.trim()))
}

/// Fails unless the caller is a person. Lifting a hold lets work land, so it is a person's
/// decision, as landing is.
fn require_person_to_lift(call: &Call) -> Result<()> {
    call.require_person("lift a hold")
}
