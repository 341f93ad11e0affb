//! Looks after ocx2 itself: its builds on a node, and its health.

pub mod bounded;
pub mod builds;
pub mod doctor;
pub mod notes;
pub mod precepts;
pub mod trial;
