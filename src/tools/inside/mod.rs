//! What an agent can do from inside its sandbox, and ocx2's own agent for local models.

pub mod agent;
pub mod check;
pub mod granted;
pub mod handoff;
pub mod model;
pub mod report;
pub mod tree;
pub mod waiting;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<tree::ListFiles>(),
    Row::of::<tree::Grep>(),
    Row::of::<tree::Read>(),
    Row::of::<tree::Edit>(),
    Row::of::<check::RunCheck>(),
    Row::of::<handoff::Handoff>(),
    Row::of::<report::SetReport>(),
    Row::of::<granted::Granted>(),
    Row::of::<agent::Agent>(),
    Row::of::<model::FetchModel>(),
    Row::of::<model::KeepModel>(),
];
