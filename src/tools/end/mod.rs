//! Holding work, ending it, and freeing what it used.

mod close;
mod hold;
mod terminate;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<hold::PutOnHold>(),
    Row::of::<hold::Resume>(),
    Row::of::<close::Close>(),
    Row::of::<close::Reopen>(),
    Row::of::<terminate::Terminate>(),
    Row::of::<terminate::Collect>(),
];
