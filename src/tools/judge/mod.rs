//! Judging work and landing it.

pub mod approve;
pub mod audit;
pub mod diff;
pub mod land;
pub mod revert;
pub mod verify;

use super::common::row::Row;

pub const ROWS: &[Row] = &[
    Row::of::<diff::Diff>(),
    Row::of::<audit::Audit>(),
    Row::of::<land::Land>(),
    Row::of::<land::RunLander>(),
    Row::of::<revert::Revert>(),
    Row::of::<approve::Approve>(),
    Row::of::<verify::Verify>(),
];
