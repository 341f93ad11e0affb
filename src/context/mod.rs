//! What an agent is told, and what it can ask.

pub mod inputs;
pub mod projected;
pub mod prompt;
