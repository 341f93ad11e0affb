//! Exports from the hub to git.

pub mod disk;
pub mod http;
pub mod mirror;
pub mod refs;
pub mod translate;
