//! What every tool is made of, and what several groups of tools share.

pub(crate) mod arguments;
pub(super) mod asking;
pub(super) mod attaching;
pub(crate) mod call;
pub(crate) mod feed;
pub(super) mod imported;
pub(super) mod names;
pub(crate) mod prelude;
pub mod row;
pub(super) mod subject;
pub(crate) mod table;
pub(crate) mod views;
pub(super) mod waiting;
pub(crate) mod web;
mod written;
