//! What an agent is told, and what it can ask.

pub mod extensions;
pub mod gateway;
pub mod inputs;
pub mod projected;
pub mod prompt;
