//! What an agent is told, and what it can ask.

pub(crate) mod events;
pub(crate) mod heard;
pub(crate) mod inputs;
pub(crate) mod memory;
pub(crate) mod packet;
pub(crate) mod search;
pub(crate) mod shun;
mod suggestions;
mod tokens;

/// The template's name in the run of a person's own agent.
pub(crate) const ADOPTED: &str = "adopted";
