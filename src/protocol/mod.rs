//! Protocol v1, with no I/O: what a message is, and what a record's messages add up to.

pub mod fold;
pub mod fragment;
pub mod inert;
pub mod message;
mod rank;
pub mod reference;
pub mod report;
pub mod run;
pub mod schedule;
pub mod signal;
pub mod unit;
pub mod validate;
pub mod values;

pub const VERSION: u32 = 1;
pub const MESSAGE_BYTES: usize = 1 << 20;
pub const MESSAGE_DEPTH: usize = 64;
pub const ANSWER_BYTES: usize = 64 << 10;
pub const INPUTS_PER_TURN: usize = 200;
pub const PATHS_PER_COMMIT: u64 = 5_000;

/// The login that the hub's own node speaks under when it is not speaking for a unit.
pub const NODE_LOGIN: &str = "ocx2";
/// The tag that holds a verdict: `pass: NOTE` or `fail: NOTE`.
pub const VERDICT_TAG: &str = "audited";

/// The first ten digits of a hash, as Fossil shows it.
pub fn short(hash: &str) -> &str {
    hash.get(..10).unwrap_or(hash)
}

/// In a list of hosts: those of the policy's `registries` that its other rules allow.
pub const REGISTRIES: &str = "$$registries$$";
