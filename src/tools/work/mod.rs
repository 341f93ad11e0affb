//! Taking turns, and stopping them.

pub mod adopt;
pub mod attach;
pub mod jobs;
pub mod relay;
pub mod run;
pub mod stop;
pub mod subject;
pub mod turn;

use super::common::row::Row;

pub const ROWS: &[Row] = &[
    Row::of::<turn::TakeTurn>(),
    Row::of::<turn::Start>(),
    Row::of::<turn::Serve>(),
    Row::of::<stop::Stop>(),
    Row::of::<stop::Restart>(),
    Row::of::<run::RunNow>(),
    Row::of::<attach::Attach>(),
    Row::of::<jobs::Request>(),
    Row::of::<jobs::Ci>(),
    Row::of::<jobs::StartJob>(),
    Row::of::<adopt::Adopt>(),
];
