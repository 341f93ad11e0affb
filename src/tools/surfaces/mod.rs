//! The tools that serve the table itself, and those that the pages and `watch` are made of.

pub mod extension;
pub mod manual;
pub mod mcp;
pub mod sessions;
pub mod thread;
pub mod watch;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<thread::Thread>(),
    Row::of::<watch::Watch>(),
    Row::of::<sessions::Sessions>(),
    Row::of::<mcp::Mcp>(),
    Row::of::<manual::Completions>(),
    Row::of::<manual::ManPage>(),
    Row::of::<extension::Extension>(),
];
