//! Asking for work.

pub mod create;
pub mod event;
pub mod launch;
pub mod post;

use super::common::row::Row;

pub const ROWS: &[Row] = &[
    Row::of::<launch::Launch>(),
    Row::of::<post::Post>(),
    Row::of::<create::Create>(),
    Row::of::<event::SendEvent>(),
];
