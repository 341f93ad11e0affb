//! What the repository received, from whom and in which order.
//!
//! Fossil has no log to follow. A blob's row number only grows, but a row can be made long before
//! it can be read: a phantom, a held post, a delta without its base. So a cursor is the highest
//! row that was dealt with, and the rows below it that still wait.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::{Artifact, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub hash: String,
    /// The login that delivered it to this file. In a clone that says nothing of its author.
    pub sender: Option<String>,
    /// Shared by all that came in one push.
    pub receipt: i64,
    /// By the clock of the repository's host.
    pub received: Timestamp,
}

/// A place in one repository's arrivals. The default is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Always a public row: Fossil deletes a rejected post and gives its number to the next blob.
    row: i64,
    receipt: i64,
    waiting: BTreeSet<i64>,
    /// Tells whether `row` and `receipt` still mean what they did.
    fingerprint: String,
}

/// A blob, with what decides whether and when it is given out.
struct Blob {
    row: i64,
    public: bool,
    /// Some for a crosslinked artifact: the date that it claims.
    date: Option<f64>,
    arrival: Arrival,
}

/// Only the newest version of a tech note has an event; each has its tag.
const BLOBS: &str = "SELECT blob.rid, size >= 0 AND blob.rid NOT IN private AS public,
        CASE WHEN coalesce(event.type, 'e') = 'e' THEN coalesce(
            (SELECT tagxref.mtime FROM tagxref CROSS JOIN tag USING(tagid)
                WHERE tagxref.rid = blob.rid AND srcid = blob.rid AND tagname GLOB 'event-*'),
            event.mtime)
        ELSE coalesce(omtime, event.mtime) END AS date,
        uuid, login, coalesce(blob.rcvid, 0), julianday(rcvfrom.mtime)
    FROM blob LEFT JOIN event ON objid = blob.rid
        LEFT JOIN rcvfrom ON rcvfrom.rcvid = blob.rcvid LEFT JOIN user ON user.uid = rcvfrom.uid";

/// Rows that Fossil cannot crosslink until something else comes.
const INCOMPLETE: &str = "WITH RECURSIVE absent(rid) AS (
        SELECT rid FROM phantom CROSS JOIN blob USING(rid) WHERE size < 0
        UNION SELECT delta.rid FROM absent CROSS JOIN delta ON srcid = absent.rid)
    SELECT rid FROM absent UNION ALL SELECT rid FROM orphan WHERE rid NOT IN (SELECT objid FROM event)";

