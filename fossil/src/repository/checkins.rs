//! Check-ins, branches and ancestry.
//!
//! A branch is read from the `branch` tag alone: any check-in can claim a `sym-` tag.

use super::Repository;
use crate::{Artifact, Checkin, Error, Files, Result, TagKind};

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

    /// A check-in's own user and comment; `None` for anything else. An old check-in's manifest lies
    /// at the end of a long chain of deltas, so this does not read it.
    pub fn user_and_comment(&self, hash: &str) -> Result<Option<(String, String)>> {
        let query = "SELECT coalesce(user, ''), coalesce(comment, '') FROM event
            WHERE objid = (SELECT rid FROM blob WHERE uuid = ? AND rid NOT IN private) AND type = 'ci'";
        Ok(self.rows(query, [hash], |row| row.try_into())?.pop())
    }

    pub fn checkin(&self, hash: &str) -> Result<Checkin> {
        let mut last = self.last_checkin.borrow_mut();
        if let Some((_, checkin)) = last.as_ref().filter(|(known, _)| known == hash)
            && self.has(hash)?
        {
            return Ok(checkin.clone());
        }
        match Artifact::parse(&self.content(hash)?) {
            Some(Artifact::Checkin(checkin)) => Ok(last.insert((hash.into(), checkin)).1.clone()),
            _ => Err(unknown(hash)),
        }
    }

    /// The branch's open leaves, the newest received first. More than one is a fork.
    pub fn leaves(&self, branch: &str) -> Result<Vec<String>> {
        let (on, closed) = (tag_value("leaf.rid", "branch"), tag_value("leaf.rid", "closed"));
        let query =
            newest_first(&format!("SELECT rid FROM leaf WHERE {on} = ? AND {closed} IS NULL"));
        self.column(&query, [branch])
    }

    /// The open leaf received last. None for a branch that is closed or does not exist.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        Ok(self.leaves(branch)?.into_iter().next())
    }

    /// Whether the branch exists, open or closed.
    pub fn branch_exists(&self, branch: &str) -> Result<bool> {
        Ok(self.newest_on(branch)?.is_some())
    }

    pub fn branch_of(&self, checkin: &str) -> Result<Option<String>> {
        let branch = tag_value("blob.rid", "branch");
        let query = format!("SELECT {branch} FROM blob WHERE uuid = ? AND rid NOT IN private");
        Ok(self.value(&query, [checkin])?.flatten())
    }

    /// The primary parent and the branch that a check-in's own cards name, whatever has amended it.
    /// Reading an old manifest is slow, so that is done only for one that has been amended.
    pub fn parent_and_own_branch(&self, hash: &str) -> Result<(Option<String>, Option<String>)> {
        let query = "SELECT
                (SELECT (SELECT uuid FROM blob AS parent WHERE parent.rid = pid)
                    FROM plink INDEXED BY plink_i2 WHERE cid = blob.rid AND isprim),
                (SELECT iif(tagtype > 0, coalesce(value, ''), '') FROM tagxref
                    WHERE tagxref.rid = blob.rid AND srcid = blob.rid
                        AND tagid = (SELECT tagid FROM tag WHERE tagname = 'branch')),
                EXISTS (SELECT 1 FROM tagxref AS mark INDEXED BY sqlite_autoindex_tagxref_1
                    WHERE mark.rid = blob.rid
                        AND CASE (SELECT tagname FROM tag WHERE tagid = mark.tagid)
                            WHEN 'branch' THEN srcid NOT IN (0, blob.rid) WHEN 'parent' THEN 1 END)
            FROM blob WHERE uuid = ?";
        if let Some((parent, branch, false)) = self.rows(query, [hash], |row| row.try_into())?.pop()
        {
            return Ok((parent, branch));
        }
        // A manifest that Fossil takes and this reader does not must not stop the reading.
        let Some(Artifact::Checkin(checkin)) = self.artifact(hash)? else {
            return Ok((None, None));
        };
        let own = checkin.tags.into_iter().find(|tag| tag.name == "branch" && tag.target.is_none());
        let branch = own.map(|tag| tag.value.filter(|_| tag.kind != TagKind::Cancel));
        Ok((checkin.parents.into_iter().next(), branch.map(Option::unwrap_or_default)))
    }

    pub fn main_branch(&self) -> Result<String> {
        let named = self.setting("main-branch")?.filter(|name| !name.is_empty());
        Ok(named.unwrap_or_else(|| "trunk".into()))
    }

    /// The main branch's tip. `None` if the repository has no such branch.
    pub fn find_main_tip(&self) -> Result<Option<String>> {
        self.find_checkin(&self.main_branch()?)
    }

    /// The main branch's tip, for a caller that cannot go on without one.
    pub fn main_tip(&self) -> Result<String> {
        self.resolve_checkin(&self.main_branch()?)
    }

    /// The files at the main branch's tip. There are none if the repository has no such branch.
    pub fn main_files(&self) -> Result<Files> {
        self.find_main_tip()?.map_or(Ok(Files::new()), |tip| self.files(&tip))
    }

    /// The check-in that a full hash, a branch, a hash prefix or a tag names, tried in that order,
    /// so that no tag can stand in for a branch or a hash.
    pub fn resolve_checkin(&self, name: &str) -> Result<String> {
        self.find_checkin(name)?.ok_or_else(|| unknown(name))
    }

    fn find_checkin(&self, name: &str) -> Result<Option<String>> {
        let tagged = newest_first(
            "SELECT rid FROM tagxref INDEXED BY tagxref_i1
            WHERE tagid = (SELECT tagid FROM tag WHERE tagname = 'sym-' || ?) AND tagtype > 0",
        );
        let ways: [&dyn Fn() -> Result<Option<String>>; 5] = [
            &|| if name.len() >= 40 { self.by_prefix(name, true) } else { Ok(None) },
            &|| self.branch_tip(name),
            &|| self.newest_on(name),
            &|| self.by_prefix(name, true),
            &|| self.value(&tagged, [name]),
        ];
        ways.iter().find_map(|way| way().transpose()).transpose()
    }

    /// Whether `old` is `new` or leads to it, merges included.
    pub fn is_ancestor(&self, old: &str, new: &str) -> Result<bool> {
        let query = format!(
            "WITH RECURSIVE {} SELECT 1 FROM line WHERE rid = (SELECT rid FROM blob WHERE uuid = ?2)",
            ancestors("line", "?1")
        );
        Ok(old == new || self.value::<bool>(&query, [new, old])?.is_some())
    }

    /// Whether a check-in is an ancestor of a later one on `branch`. This is quick for a recent
    /// check-in.
    pub fn leads_on_to(&self, checkin: &str, branch: &str) -> Result<bool> {
        let query = format!(
            "WITH RECURSIVE later(rid) AS (
                SELECT cid FROM plink INDEXED BY sqlite_autoindex_plink_1
                    WHERE pid = (SELECT rid FROM blob WHERE uuid = ?1)
                UNION SELECT cid FROM later
                    CROSS JOIN plink INDEXED BY sqlite_autoindex_plink_1 ON pid = later.rid)
            SELECT 1 FROM later WHERE rid NOT IN private AND {} = ?2",
            tag_value("later.rid", "branch")
        );
        Ok(self.value::<bool>(&query, [checkin, branch])?.is_some())
    }

    pub fn is_closed(&self, checkin: &str) -> Result<bool> {
        let closed = tag_value("blob.rid", "closed");
        let query = format!("SELECT {closed} NOT NULL FROM blob WHERE uuid = ?");
        Ok(self.value(&query, [checkin])? == Some(true))
    }

    /// The shared ancestor that has no other shared one after it. If there are several, it is the
    /// newest.
    pub fn common_ancestor(&self, a: &str, b: &str) -> Result<Option<String>> {
        let nearest = newest_first(
            "SELECT rid FROM shared EXCEPT
            SELECT pid FROM shared CROSS JOIN plink INDEXED BY plink_i2 ON cid = shared.rid",
        );
        let query = format!(
            "WITH RECURSIVE {}, {},
                shared(rid) AS MATERIALIZED (SELECT rid FROM one INTERSECT SELECT rid FROM other)
            {nearest}",
            ancestors("one", "?1"),
            ancestors("other", "?2")
        );
        self.value(&query, [a, b])
    }

    /// The check-ins that merging `checkin` would add to the history of `tip`.
    pub fn brought_by(&self, checkin: &str, tip: &str) -> Result<Vec<String>> {
        let query = format!(
            "WITH RECURSIVE {}, {} SELECT uuid FROM blob
            WHERE rid IN (SELECT rid FROM one EXCEPT SELECT rid FROM other)",
            ancestors("one", "?1"),
            ancestors("other", "?2")
        );
        self.column(&query, [checkin, tip])
    }

    /// The branch's last leaf, even if it is closed.
    fn newest_on(&self, branch: &str) -> Result<Option<String>> {
        let on = tag_value("leaf.rid", "branch");
        self.value(&newest_first(&format!("SELECT rid FROM leaf WHERE {on} = ?")), [branch])
    }
}

