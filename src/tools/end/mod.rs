//! Ending work, and freeing what it used.

pub mod terminate;

use super::common::row::Row;

pub const ROWS: &[Row] = &[Row::of::<terminate::Terminate>(), Row::of::<terminate::Collect>()];
