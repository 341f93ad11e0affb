//! What the node's own SQLite files share. Each is a cache, in write-ahead mode.

use std::cell::OnceCell;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, Transaction};
use serde::de::DeserializeOwned;

use super::error::{Error, Result};
use super::files;

/// The size at which the log is emptied. A process that is alone with the file reads the whole log
/// before its first query.
const LOG_BYTES: u64 = 256 << 10;
const WRITERS_PATIENCE: Duration = Duration::from_secs(600);
/// The next step of every error that comes from a damaged cache, and of no other.
pub(super) const DAMAGED: &str =
    "try again, since a damaged index is made anew; if it goes on, check the disk";

/// The tables of a cache.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub schema: &'static str,
    /// A query that only a file with these tables accepts.
    pub probe: &'static str,
}

/// A file that any process may replace with an empty one. It dereferences to the connection to
/// the newest file that this process has opened, so those who hold it need not know of that.
pub(crate) struct Cache {
    path: PathBuf,
    layout: Layout,
    inode: u64,
    file: Connection,
    successor: OnceCell<Box<Cache>>,
}

impl Deref for Cache {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.newest().file
    }
}

impl Cache {
    /// Opens the file, first making it if it is missing or cannot be read.
    pub(crate) fn open(path: &Path, layout: Layout) -> Result<Self> {
        if let Ok(Some(cache)) = Self::connect(path, layout) {
            return Ok(cache);
        }
        let _one_maker = files::lock(&path.with_extension("lock"))?;
        match Self::connect(path, layout) {
            Ok(Some(cache)) => return Ok(cache),
            Err(error) if !is_unreadable(&error) => return Err(error.into()),
            _ => remove(path)?,
        }
        let (fresh, schema) = (path.with_extension("new"), layout.schema);
        files::remove(&fresh)?;
        Connection::open(&fresh)?.execute_batch(&format!(
            "PRAGMA synchronous=OFF; BEGIN; {schema} COMMIT; PRAGMA journal_mode=WAL;"
        ))?;
        std::fs::rename(&fresh, path)?;
        let vanished = || std::io::Error::other("the new index vanished").into();
        Self::connect(path, layout)?.ok_or_else(vanished)
    }

    fn connect(path: &Path, layout: Layout) -> rusqlite::Result<Option<Self>> {
        let Some(inode) = inode(path) else { return Ok(None) };
        let file = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        set_up(&file)?;
        file.set_prepared_statement_cache_capacity(64);
        file.prepare_cached(layout.probe)?;
        Ok(Some(Self { path: path.into(), layout, inode, file, successor: OnceCell::new() }))
    }

    fn newest(&self) -> &Self {
        self.successor.get().map_or(self, |successor| successor.newest())
    }

    fn reopen(&self) -> Result<()> {
        let successor = Self::open(&self.path, self.layout)?;
        self.newest().successor.get_or_init(|| Box::new(successor));
        Ok(())
    }

    /// Replaces a damaged file with an empty one, or switches to the one that another process has
    /// just made. Any other error is handed back.
    pub(crate) fn replace_after(&self, error: Error) -> Result<()> {
        if error.hint != DAMAGED {
            return Err(error);
        }
        tracing::info!("making {} again: {error}", self.path.display());
        let one_maker = files::lock(&self.path.with_extension("lock"))?;
        if inode(&self.path) == Some(self.newest().inode) {
            remove(&self.path)?;
        }
        drop(one_maker);
        self.reopen()
    }

    /// Does `work` on the file that is now at the path. Damage can show at any page, so if `work`
    /// meets some, it is done once more on an empty file.
    pub(crate) fn mending<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        if inode(&self.path).is_some_and(|inode| inode != self.newest().inode) {
            self.reopen()?;
        }
        work().or_else(|error| self.replace_after(error).and_then(|()| work()))
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| found.ino())
}

/// Copies an SQLite file as one transaction sees it, into an empty file. Writers may go on.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let file = Connection::open(from)?;
    file.execute("VACUUM INTO ?1", [to.to_string_lossy()])?;
    Ok(())
}

/// Removes an SQLite file with its log.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let mut endings = ["sqlite", "sqlite-wal", "sqlite-shm"].into_iter();
    endings.try_for_each(|ending| files::remove(&path.with_extension(ending)))
}

/// Whether an error says that the file does not hold what was written to it.
pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, Utf8Error};
    let code = error.sqlite_error_code();
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        || matches!(error, FromSqlConversionFailure(..) | Utf8Error(..))
        || error.to_string().starts_with("no such table")
}

/// Whether an error of the probe query means damage. The probe is a valid query, so an error about
/// its SQL means that too.
fn is_unreadable(error: &rusqlite::Error) -> bool {
    is_damage(error) || matches!(error.sqlite_error_code(), None | Some(ErrorCode::Unknown))
}

/// The JSON in a row's first column.
pub(crate) fn json<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    let damaged = |why: Box<_>| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, why);
    let bytes = row.get_ref(0)?.as_bytes().unwrap_or_default();
    serde_json::from_slice(bytes).map_err(|why| damaged(why.into()))
}

pub(crate) fn set_up(file: &Connection) -> rusqlite::Result<()> {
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
pub(crate) fn reading(file: &Connection) -> Result<Option<Transaction<'_>>> {
    Ok(file.is_autocommit().then(|| file.unchecked_transaction()).transpose()?)
}

/// Empties the log once it is long, unless that means waiting. SQLite's own checkpoints do not:
/// each lone process forgets the last one's, so the log would grow for ever.
pub(crate) fn shorten_log(file: &Connection) -> Result<()> {
    let log = std::fs::metadata(format!("{}-wal", file.path().unwrap_or_default()));
    if log.is_ok_and(|log| log.len() > LOG_BYTES) {
        file.busy_timeout(Duration::ZERO)?;
        let emptied = file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        file.busy_timeout(WRITERS_PATIENCE)?;
        emptied?;
    }
    Ok(())
}
