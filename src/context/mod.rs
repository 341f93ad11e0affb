//! What an agent is told, and what it can ask.

pub mod events;
pub mod heard;
pub mod inputs;
pub mod memory;
pub mod packet;
pub mod search;
pub mod shun;
pub mod suggestions;
pub mod tokens;

/// The template's name in the run of a person's own agent.
pub const ADOPTED: &str = "adopted";
