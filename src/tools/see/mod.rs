//! Seeing where work stands.

pub mod activity;
pub mod list;
pub mod queue;
pub mod search;
pub mod sessions;
pub mod standing;
pub mod status;
pub mod story;
pub mod thread;
pub mod units;

pub mod wait;
pub mod watch;

use super::common::row::Row;

pub const ROWS: &[Row] = &[
    Row::of::<status::Status>(),
    Row::of::<standing::Standing>(),
    Row::of::<wait::Wait>(),
    Row::of::<units::Units>(),
    Row::of::<list::List>(),
    Row::of::<queue::Queue>(),
    Row::of::<activity::Activity>(),
    Row::of::<search::Search>(),
    Row::of::<thread::Thread>(),
    Row::of::<watch::Watch>(),
    Row::of::<sessions::Sessions>(),
];
