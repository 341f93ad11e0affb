//! Seeing where work stands.

mod activity;
mod list;
mod queue;
pub mod search;
mod sessions;
mod standing;
mod status;
mod story;
mod thread;
mod units;
mod wait;
mod watch;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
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
