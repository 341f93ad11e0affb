//! What is drawn on a terminal: tables, colour, progress and raw mode.

pub(crate) mod layout;
pub(crate) mod pager;
pub(crate) mod progress;
pub(crate) mod raw;
pub(crate) mod style;
pub(crate) mod unseen;
