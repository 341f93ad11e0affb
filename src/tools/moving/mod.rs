//! Moving work to and from git.

mod export;
mod follow;
mod import;
mod switch;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<import::Import>(),
    Row::of::<export::Export>(),
    Row::of::<export::Extension>(),
    Row::of::<follow::Follow>(),
    Row::of::<switch::Stage>(),
    Row::of::<switch::Accept>(),
    Row::of::<switch::Rollback>(),
    Row::of::<switch::Releases>(),
];
