//! The loop that starts what is due: sessions, the lander, and a joined node's follower.

pub(crate) mod dispatch;
mod follower;
mod notices;
mod roll;
mod unheard;
