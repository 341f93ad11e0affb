//! What the repository received, from whom and in which order.
//!
//! Fossil has no log to follow. A blob's row number only grows, but a row can be made long before
//! it can be read: a phantom, a held post, a delta without its base. A cursor therefore holds the
//! highest row that was read, and the rows below it that are not yet readable.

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
    /// The sender's row in the `user` table, which is kept when the login is renamed or deleted.
    #[serde(default)]
    pub sender_id: Option<i64>,
    /// It came in a signed sync request, which Fossil takes only from a login that may check in.
    #[serde(default)]
    pub was_pushed: bool,
    /// The row of Fossil's receive log. All artifacts of one push share it.
    pub receipt: i64,
    /// When it was received, by the clock of the repository's host.
    pub received: Timestamp,
}

/// A position in one repository's arrivals. The default is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The highest row that was read. It is always a public one, because Fossil deletes a rejected
    /// post and gives its number to the next blob.
    row: i64,
    receipt: i64,
    waiting: BTreeSet<i64>,
    /// Tells whether `row` and `receipt` still mean what they did.
    fingerprint: String,
}

impl Cursor {
    /// The newest receipt among the arrivals that have been read.
    pub fn receipt(&self) -> i64 {
        self.receipt
    }

    /// Whether one of the next arrivals became readable late, as a post does that a moderator held.
    /// A reader that began now would get it earlier, among the arrivals before this cursor.
    pub fn has_passed(&self, next: &[Arrival]) -> bool {
        *self != Self::default() && next.iter().any(|arrival| arrival.receipt <= self.receipt)
    }
}

/// A blob, with the fields that decide whether and when `arrivals` returns it.
struct Blob {
    row: i64,
    public: bool,
    /// The date that a crosslinked artifact claims. `None` for any other blob.
    date: Option<f64>,
    arrival: Arrival,
}

/// Only the newest version of a tech note has an event; each has its tag.
const BLOBS: &str = "SELECT rid, size >= 0 AND rid NOT IN private,
        coalesce(
            (SELECT coalesce(omtime, mtime) FROM event WHERE objid = blob.rid AND type <> 'e'),
            (SELECT mtime FROM tagxref AS mark INDEXED BY sqlite_autoindex_tagxref_1
                WHERE mark.rid = blob.rid AND srcid = blob.rid
                    AND (SELECT tagname FROM tag WHERE tagid = mark.tagid) GLOB 'event-*'),
            (SELECT mtime FROM event WHERE objid = blob.rid)),
        uuid,
        (SELECT login FROM user WHERE uid = (SELECT uid FROM rcvfrom WHERE rcvid = blob.rcvid)),
        coalesce(rcvid, 0),
        (SELECT julianday(mtime) FROM rcvfrom WHERE rcvid = blob.rcvid),
        (SELECT uid FROM rcvfrom WHERE rcvid = blob.rcvid),
        coalesce((SELECT nonce NOT NULL FROM rcvfrom WHERE rcvid = blob.rcvid), 0)
    FROM blob";

/// Rows that Fossil cannot crosslink until something else comes.
const INCOMPLETE: &str = "WITH RECURSIVE absent(rid) AS (
        SELECT rid FROM phantom WHERE (SELECT size FROM blob WHERE rid = phantom.rid) < 0
        UNION SELECT delta.rid FROM absent CROSS JOIN delta INDEXED BY delta_i1
            ON srcid = absent.rid)
    SELECT rid FROM absent
    UNION ALL SELECT rid FROM orphan WHERE (SELECT 1 FROM event WHERE objid = orphan.rid) IS NULL";

