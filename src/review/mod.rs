//! What happens to work after its turn: verdicts, proposals, landing, and removing its workspace.

pub mod candidate;
pub mod compared;
pub mod control;
pub mod follow;
pub mod lander;
pub mod landing;
pub mod overview;
pub mod person;
pub mod places;
pub mod proposals;
pub mod queue;
pub mod rerun;
pub mod retire;
pub mod tries;
pub mod unattended;
pub mod upstream;
