//! ocx2: coding agents that work unattended on a Fossil repository.

pub mod cli;
pub mod context;
pub mod error;
pub mod fault;
pub mod files;
pub mod git;
pub mod hub;
pub mod node;
pub mod protocol;
pub mod releases;
pub mod remote;
pub mod review;
pub mod setup;
pub mod sql;
pub mod surfaces;
pub mod template;
pub mod tools;
pub mod trust;
pub mod turn;
pub mod workspace;
