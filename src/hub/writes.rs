//! What this thread has written to the hub, so that a command that fails can say so.

use std::cell::RefCell;

/// How many writes are kept track of.
const KEPT: usize = 500;

pub(crate) enum Write {
    /// The hash of an artifact that was built. It is named only if the hub turns out to have it.
    Artifact(String),
    /// A change that is not an artifact, in words that follow "it had".
    Change(String),
}

pub(crate) fn note(write: Write) {
    WRITES.with_borrow_mut(|writes| writes.extend((writes.len() < KEPT).then_some(write)));
}

thread_local! {
    /// The writes of the tool that this thread is running.
    static WRITES: RefCell<Vec<Write>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, and gives its result with the writes that it noted.
pub(crate) fn during<T>(work: impl FnOnce() -> T) -> (T, Vec<Write>) {
    let outer = WRITES.take();
    (work(), WRITES.replace(outer))
}
