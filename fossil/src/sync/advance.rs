//! A push that the hub takes only while a branch's tip is unchanged.
//!
//! Fossil accepts a fork, and has no conditional push. But every write begins with a row in its
//! receive log, so a unique index on "the next row, and ours" makes SQLite roll our request back,
//! whole, if any other came first. It constrains no other request, even if a crash leaves it.

use std::time::{Duration, Instant};

use rusqlite::{Transaction, TransactionBehavior};

use super::{Endpoint, Sender, xfer};
use crate::{Error, Repository, Result};

const GUARD: &str = "ocx2_next_receipt_";
/// Fossil's default for `lock-timeout`, in seconds.
const LOCK_SECONDS: i64 = 60;
const PATIENCE: Duration = Duration::from_secs(150);
const CLIENT: &str = "ocx2";

enum Claim {
    Taken,
    /// Someone's `fossil commit` holds Fossil's check-in lock on the tip.
    Busy,
    Moved,
}

impl Repository {
    /// Pushes to this file if `tip` is still the only leaf of `branch` and `holds` is true, and
    /// says whether it did. No artifact arrives between those two tests and the push.
    pub fn push_onto(
        &self,
        branch: &str,
        tip: &str,
        sender: &Sender,
        artifacts: &[Vec<u8>],
        holds: impl Fn() -> bool,
    ) -> Result<bool> {
        let writer = Self::open_writable(self.path())?;
        let request = xfer::request(sender, artifacts)?;
        let nonce = xfer::nonce_of(&request);
        let (endpoint, deadline) = (Endpoint::File(self.path().into()), Instant::now() + PATIENCE);
        while Instant::now() < deadline {
            match writer.claim(branch, tip, &sender.login, &nonce)? {
                Claim::Moved => return Ok(false),
                Claim::Busy => std::thread::sleep(Duration::from_millis(200)),
                Claim::Taken if !holds() => return writer.release(tip, &nonce).map(|()| false),
                Claim::Taken => {
                    let sent = xfer::deliver(&endpoint, &request, &sender.login);
                    writer.release(tip, &nonce)?;
                    match sent {
                        Err(error) if error.message.contains(GUARD) => {}
                        sent => return sent.map(|()| true),
                    }
                }
            }
        }
        Err(Error::unavailable(
            format!("others kept writing to the hub, or kept the check-in lock on {branch}"),
            "try again",
        ))
    }

    /// In one transaction: looks at the tip, takes Fossil's check-in lock and sets the guard.
    fn claim(&self, branch: &str, tip: &str, login: &str, nonce: &str) -> Result<Claim> {
        let write = Transaction::new_unchecked(self.sql(), TransactionBehavior::Immediate)?;
        if self.leaves(branch)? != [tip] {
            return Ok(Claim::Moved);
        }
        let seconds = self.setting("lock-timeout")?.and_then(|it| it.parse().ok());
        let locked = write.execute(
            "INSERT INTO config(name, value, mtime)
             VALUES('ci-lock-' || ?1, json_object('login', ?2, 'clientid', ?3), unixepoch())
             ON CONFLICT DO UPDATE SET value = excluded.value, mtime = excluded.mtime
               WHERE mtime <= unixepoch() - ?4 OR json_extract(value, '$.clientid') = ?3",
            (tip, login, CLIENT, seconds.unwrap_or(LOCK_SECONDS)),
        )?;
        if locked == 0 {
            return Ok(Claim::Busy);
        }
        let next: i64 =
            write.query_row("SELECT coalesce(max(rcvid), 0) + 1 FROM rcvfrom", [], |row| {
                row.get(0)
            })?;
        write.execute_batch(&format!(
            "CREATE UNIQUE INDEX {GUARD}{nonce} ON rcvfrom(uid IS uid)
             WHERE rcvid = {next} OR nonce = '{nonce}'"
        ))?;
        write.commit()?;
        Ok(Claim::Taken)
    }

    fn release(&self, tip: &str, nonce: &str) -> Result<()> {
        let write = Transaction::new_unchecked(self.sql(), TransactionBehavior::Immediate)?;
        write.execute_batch(&format!("DROP INDEX IF EXISTS {GUARD}{nonce}"))?;
        write.execute(
            "DELETE FROM config WHERE name = 'ci-lock-' || ?1
               AND json_extract(value, '$.clientid') = ?2",
            (tip, CLIENT),
        )?;
        Ok(write.commit()?)
    }
}
