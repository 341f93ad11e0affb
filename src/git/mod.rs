//! Imports from git, exports to git, and gives a workspace a view of git.
//!
//! The hub alone holds all that is needed to give each commit its git hash again: a check-in from
//! git carries the commit's own bytes, and any other is translated by a fixed rule.

pub(crate) mod clone;
pub(crate) mod commit;
pub(crate) mod excludes;
pub(crate) mod following;
pub(crate) mod forge;
pub(crate) mod held;
pub(crate) mod inward;
pub(crate) mod issues;
pub(crate) mod objects;
pub mod outward;
pub(crate) mod people;
pub(crate) mod program;
pub(crate) mod remote;
pub(crate) mod seen;
pub(crate) mod squash;
pub(crate) mod submodules;
mod trees;
pub(crate) mod upstream;
pub(crate) mod view;
