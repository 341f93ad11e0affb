//! Artifacts by name. Private ones, such as posts held for a moderator, count as absent.

use std::collections::HashSet;

use super::Repository;
use crate::encoding::{apply_delta, decompress};
use crate::{Artifact, Error, Result};

const SHORTEST_PREFIX: usize = 4;

struct Link {
    hash: String,
    /// Compressed: a delta, or the whole artifact at the end of a chain.
    packed: Vec<u8>,
}

impl Repository {
    pub fn content(&self, hash: &str) -> Result<Vec<u8>> {
        self.stored(hash)?.ok_or_else(|| {
            Error::unavailable(
                format!("the repository does not hold the artifact {hash}"),
                "sync with a repository that has it, then try again",
            )
        })
    }

    /// Whether `content` would find this artifact.
    pub fn has(&self, hash: &str) -> Result<bool> {
        // A loop of deltas is left to the query below, so that it is `content` that reports it.
        if let Some(unpacked) = self.unpacked.borrow_mut().as_mut()
            && let Ok(chain) = self.chain(hash, false, |it| unpacked.whole.contains(it))
        {
            let has = chain.is_some();
            unpacked.whole.extend(chain.into_iter().flatten().map(|link| link.hash));
            return Ok(has);
        }
        let query = "WITH RECURSIVE chain(rid) AS (
                SELECT rid FROM blob WHERE uuid = ? AND rid NOT IN private
                UNION SELECT (SELECT srcid FROM delta WHERE rid = chain.rid) FROM chain)
            SELECT coalesce(min(coalesce((SELECT size FROM blob WHERE rid = chain.rid), -1)), -1) >= 0
            FROM chain WHERE rid NOT NULL";
        Ok(self.value(query, [hash])?.unwrap_or(false))
    }

    /// Parses a structural artifact. `None` if it is absent or is not structural.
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
        let mut unpacked = self.unpacked.borrow_mut();
        let is_kept = |hash: &str| unpacked.as_ref().is_some_and(|it| it.get(hash).is_some());
        let Some(chain) = self.chain(hash, true, is_kept)? else { return Ok(None) };
        let mut content: Option<Vec<u8>> = None;
        for (distance, link) in chain.iter().enumerate().rev() {
            let next = match (&content, unpacked.as_ref().and_then(|it| it.get(&link.hash))) {
                (_, Some(kept)) => Some(kept.clone()),
                (Some(source), _) => {
                    decompress(&link.packed).and_then(|delta| apply_delta(source, &delta))
                }
                (None, _) => decompress(&link.packed),
            };
            let next = next.ok_or_else(|| Error::damaged(format!("{hash} does not unpack")))?;
            unpacked.iter_mut().for_each(|it| it.pass(&link.hash, &next, distance, chain.len()));
            content = Some(next);
        }
        Ok(content)
    }

    /// An artifact and each source of its deltas, up to one that is stored whole or `is_known`.
    /// None if one of them is absent.
    fn chain(
        &self,
        hash: &str,
        with_content: bool,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Option<Vec<Link>>> {
        let link = |row: &rusqlite::Row| -> rusqlite::Result<(Link, Option<i64>)> {
            let packed = row.get::<_, Option<_>>(1)?.unwrap_or_default();
            Ok((Link { hash: row.get(0)?, packed }, row.get(2)?))
        };
        let first = "SELECT CAST(uuid AS TEXT), iif(?2, content, NULL), (SELECT srcid FROM delta WHERE rid = blob.rid)
            FROM blob WHERE uuid = ?1 AND size >= 0 AND rid NOT IN private";
        let later = "SELECT CAST(uuid AS TEXT), iif(?2, content, NULL), (SELECT srcid FROM delta WHERE rid = blob.rid)
            FROM blob WHERE rid = ?1 AND size >= 0";
        // Fossil turns old versions into deltas as new ones arrive, so the whole chain is read in
        // one transaction.
        self.snapshot(|| {
            let (mut chain, mut seen) = (Vec::new(), HashSet::new());
            let mut next = self.rows(first, (hash, with_content), link)?.pop();
            while let Some((found, source)) = next {
                let source = source.filter(|_| !is_known(&found.hash));
                chain.push(found);
                let Some(source) = source else { return Ok(Some(chain)) };
                if !seen.insert(source) {
                    return Err(Error::damaged(format!("the deltas of {hash} form a loop")));
                }
                next = self.rows(later, (source, with_content), link)?.pop();
            }
            Ok(None)
        })
    }
}
