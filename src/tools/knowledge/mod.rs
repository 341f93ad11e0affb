//! What is known: context, memory and search.

pub mod context;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<context::Context>()];
