//! Running ocx2 itself: its builds on a node, its health, and its place in the host's start-up.

pub mod bounded;
pub mod builds;
pub mod doctor;
pub mod notes;
pub mod precepts;
pub mod trial;
