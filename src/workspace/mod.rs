//! A unit's files. The gate writes a tree straight from the hub's artifacts and reads it back the
//! same way, so no clone, credential or version-control program ever meets an agent's files.

pub mod attributes;
pub mod conversion;
pub mod ignored;
pub mod lines;
pub mod merge;
pub mod mirror;
pub mod no_links;
pub mod patterns;
pub mod prepared;
pub mod renames;
pub mod secret_files;
pub mod snapshot;
pub mod tree;
pub mod working;
