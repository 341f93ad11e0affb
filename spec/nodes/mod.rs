//! Nodes on other hosts, and pools. Each node here is a folder that knows only the hub's URL.

mod bench;
pub mod hosts;
mod joining;
mod outages;
mod policy;
mod pools;
