//! Asking for work.

pub mod asking;
pub mod create;
pub mod launch;
pub mod post;

use super::Row;

pub const ROWS: &[Row] =
    &[Row::of::<launch::Launch>(), Row::of::<post::Post>(), Row::of::<create::Create>()];