impl Repository {
    /// Some once the artifact is public and Fossil has taken it in: the proof of a write.
    pub fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        Ok(in_order(self.blobs("uuid = ?", [hash])?).pop())
    }

    /// The public structural artifacts after `cursor`, each once, and the cursor after them.
    ///
    /// They come by receipt, then date, then hash; one that becomes readable late comes then,
    /// under its first receipt. `limit` never splits a push, and an empty list means caught up.
    /// None means that the cursor does not fit this file: start again from the default.
    pub fn arrivals(
        &self,
        cursor: &Cursor,
        limit: usize,
    ) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        self.snapshot(|| {
            let fits =
                *cursor == Cursor::default() || cursor.fingerprint == self.fingerprint(cursor)?;
            fits.then(|| self.advance(cursor, limit.max(1))).transpose()
        })
    }

    /// Every version of a wiki page, in order of receipt.
    pub fn wiki_versions(&self, name: &str) -> Result<Vec<Arrival>> {
        let tagged = "event.type = 'w' AND blob.rid IN
            (SELECT rid FROM tag JOIN tagxref USING(tagid) WHERE tagname = 'wiki-' || ?)";
        let mut versions = Vec::new();
        for arrival in in_order(self.blobs(tagged, [name])?) {
            // Anyone who may push can put the page's tag on something else.
            if matches!(self.artifact(&arrival.hash)?, Some(Artifact::Wiki(p)) if p.name == name) {
                versions.push(arrival);
            }
        }
        Ok(versions)
    }

    /// The sorted names of the wiki pages that start with `prefix`, emptied ones included.
    pub fn wiki_names(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT substr(tagname, 6) FROM tag
            WHERE tagname >= 'wiki-' || ?1 AND tagname < 'wiki-' || ?1 || char(1114111)
                AND EXISTS(SELECT 1 FROM tagxref JOIN event ON objid = rid AND type = 'w'
                    WHERE tagxref.tagid = tag.tagid AND srcid = rid AND rid NOT IN private)
            ORDER BY tagname";
        self.column(query, [prefix])
    }

    fn advance(&self, cursor: &Cursor, limit: usize) -> Result<(Vec<Arrival>, Cursor)> {
        let incomplete: HashSet<i64> = self.column(INCOMPLETE, [])?.into_iter().collect();
        let ready = |blob: &Blob| blob.public && !incomplete.contains(&blob.row);
        let mut blobs = Vec::new();
        for row in &cursor.waiting {
            blobs.extend(self.blobs("blob.rid = ?", [row])?);
        }

        // The page ends with the push that holds the last of the next `limit` artifacts.
        let ahead = self.blobs(
            "blob.rid > ? AND public AND date NOT NULL ORDER BY blob.rid LIMIT ?",
            [cursor.row, i64::try_from(limit).unwrap_or(i64::MAX)],
        )?;
        let due = blobs.iter().chain(&ahead).filter(|blob| ready(blob) && blob.date.is_some());
        let mut receipts: Vec<i64> = due.map(|blob| blob.arrival.receipt).collect();
        receipts.sort_unstable();
        let last_receipt = receipts.get(limit - 1).copied().unwrap_or(i64::MAX);
        let last_row = "SELECT rid FROM blob WHERE rid > ? AND coalesce(rcvid, 0) <= ?
            AND size >= 0 AND rid NOT IN private ORDER BY rid DESC LIMIT 1";
        let row = self.value(last_row, [cursor.row, last_receipt])?.unwrap_or(cursor.row);
        blobs.extend(self.blobs("blob.rid > ? AND blob.rid <= ?", [cursor.row, row])?);

        let (done, waiting): (Vec<_>, Vec<_>) =
            blobs.into_iter().partition(|blob| ready(blob) && blob.arrival.receipt <= last_receipt);
        let mut next = Cursor {
            row,
            receipt: done.iter().map(|blob| blob.arrival.receipt).fold(cursor.receipt, i64::max),
            waiting: waiting.iter().map(|blob| blob.row).collect(),
            fingerprint: String::new(),
        };
        next.fingerprint = self.fingerprint(&next)?;
        Ok((in_order(done), next))
    }

    fn fingerprint(&self, cursor: &Cursor) -> Result<String> {
        let query = "SELECT format('%s %s %.8f %d', ?1,
            (SELECT uuid FROM blob WHERE rid = ?2),
            (SELECT julianday(mtime) FROM rcvfrom WHERE rcvid = ?3),
            (SELECT count(*) FROM shun
                WHERE NOT EXISTS(SELECT 1 FROM blob WHERE blob.uuid = CAST(shun.uuid AS TEXT)
                    AND size >= 0)))";
        Ok(self.value(query, (&self.project_code, cursor.row, cursor.receipt))?.unwrap_or_default())
    }

    fn blobs(&self, condition: &str, params: impl Params) -> Result<Vec<Blob>> {
        self.rows(&format!("{BLOBS} WHERE {condition}"), params, read_blob)
    }
}

fn read_blob(row: &Row) -> rusqlite::Result<Blob> {
    let received = row.get::<_, Option<f64>>(6)?.and_then(from_julian_day).unwrap_or_default();
    let arrival =
        Arrival { hash: row.get(3)?, sender: row.get(4)?, receipt: row.get(5)?, received };
    // A tag can set a check-in's date to anything, even to no number.
    let date = row.get(2).unwrap_or(Some(0.0));
    Ok(Blob { row: row.get(0)?, public: row.get(1)?, date, arrival })
}

fn from_julian_day(day: f64) -> Option<Timestamp> {
    const UNIX_EPOCH: f64 = 2_440_587.5;
    Timestamp::from_millisecond(((day - UNIX_EPOCH) * 86_400_000.0).round() as i64).ok()
}

/// The public artifacts among these, by receipt, date and hash.
fn in_order(blobs: Vec<Blob>) -> Vec<Arrival> {
    let public = blobs.into_iter().filter(|blob| blob.public);
    let mut dated: Vec<_> = public.filter_map(|blob| Some((blob.date?, blob.arrival))).collect();
    dated.sort_by(|(a_date, a), (b_date, b)| {
        a.receipt.cmp(&b.receipt).then(a_date.total_cmp(b_date)).then_with(|| a.hash.cmp(&b.hash))
    });
    dated.into_iter().map(|(_, arrival)| arrival).collect()
}
