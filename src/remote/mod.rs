//! A node on another host than its hub.
