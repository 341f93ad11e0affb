//! Asking for work.

mod create;
pub mod event;
mod launch;
mod post;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<launch::Launch>(),
    Row::of::<post::Post>(),
    Row::of::<create::Create>(),
    Row::of::<event::SendEvent>(),
];
