//! Plugins' MCP servers, behind five tools.

use crate::turn::Turn;

/// What the names of the gateway's tools begin with.
pub const PREFIX: &str = "gateway-";

/// Inside a sandbox: whether this turn has servers, so that the five tools are worth listing.
pub fn is_offered() -> bool {
    false
}

/// The servers of one process of a turn.
pub struct Servers;

impl Servers {
    pub fn open(_turn: &Turn) -> Self {
        Self
    }

    /// Returns once every server's sandbox is gone.
    pub fn end(&self) {}
}
