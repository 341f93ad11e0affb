//! Secrets, keys and receipts.

pub mod secret;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<secret::Secret>()];
