//! How callers reach the tools: the command line, the pages, MCP and the hub's port.

pub mod cli;
pub mod front;
mod help;
mod keep_server;
mod manual;
mod mcp;
mod once;
mod web;

use crate::tools::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<keep_server::KeepServer>(),
    Row::of::<help::Help>(),
    Row::of::<help::Echo>(),
    Row::of::<mcp::serve::Mcp>(),
    Row::of::<manual::Completions>(),
    Row::of::<manual::ManPage>(),
    Row::of::<web::Extension>(),
];
