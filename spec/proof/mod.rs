//! Crashes, properties, speed and compatibility.

mod bench;
mod checker;
mod crashes;
mod mishaps;
mod properties;
