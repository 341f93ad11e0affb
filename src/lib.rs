//! ocx2: coding agents that work unattended on a Fossil repository.

#![warn(unreachable_pub)]

pub mod base;
mod change;
pub mod confine;
mod context;
mod dispatcher;
pub mod git;
pub mod hub;
pub mod node;
pub mod proxy;
mod releases;
mod review;
pub mod secrets;
mod session;
mod setup;
pub mod surfaces;
pub mod table;
mod template;
mod terminal;
pub mod tools;
pub mod turn;
mod workspace;

use crate::surfaces::cli;

pub fn main() -> std::process::ExitCode {
    cli::main(&table::TABLE)
}
