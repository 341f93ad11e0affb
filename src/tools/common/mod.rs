//! What every tool is made of, and what several groups of tools share.

pub mod arguments;
pub mod asking;
pub mod attaching;
pub mod call;
pub mod feed;
pub mod imported;
pub mod names;
pub mod row;
pub mod subject;
pub mod table;
pub mod views;
pub mod waiting;
pub mod web;
pub mod written;
