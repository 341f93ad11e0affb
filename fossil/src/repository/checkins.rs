//! Check-ins, branches and ancestry.
//!
//! A branch is read from the `branch` tag alone: any check-in can claim a `sym-` tag.

use super::Repository;
use crate::{Artifact, Checkin, Error, Files, Result};

/// Public check-ins with their live tags, for a query to narrow.
const TAGGED: &str = "tag JOIN tagxref USING(tagid) JOIN blob USING(rid)
    JOIN event ON objid = blob.rid AND type = 'ci'
    WHERE tagtype > 0 AND blob.rid NOT IN private";
const NEWEST_FIRST: &str = "ORDER BY rcvid DESC, event.mtime DESC, uuid DESC";

impl Repository {
    /// Every file of a check-in, given by its full hash.
    pub fn files(&self, checkin: &str) -> Result<Files> {
        let Checkin { files: changes, baseline, .. } = self.checkin(checkin)?;
        let Some(baseline) = baseline else { return Ok(changes) };
        let mut files = self.checkin(&baseline)?.files;
        files.extend(changes);
        files.retain(|_, file| !file.hash.is_empty());
        Ok(files)
    }

    pub fn checkin(&self, hash: &str) -> Result<Checkin> {
        match Artifact::parse(&self.content(hash)?) {
            Some(Artifact::Checkin(checkin)) => Ok(checkin),
            _ => Err(unknown(hash)),
        }
    }

    /// The branch's open leaves, the newest received first. More than one is a fork.
    pub fn leaves(&self, branch: &str) -> Result<Vec<String>> {
        let query = format!(
            "SELECT uuid FROM leaf CROSS JOIN tagxref USING(rid) JOIN blob USING(rid)
                JOIN event ON objid = leaf.rid AND type = 'ci'
            WHERE tagxref.tagid = (SELECT tagid FROM tag WHERE tagname = 'branch')
                AND tagtype > 0 AND value = ? AND leaf.rid NOT IN private
                AND NOT EXISTS(SELECT 1 FROM tagxref AS mark JOIN tag USING(tagid)
                    WHERE mark.rid = leaf.rid AND tagname = 'closed' AND mark.tagtype > 0)
            {NEWEST_FIRST}"
        );
        self.column(&query, [branch])
    }

    /// The open leaf received last. None for a branch that is closed or does not exist.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.leaves(branch)?.into_iter().next())
    }

    /// True for a closed branch too.
    pub fn branch_exists(&self, branch: &str) -> Result<bool> {
        let query = format!("SELECT 1 FROM {TAGGED} AND tagname = 'branch' AND value = ?");
        Ok(self.value::<bool>(&query, [branch])?.is_some())
    }

    pub fn branch_of(&self, checkin: &str) -> Result<Option<String>> {
        let query = format!("SELECT value FROM {TAGGED} AND tagname = 'branch' AND uuid = ?");
        Ok(self.value(&query, [checkin])?.flatten())
    }

    pub fn main_branch(&self) -> Result<String> {
        let named = self.setting("main-branch")?.filter(|name| !name.is_empty());
        Ok(named.unwrap_or_else(|| "trunk".into()))
    }

    /// The check-in that a full hash, a branch, a hash prefix or a tag names, tried in that order,
    /// so that no tag can stand in for a branch or a hash.
    pub fn resolve_checkin(&self, name: &str) -> Result<String> {
        let newest = |tag: &str, value: Option<&str>| {
            let query = format!(
                "SELECT uuid FROM {TAGGED} AND tagname = ?1 AND (?2 IS NULL OR value = ?2)
                {NEWEST_FIRST}"
            );
            self.value(&query, (tag, value))
        };
        let ways: [&dyn Fn() -> Result<Option<String>>; 5] = [
            &|| if name.len() >= 40 { self.by_prefix(name, true) } else { Ok(None) },
            &|| self.branch_tip(name),
            &|| newest("branch", Some(name)),
            &|| self.by_prefix(name, true),
            &|| newest(&format!("sym-{name}"), None),
        ];
        ways.iter().find_map(|way| way().transpose()).unwrap_or_else(|| Err(unknown(name)))
    }

    /// Whether `old` is `new` or leads to it, merges included.
    pub fn is_ancestor(&self, old: &str, new: &str) -> Result<bool> {
        let query = format!(
            "WITH RECURSIVE {} SELECT 1 FROM line WHERE rid = (SELECT rid FROM blob WHERE uuid = ?2)",
            ancestors("line", "?1")
        );
        Ok(old == new || self.value::<bool>(&query, [new, old])?.is_some())
    }

    /// The shared ancestor that leads to no other; of several, the newest.
    pub fn common_ancestor(&self, a: &str, b: &str) -> Result<Option<String>> {
        let query = format!(
            "WITH RECURSIVE {}, {},
                shared(rid) AS MATERIALIZED (SELECT rid FROM one INTERSECT SELECT rid FROM other)
            SELECT uuid FROM shared JOIN blob USING(rid) JOIN event ON objid = rid
            WHERE rid NOT IN (SELECT pid FROM shared JOIN plink ON cid = shared.rid)
            {NEWEST_FIRST}",
            ancestors("one", "?1"),
            ancestors("other", "?2")
        );
        self.value(&query, [a, b])
    }
}

/// A table of a check-in and its ancestors. Dates can be forged, so they prune nothing.
fn ancestors(table: &str, hash: &str) -> String {
    format!(
        "{table}(rid) AS (SELECT rid FROM blob WHERE uuid = {hash}
            UNION SELECT pid FROM plink JOIN {table} ON cid = {table}.rid)"
    )
}

fn unknown(name: &str) -> Error {
    Error::bad_input(
        format!("no check-in is named {name:?}"),
        "give a branch, a tag or at least 4 digits of a check-in's hash",
    )
}
