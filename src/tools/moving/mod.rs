//! Moving work to and from git.

pub mod export;
pub mod import;

use super::Row;

pub const ROWS: &[Row] =
    &[Row::of::<import::Import>(), Row::of::<export::Export>(), Row::of::<export::Extension>()];
