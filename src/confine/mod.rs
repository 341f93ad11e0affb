//! Whether this node allows a run, and running one command in that run's sandbox.

pub mod admit;
mod covered;
pub mod homes;
pub mod live;
pub mod log;
pub mod network;
pub mod node_files;
pub mod sandbox;
pub mod shown;
pub mod spent;
