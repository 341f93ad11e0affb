//! Secrets, keys and receipts.

use super::Row;

pub const ROWS: &[Row] = &[];
