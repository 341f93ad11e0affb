//! Artifacts by name. Private ones, such as posts held for a moderator, count as absent.

use std::collections::HashSet;

use super::Repository;
use crate::encoding::{apply_delta, decompress};
use crate::{Artifact, Error, Result};

const SHORTEST_PREFIX: usize = 4;

impl Repository {
    pub fn content(&self, hash: &str) -> Result<Vec<u8>> {
        self.stored(hash)?.ok_or_else(|| {
            Error::unavailable(
                format!("the repository does not hold the artifact {hash}"),
                "sync with a repository that has it, then try again",
            )
        })
    }

    /// Whether `content` would find it.
    pub fn has(&self, hash: &str) -> Result<bool> {
        let query = "WITH RECURSIVE chain(rid) AS (
                SELECT rid FROM blob WHERE uuid = ? AND rid NOT IN private
                UNION SELECT (SELECT srcid FROM delta WHERE rid = chain.rid) FROM chain)
            SELECT coalesce(min(coalesce((SELECT size FROM blob WHERE rid = chain.rid), -1)), -1) >= 0
            FROM chain WHERE rid NOT NULL";
        Ok(self.value(query, [hash])?.unwrap_or(false))
    }

    /// None if it is absent or is no structural artifact.
    pub fn artifact(&self, hash: &str) -> Result<Option<Artifact>> {
        Ok(self.stored(hash)?.and_then(|bytes| Artifact::parse(&bytes)))
    }

    /// The one artifact whose hash starts with `prefix`.
    pub fn resolve(&self, prefix: &str) -> Result<String> {
        self.by_prefix(prefix, false)?.ok_or_else(|| {
            Error::bad_input(
                format!("no artifact is named {prefix:?}"),
                format!("give at least the first {SHORTEST_PREFIX} digits of its hash"),
            )
        })
    }

    pub(super) fn by_prefix(&self, prefix: &str, only_checkins: bool) -> Result<Option<String>> {
        if prefix.len() < SHORTEST_PREFIX || !prefix.bytes().all(|c| c.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let query = "SELECT uuid FROM blob INDEXED BY sqlite_autoindex_blob_1
            WHERE uuid >= ?1 AND uuid < ?1 || 'g' AND size >= 0 AND rid NOT IN private
                AND (NOT ?2 OR (SELECT type FROM event WHERE objid = blob.rid) = 'ci')
            ORDER BY uuid LIMIT 10";
        let mut found: Vec<String> =
            self.column(query, (prefix.to_ascii_lowercase(), only_checkins))?;
        if found.len() > 1 {
            let message = format!("{prefix:?} is ambiguous: it starts {}", found.join(", "));
            return Err(Error::bad_input(message, "give more digits of the hash"));
        }
        Ok(found.pop())
    }

    fn stored(&self, hash: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut chain) = self.chain(hash)? else { return Ok(None) };
        let mut unpack = || {
            let whole = decompress(&chain.pop()?)?;
            chain
                .iter()
                .rev()
                .try_fold(whole, |base, delta| apply_delta(&base, &decompress(delta)?))
        };
        unpack().map(Some).ok_or_else(|| Error::damaged(format!("{hash} does not unpack")))
    }

    /// The compressed deltas that make an artifact, and last the whole one that they start from.
    fn chain(&self, hash: &str) -> Result<Option<Vec<Vec<u8>>>> {
        let link = |row: &rusqlite::Row| -> rusqlite::Result<(Vec<u8>, Option<i64>)> {
            Ok((row.get::<_, Option<_>>(0)?.unwrap_or_default(), row.get(1)?))
        };
        let first = "SELECT content, (SELECT srcid FROM delta WHERE rid = blob.rid) FROM blob
            WHERE uuid = ? AND size >= 0 AND rid NOT IN private";
        let later = "SELECT content, (SELECT srcid FROM delta WHERE rid = blob.rid) FROM blob
            WHERE rid = ? AND size >= 0";
        // Fossil turns old versions into deltas as new ones come, so the links must be of one time.
        self.snapshot(|| {
            let (mut chain, mut seen) = (Vec::new(), HashSet::new());
            let mut next = self.rows(first, [hash], link)?.pop();
            while let Some((packed, source)) = next {
                chain.push(packed);
                let Some(source) = source else { return Ok(Some(chain)) };
                if !seen.insert(source) {
                    return Err(Error::damaged(format!("the deltas of {hash} form a loop")));
                }
                next = self.rows(later, [source], link)?.pop();
            }
            Ok(None)
        })
    }
}
