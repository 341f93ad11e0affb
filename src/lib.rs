//! ocx2: coding agents that work unattended on a Fossil repository.

pub mod error;
pub mod files;
pub mod trust;