impl Repository {
    /// Gives an artifact's arrival once it is public and Fossil has crosslinked it. This proves a
    /// write.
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
        let tagged = "SELECT rid FROM tagxref INDEXED BY tagxref_i1
            WHERE tagid = (SELECT tagid FROM tag WHERE tagname = 'wiki-' || ?)";
        let mut versions = Vec::new();
        for arrival in in_order(self.blobs_at(self.column(tagged, [name])?)?) {
            // Anyone who may push can put the page's tag on something else.
            if matches!(self.artifact(&arrival.hash)?, Some(Artifact::Wiki(p)) if p.name == name) {
                versions.push(arrival);
            }
        }
        Ok(versions)
    }

    /// The sorted names of the wiki pages that start with `prefix`, emptied ones included.
    pub fn wiki_names(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT substr(tagname, 6) FROM tag INDEXED BY sqlite_autoindex_tag_1
            WHERE tagname >= 'wiki-' || ?1 AND tagname < 'wiki-' || ?1 || char(1114111)
                AND (SELECT 1 FROM tagxref AS mark INDEXED BY tagxref_i1
                    WHERE mark.tagid = tag.tagid AND srcid = mark.rid AND mark.rid NOT IN private
                        AND (SELECT type FROM event WHERE objid = mark.rid) = 'w')
            ORDER BY tagname";
        self.column(query, [prefix])
    }

    fn advance(&self, cursor: &Cursor, limit: usize) -> Result<(Vec<Arrival>, Cursor)> {
        let incomplete: HashSet<i64> = self.column(INCOMPLETE, [])?.into_iter().collect();
        let ready = |blob: &Blob| blob.public && !incomplete.contains(&blob.row);
        let due =
            |blob: &Blob| (ready(blob) && blob.date.is_some()).then_some(blob.arrival.receipt);
        let mut blobs = self.blobs_at(cursor.waiting.iter().copied())?;
        let mut receipts: Vec<i64> = blobs.iter().filter_map(due).collect();

        // The page ends with the push that holds the last of the next `limit` artifacts.
        let newest: i64 = self.value("SELECT max(rid) FROM blob", [])?.flatten().unwrap_or(0);
        let (mut read_to, enough) = (cursor.row, receipts.len().saturating_add(limit));
        while read_to < newest && receipts.len() < enough {
            read_to += 1;
            for blob in self.blobs_at([read_to])? {
                receipts.extend(due(&blob));
                blobs.push(blob);
            }
        }
        receipts.sort_unstable();
        let last_receipt = receipts.get(limit - 1).copied().unwrap_or(i64::MAX);
        let last_row = "SELECT rid FROM blob WHERE +rid <= ?
                OR (coalesce(rcvid, 0) <= ? AND size >= 0 AND rid NOT IN private)
            ORDER BY rid DESC LIMIT 1";
        let row = self.value(last_row, [cursor.row, last_receipt])?.unwrap_or(cursor.row);
        blobs.extend(self.blobs_at(read_to + 1..=row)?);
        blobs.retain(|blob| blob.row <= row);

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
                WHERE coalesce((SELECT size FROM blob WHERE uuid = CAST(shun.uuid AS TEXT)), -1) < 0))";
        Ok(self.value(query, (&self.project_code, cursor.row, cursor.receipt))?.unwrap_or_default())
    }

    fn blobs_at(&self, rows: impl IntoIterator<Item = i64>) -> Result<Vec<Blob>> {
        let mut blobs = Vec::new();
        for row in rows {
            blobs.extend(self.blobs("rid = ?", [row])?);
        }
        Ok(blobs)
    }

    fn blobs(&self, condition: &str, params: impl Params) -> Result<Vec<Blob>> {
        self.rows(&format!("{BLOBS} WHERE {condition}"), params, read_blob)
    }
}

fn read_blob(row: &Row) -> rusqlite::Result<Blob> {
    let received = row.get::<_, Option<f64>>(6)?.and_then(from_julian_day).unwrap_or_default();
    let arrival = Arrival {
        hash: row.get(3)?,
        sender: row.get(4)?,
        sender_id: row.get(7)?,
        was_pushed: row.get(8)?,
        receipt: row.get(5)?,
        received,
    };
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
