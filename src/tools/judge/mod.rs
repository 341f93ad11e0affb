//! Judging work and landing it.

mod approve;
mod audit;
mod diff;
mod land;
mod revert;
pub(crate) mod verify;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<diff::Diff>(),
    Row::of::<audit::Audit>(),
    Row::of::<land::Land>(),
    Row::of::<land::RunLander>(),
    Row::of::<revert::Revert>(),
    Row::of::<approve::Approve>(),
    Row::of::<verify::Verify>(),
];
