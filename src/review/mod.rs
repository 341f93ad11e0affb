//! What happens to work after its turn: verdicts, proposals, landing, and putting it away.

pub mod candidate;
pub mod change;
pub mod lander;
pub mod landing;
pub mod marks;
mod old_tests;
mod patch;
mod person;
pub mod proposals;
pub mod queue;
pub mod retire;
pub mod unattended;
pub mod verdict;
