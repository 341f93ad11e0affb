//! The tools that serve the table itself: MCP, the extension, and live output.

use super::Row;

pub const ROWS: &[Row] = &[];
