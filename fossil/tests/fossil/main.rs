//! The crate, held against the oldest and the newest Fossil that it supports.

mod arrivals;
mod artifacts;
mod formats;
mod history;
mod hub;
mod program;
mod sync;
mod writers;
