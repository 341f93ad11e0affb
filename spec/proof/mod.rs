//! Crashes, properties, speed and compatibility.

mod batch;
mod bench;
mod checker;
mod compatibility;
mod crashes;
mod cuts;
mod endings;
mod excess;
mod half_done;
mod kills;
mod line;
mod lost_node;
mod mishaps;
mod properties;
mod short_faults;