/// The value of a tag on a row: empty if it has none, NULL if the tag is not in force.
fn tag_value(row: &str, tag: &str) -> String {
    format!(
        "(SELECT coalesce(value, '') FROM tagxref WHERE tagxref.rid = {row}
            AND tagid = (SELECT tagid FROM tag WHERE tagname = '{tag}') AND tagtype > 0)"
    )
}

/// The hashes of the public check-ins among the rows that a query gives, newest received first.
fn newest_first(rows: &str) -> String {
    format!(
        "SELECT (SELECT uuid FROM blob WHERE rid = found.rid) AS hash FROM ({rows}) AS found
        WHERE found.rid NOT IN private AND (SELECT type FROM event WHERE objid = found.rid) = 'ci'
        ORDER BY (SELECT rcvid FROM blob WHERE rid = found.rid) DESC,
            (SELECT mtime FROM event WHERE objid = found.rid) DESC, hash DESC"
    )
}

/// A table of a check-in and its ancestors. Dates can be forged, so they prune nothing.
fn ancestors(table: &str, hash: &str) -> String {
    format!(
        "{table}(rid) AS (SELECT rid FROM blob WHERE uuid = {hash}
            UNION SELECT pid FROM {table} CROSS JOIN plink INDEXED BY plink_i2 ON cid = {table}.rid)"
    )
}

fn unknown(name: &str) -> Error {
    Error::bad_input(
        format!("no check-in is named {name:?}"),
        "give a branch, a tag or at least 4 digits of a check-in's hash",
    )
}
