//! Nodes on other hosts. Such a node keeps a clone, opens no port, and asks the hub's extension
//! what a clone cannot know: who sent what, in which order, and who may do what.

pub(crate) mod client;
pub(crate) mod joined;
pub(crate) mod receive_log;
pub(crate) mod roster;
pub(crate) mod update;
