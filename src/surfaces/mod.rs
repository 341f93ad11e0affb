//! The readers of the table of tools, other than the command line.

pub mod door;
pub mod feed;
pub mod install;
pub mod mcp;
pub mod web;
