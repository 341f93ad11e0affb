//! Joining a hub from another host, and the node's policy.

mod node;

use super::Row;

pub const ROWS: &[Row] = &[Row::of::<node::Configure>()];
