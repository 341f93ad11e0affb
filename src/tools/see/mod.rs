//! Seeing where work stands.

pub mod help;
pub mod list;
pub mod standing;
pub mod status;
pub mod units;
pub mod usage;
pub mod wait;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<status::Status>(),
    Row::of::<standing::Standing>(),
    Row::of::<wait::Wait>(),
    Row::of::<units::Units>(),
    Row::of::<list::List>(),
    Row::of::<help::Help>(),
    Row::of::<help::Echo>(),
];
