//! The tools that serve the table itself: MCP, the extension, and live output.

pub mod extension;
pub mod mcp;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<mcp::Mcp>(), Row::of::<extension::Extension>()];
