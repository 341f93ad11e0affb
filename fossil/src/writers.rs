//! Waiting for another writer.
//!
//! Much of Fossil reads first and writes later in one transaction. SQLite cannot let that wait, so
//! it fails at once, with nothing stored, and the only remedy is to run it again.

use std::time::{Duration, Instant};

use crate::Result;

/// How long to keep trying. Where Fossil can wait, it does so for up to 15 s on each try.
const PATIENCE: Duration = Duration::from_secs(40);

/// Repeats `attempt` while its outcome `met_a_writer`, and gives the last outcome.
pub fn between_writers<T>(mut attempt: impl FnMut() -> T, met_a_writer: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(5);
    loop {
        let outcome = attempt();
        if !met_a_writer(&outcome) || Instant::now() >= deadline {
            return outcome;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Whether this error page says that a form may be sent again. A request's first artifact begins
/// with a row in the receive log, so one that failed there has stored none.
pub fn form_met_a_writer(page: &str) -> bool {
    page.contains("\"generalError\">Database error: database is locked: {INSERT INTO rcvfrom(")
}

pub(crate) fn patiently<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    between_writers(attempt, |outcome| outcome.as_ref().is_err_and(|error| error.is_locked()))
}
