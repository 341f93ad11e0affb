//! Keeps some unpacked artifacts while a long history is read.
//!
//! Fossil stores an old version as a delta on the next one. Reading a history from its start
//! would therefore unpack the whole chain again for each version. Instead, a walk down a chain of
//! N deltas leaves every √N-th version here. Later walks begin at those and leave versions that
//! lie closer together, so each delta is applied only a few times, however long the chain is.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Repository;

/// The most bytes to keep of versions that a walk has passed and that nobody has asked for yet.
const AHEAD_BYTES: usize = 192 << 20;
/// The most bytes to keep of versions that were asked for. They may be asked for again, or be the
/// next one's source.
const READ_BYTES: usize = 16 << 20;
/// Every version of a chain as short as this is kept.
const SHORT_CHAIN: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Unpacked {
    ahead: ContentCache,
    read: ContentCache,
    /// The artifacts whose chains are known to have no gap.
    pub whole: HashSet<String>,
}

/// Unpacked contents by hash. The oldest are dropped first.
#[derive(Debug, Default)]
struct ContentCache {
    contents: HashMap<String, Vec<u8>>,
    order: VecDeque<String>,
    bytes: usize,
}

impl ContentCache {
    fn put(&mut self, hash: &str, content: &[u8], most_bytes: usize) {
        if content.len() > most_bytes || self.contents.contains_key(hash) {
            return;
        }
        self.bytes += content.len();
        self.contents.insert(hash.into(), content.into());
        self.order.push_back(hash.into());
        while self.bytes > most_bytes
            && let Some(oldest) = self.order.pop_front()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, hash: &str) {
        self.bytes -= self.contents.remove(hash).map_or(0, |content| content.len());
    }
}

impl Unpacked {
    pub fn get(&self, hash: &str) -> Option<&Vec<u8>> {
        self.read.contents.get(hash).or(self.ahead.contents.get(hash))
    }

    /// Offers a version that is `distance` deltas from the wanted one, on a walk of `length` deltas.
    pub fn pass(&mut self, hash: &str, content: &[u8], distance: usize, length: usize) {
        if distance == 0 {
            self.ahead.remove(hash);
            self.read.put(hash, content, READ_BYTES);
        } else if length <= SHORT_CHAIN || distance.is_multiple_of(length.isqrt()) {
            self.ahead.put(hash, content, AHEAD_BYTES);
        }
    }
}

impl Repository {
    /// Runs work that reads many old artifacts, at a cost that grows no faster than their number.
    /// What is kept for that, about 200 MiB at most, is dropped when the work ends.
    pub fn reading_history<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = self.unpacked.replace(Some(Unpacked::default()));
        let result = work();
        self.unpacked.replace(outer);
        result
    }
}
