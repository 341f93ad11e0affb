//! What an agent can do from inside its sandbox.

pub mod report;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<report::SetReport>()];
