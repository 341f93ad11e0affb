//! What happens to work after its turn: verdicts, proposals, landing, and putting it away.

pub mod candidate;
pub mod landing;
pub mod marks;
mod patch;
pub mod proposals;
pub mod queue;
pub mod retire;
pub mod unattended;
pub mod verdict;

pub use self::unattended::unattended;
