//! Running ocx2 itself: its builds on a node, its health, and its place in the host's start-up.

mod bounded;
pub mod doctor;
mod notes;
pub mod precepts;
pub mod shelf;
pub mod systemd;
mod trial;
