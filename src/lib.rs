//! ocx2: coding agents that work unattended on a Fossil repository.

pub mod base;
pub mod change;
pub mod confine;
pub mod context;
pub mod dispatcher;
pub mod git;
pub mod hub;
pub mod node;
pub mod proxy;
pub mod releases;
pub mod review;
pub mod secrets;
pub mod session;
pub mod setup;
pub mod surfaces;
pub mod table;
pub mod template;
pub mod terminal;
pub mod tools;
pub mod turn;
pub mod workspace;

use crate::surfaces::cli;

pub fn main() -> std::process::ExitCode {
    cli::main(&table::TABLE)
}
