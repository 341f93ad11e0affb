//! A ticket in, a checked commit and a signed report out.

mod agents;
mod bad_input;
mod builds;
mod end_to_end;
mod given_files;
mod invariants;
mod meanwhile;
mod nothing_dropped;
mod own_servers;
mod renewing;
mod sandboxed;
mod together;
mod trees;
mod waking;

/// Answers with the last line that it was asked.
const PARROT: &str = "grep -v '^`*$' | tail -n 1";
const FIX: &str = "echo 42 > answer.txt";
/// Says that it has begun, then waits for the test to let it go on. Both are files in its HOME.
const GATED: &str = "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done";
