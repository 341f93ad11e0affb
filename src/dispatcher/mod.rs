//! The loop that starts what is due: sessions, the lander, and a joined node's follower.

pub mod dispatch;
pub mod follower;
pub mod notices;
pub mod roll;
pub mod unheard;
