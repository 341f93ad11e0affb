//! Secrets, keys and receipts.

pub mod key;
pub mod secret;
pub mod verify;

use super::Row;

pub const ROWS: &[Row] =
    &[Row::of::<secret::Secret>(), Row::of::<key::Keys>(), Row::of::<verify::Verify>()];
