//! Nodes on other hosts. Such a node keeps a clone, opens no port, and asks the hub's extension
//! what a clone cannot know: who sent what, in which order, and who may do what.

mod client;
mod follower;
pub mod join;
pub mod joined;
pub mod known;
mod ledger;
pub mod membership;
pub mod news;
pub mod roster;
