//! What happens to work after its turn: verdicts, proposals, landing, and removing its workspace.

pub(crate) mod candidate;
pub(crate) mod compared;
pub(crate) mod control;
pub(crate) mod follow;
pub(crate) mod lander;
pub(crate) mod landing;
pub(crate) mod overview;
mod person;
pub(crate) mod places;
pub(crate) mod proposals;
pub(crate) mod queue;
pub(crate) mod rerun;
pub(crate) mod retire;
pub(crate) mod tries;
mod unattended;
pub(crate) mod upstream;
