//! Nodes on other hosts, and pools.
