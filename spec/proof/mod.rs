//! Crashes, properties, speed and compatibility.

mod bench;
mod checker;
mod compatibility;
mod crashes;
mod cuts;
mod endings;
mod excess;
mod kills;
mod mishaps;
mod properties;
