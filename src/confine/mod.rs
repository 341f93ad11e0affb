//! Whether this node allows a run, and running one command in that run's sandbox.

pub(crate) mod admit;
mod covered;
pub(crate) mod homes;
pub mod live;
pub(crate) mod log;
pub(crate) mod network;
pub(crate) mod node_files;
pub(crate) mod sandbox;
pub(crate) mod shown;
pub(crate) mod spent;
