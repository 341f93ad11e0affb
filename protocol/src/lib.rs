//! Protocol v1, with no I/O: what a message is, and what a record's messages add up to.

pub mod again;
pub mod control;
pub mod escape;
pub mod evidence;
pub mod fold;
pub mod fragment;
pub mod handoff;
pub mod memory;
pub mod message;
pub mod node;
pub mod offer;
pub mod rank;
pub mod reference;
pub mod report;
pub mod result_tag;
pub mod run;
pub mod schedule;
pub mod signal;
pub mod text;
pub mod unit;
pub mod upstream;
pub mod validate;
pub mod values;
pub mod verdict;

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
pub const NOTE_CHARACTERS: usize = 4_000;
/// The most that a verdict's comments on lines may hold, beside its note.
pub const COMMENT_CHARACTERS: usize = 50_000;

/// The first ten digits of a hash, as Fossil shows it.
pub fn short(hash: &str) -> &str {
    hash.get(..10).unwrap_or(hash)
}

/// In a list of hosts: those of the policy's `registries` that its other rules allow.
pub const REGISTRIES: &str = "$$registries$$";
