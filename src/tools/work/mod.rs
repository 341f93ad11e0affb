//! Taking turns, and stopping them.

mod adopt;
mod attach;
mod jobs;
mod relay;
pub(crate) mod run;
mod stop;
mod subject;
pub(crate) mod turn;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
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
