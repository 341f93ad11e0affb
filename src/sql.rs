//! What the node's own SQLite files share. Each is a hint, in write-ahead mode.

use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row, Transaction};

use crate::error::Result;

/// A process that is alone with the file reads the whole log before its first query.
const LOG_BYTES: u64 = 256 << 10;
const WRITERS_PATIENCE: Duration = Duration::from_secs(600);

pub fn set_up(file: &Connection) -> rusqlite::Result<()> {
    file.busy_timeout(WRITERS_PATIENCE)?;
    file.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    file.execute_batch("PRAGMA synchronous = NORMAL")
}

pub fn rows<T>(
    file: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    let mut query = file.prepare_cached(sql)?;
    Ok(query.query_map(parameters, read)?.collect::<rusqlite::Result<_>>()?)
}

/// Until it is dropped, reads see one state of the file and take its lock once.
pub fn reading(file: &Connection) -> Result<Option<Transaction<'_>>> {
    Ok(file.is_autocommit().then(|| file.unchecked_transaction()).transpose()?)
}

/// Empties the log once it is long, unless that means waiting. SQLite's own checkpoints do not:
/// each lone process forgets the last one's, so the log would grow for ever.
pub fn shorten_log(file: &Connection) -> Result<()> {
    let log = std::fs::metadata(format!("{}-wal", file.path().unwrap_or_default()));
    if log.is_ok_and(|log| log.len() > LOG_BYTES) {
        file.busy_timeout(Duration::ZERO)?;
        let emptied = file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        file.busy_timeout(WRITERS_PATIENCE)?;
        emptied?;
    }
    Ok(())
}
