//! Working by hand in a unit's sandbox.

mod attach;
mod relay;
mod run;
mod subject;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<run::RunNow>(), Row::of::<attach::Attach>()];
