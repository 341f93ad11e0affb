//! Review, CI, landing, and ending work.

use super::Row;

pub const ROWS: &[Row] = &[];
