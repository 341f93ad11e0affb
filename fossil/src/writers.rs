//! Waiting for another writer.
//!
//! Much of Fossil reads first and writes later in one transaction. SQLite cannot let that wait, so
//! it fails at once, with nothing stored, and the only remedy is to run it again.

use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How long to keep trying. Where Fossil can wait, it does so for up to 15 s on each try.
const PATIENCE: Duration = Duration::from_secs(40);

/// Repeats `attempt` while its outcome `met_a_writer`, and gives the last outcome.
pub fn between_writers<T>(mut attempt: impl FnMut() -> T, met_a_writer: impl Fn(&T) -> bool) -> T {
    let (mut pause, mut first_met) = (Duration::from_millis(5), None);
    loop {
        let outcome = attempt();
        if !met_a_writer(&outcome)
            || first_met.get_or_insert_with(Instant::now).elapsed() > PATIENCE
        {
            return outcome;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Whether this error page says that a form may be sent again: it failed at the statement with
/// which storing an artifact, or rejecting a held one, begins. A later statement could have failed
/// after a commit.
pub fn form_met_a_writer(page: &str) -> bool {
    let locked = "\"generalError\">Database error: database is locked: {";
    page.split_once(locked).is_some_and(|(_, statement)| {
        ["INSERT INTO rcvfrom(", "DELETE FROM blob "].iter().any(|it| statement.starts_with(it))
    })
}

/// Empties a file's write-ahead log. If SQLite cannot, it says so in a result row and not with an
/// error.
pub fn empty_log(file: &rusqlite::Connection) -> Result<()> {
    let in_use = || file.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    if between_writers(in_use, |in_use| *in_use == Ok(true))? {
        let path = file.path().unwrap_or_default();
        return Err(Error::unavailable(
            format!("the log of {path} is in use, and may still hold what was erased"),
            "stop what reads that file, then run `PRAGMA wal_checkpoint(TRUNCATE)` on it",
        ));
    }
    Ok(())
}

pub(crate) fn patiently<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    between_writers(attempt, |outcome| outcome.as_ref().is_err_and(|error| error.is_locked()))
}
