//! Nodes on other hosts. Such a node keeps a clone, opens no port, and asks the hub's extension
//! what a clone cannot know: who sent what, in which order, and who may do what.

pub mod client;
pub mod joined;
pub mod receive_log;
pub mod roster;
pub mod update;
