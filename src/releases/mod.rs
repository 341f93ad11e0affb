//! Builds of ocx2 beside each other, and what a host needs to run one.
