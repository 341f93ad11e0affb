//! Crashes, properties, speed and compatibility.

mod checker;
mod crashes;
mod mishaps;
mod properties;
