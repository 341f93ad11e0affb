//! Moving work to and from git.

use super::Row;

pub const ROWS: &[Row] = &[];
