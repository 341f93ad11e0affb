//! The node's builds and its health.

mod doctor;
mod switch;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<doctor::Doctor>(),
    Row::of::<switch::Stage>(),
    Row::of::<switch::Accept>(),
    Row::of::<switch::Rollback>(),
    Row::of::<switch::Releases>(),
];
