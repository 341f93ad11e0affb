//! The installed program: its health and its releases.

use super::Row;

pub const ROWS: &[Row] = &[];
