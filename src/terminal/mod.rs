//! What is drawn on a terminal: tables, colour, progress and raw mode.

pub mod layout;
pub mod pager;
pub mod progress;
pub mod raw;
pub mod style;
