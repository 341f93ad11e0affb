//! Looks after ocx2 itself: its builds on a node, and its health.

mod bounded;
pub(crate) mod builds;
pub(crate) mod doctor;
pub(crate) mod notes;
mod precepts;
mod trial;
