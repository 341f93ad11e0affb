//! Imports from git, exports to git, and gives a workspace a view of git.
//!
//! The hub alone holds all that is needed to give each commit its git hash again: a check-in from
//! git carries the commit's own bytes, and any other is translated by a fixed rule.

pub mod clone;
pub mod commit;
pub mod excludes;
pub mod following;
pub mod forge;
pub mod held;
pub mod inward;
pub mod issues;
pub mod objects;
pub mod outward;
pub mod people;
pub mod program;
pub mod remote;
pub mod seen;
pub mod squash;
pub mod submodules;
pub mod trees;
pub mod upstream;
pub mod view;
