//! Review, CI, landing, and ending work.

pub mod activity;
pub mod approve;
pub mod audit;
pub mod jobs;
pub mod land;
pub mod listen;
pub mod propose;
pub mod queue;
pub mod terminate;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<jobs::Request>(),
    Row::of::<jobs::Ci>(),
    Row::of::<jobs::StartJob>(),
    Row::of::<queue::Queue>(),
    Row::of::<activity::Activity>(),
    Row::of::<audit::Audit>(),
    Row::of::<land::Land>(),
    Row::of::<land::RunLander>(),
    Row::of::<approve::Approve>(),
    Row::of::<terminate::Terminate>(),
    Row::of::<terminate::Collect>(),
    Row::of::<propose::Propose>(),
    Row::of::<listen::Listen>(),
];
