//! Joining a hub from another host, and the node's policy.

pub mod enroll;
mod feed;
mod node;

use super::Row;

pub const ROWS: &[Row] =
    &[Row::of::<node::Configure>(), Row::of::<feed::Feed>(), Row::of::<enroll::Enroll>()];
