//! Joining a hub from another host, and the node's policy.

use super::Row;

pub const ROWS: &[Row] = &[];
