//! Exports from the hub to git.

pub(crate) mod disk;
pub mod http;
pub(crate) mod mirror;
pub(crate) mod refs;
mod translate;
