//! A unit's files. The gate writes a tree straight from the hub's artifacts and reads it back the
//! same way, so no clone, credential or version-control program ever meets an agent's files.

pub mod beneath;
mod ignored;
pub mod merge;
pub mod mirror;
pub mod patterns;
pub mod prepared;
pub mod snapshot;
pub mod tree;
pub mod working;
