//! A unit's files. The gate writes a tree straight from the hub's artifacts and reads it back the
//! same way, so no clone, credential or version-control program ever meets an agent's files.

pub(crate) mod attributes;
pub(crate) mod conversion;
pub(crate) mod ignored;
pub(crate) mod lines;
pub(crate) mod merge;
pub(crate) mod mirror;
pub(crate) mod no_links;
pub(crate) mod patterns;
pub(crate) mod prepared;
pub(crate) mod renames;
pub(crate) mod secret_files;
pub(crate) mod snapshot;
pub(crate) mod tree;
pub(crate) mod working;

use crate::base::error::Result;

/// A function that gives a file's bytes by their hash.
pub(crate) trait Content: Fn(&str) -> Result<Vec<u8>> {}

impl<F: Fn(&str) -> Result<Vec<u8>>> Content for F {}
