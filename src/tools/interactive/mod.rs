//! Working by hand in a unit's sandbox.

use super::Row;

pub const ROWS: &[Row] = &[];
