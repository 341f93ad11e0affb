//! Taking turns, and stopping them.

pub mod stop;
pub mod turn;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<turn::TakeTurn>(),
    Row::of::<turn::Start>(),
    Row::of::<turn::Serve>(),
    Row::of::<stop::Stop>(),
    Row::of::<stop::Restart>(),
];
