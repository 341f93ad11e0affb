//! A repository file, read through SQL. No method leaves a transaction open.
//!
//! Fossil leaves statistics from when the repository was empty, and on their word SQLite would
//! scan whole tables. So queries here join nothing by choice of the planner: they look rows up
//! by a unique key in a subquery, or name their index.

mod arrivals;
mod checkins;
mod checkout;
mod content;
mod logins;
mod sign_in;
mod unpacked;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row};

use crate::{Checkin, Error, Result};

pub use arrivals::{Arrival, Cursor};
pub use checkout::open_checkout_repository;
pub(crate) use logins::CATEGORIES;
pub use logins::Login;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// An open repository. While one is open, this process must not open the file by other means,
/// because closing that descriptor would drop SQLite's locks.
#[derive(Debug)]
pub struct Repository {
    path: PathBuf,
    sql: Connection,
    project_code: String,
    /// The check-in that was read last, by hash: a turn asks for the same one many times.
    last_checkin: RefCell<Option<(String, Checkin)>>,
    /// Present only while `reading_history` runs.
    unpacked: RefCell<Option<unpacked::Unpacked>>,
}

impl Repository {
    /// The setting that holds a hub's own path. No sync carries it.
    pub const HUB_PATH: &str = "ocx2-hub-path";

    /// Opens the file for queries alone.
    pub fn open(path: &Path) -> Result<Self> {
        // A read-only handle that closes last leaves the write-ahead log behind, and Fossil's next
        // command then warns of recovering it. SQLite still opens a file that it may not write.
        let repository = Self::open_writable(path)?;
        repository.sql.pragma_update(None, "query_only", true)?;
        Ok(repository)
    }

    /// Whether the repository would throw this artifact away.
    pub fn shuns(&self, hash: &str) -> Result<bool> {
        Ok(self.sql.prepare_cached("SELECT 1 FROM shun WHERE uuid = ?")?.exists([hash])?)
    }

    pub(crate) fn open_writable(path: &Path) -> Result<Self> {
        let path = locate(path)?;
        let connect = || -> Result<_> {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let sql = Connection::open_with_flags(&path, flags)?;
            sql.busy_timeout(BUSY_TIMEOUT)?;
            sql.set_prepared_statement_cache_capacity(64);
            let (project_code, last_checkin, unpacked) = Default::default();
            let mut repository =
                Self { path: path.clone(), sql, project_code, last_checkin, unpacked };
            let code = repository.setting("project-code")?;
            repository.project_code =
                code.ok_or_else(|| Error::diagnose("not a valid repository"))?;
            Ok(repository)
        };
        connect().map_err(|error| error.at(&path))
    }

    /// The file's absolute path, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn sql(&self) -> &Connection {
        &self.sql
    }

    /// The connection, for settings that need exclusive access to it, such as a progress handler.
    pub fn sql_mut(&mut self) -> &mut Connection {
        &mut self.sql
    }

    pub fn project_code(&self) -> Result<String> {
        Ok(self.project_code.clone())
    }

    pub fn setting(&self, name: &str) -> Result<Option<String>> {
        Ok(self.value("SELECT CAST(value AS TEXT) FROM config WHERE name = ?", [name])?.flatten())
    }

    /// Whether the file is a clone. A hub that has pushed to a mirror has a remote too, but a hub
    /// lies at the path in `HUB_PATH`.
    pub fn is_clone(&self) -> Result<bool> {
        Ok(self.setting("last-sync-url")?.is_some()
            && self.setting(Self::HUB_PATH)?.as_deref() != Some(&self.path.to_string_lossy()))
    }

    /// The first column of the first row.
    pub fn value<T: FromSql>(&self, query: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.sql.prepare_cached(query)?.query_row(params, |row| row.get(0)).optional()?)
    }

    /// The first column of each row.
    pub fn column<T: FromSql>(&self, query: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(query, params, |row| row.get(0))
    }

    pub fn rows<T>(
        &self,
        query: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.sql.prepare_cached(query)?;
        Ok(statement.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Runs reads against one state of the file. A writer may wait on it, so keep it short.
    pub fn snapshot<T, E: From<Error>>(&self, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let begin = || self.sql.unchecked_transaction().map_err(Error::from);
        let _transaction = self.sql.is_autocommit().then(begin).transpose()?;
        read()
    }
}

/// The real path of a repository file that must exist.
pub(crate) fn locate(path: &Path) -> Result<PathBuf> {
    let missing = || {
        Error::bad_input(
            format!("there is no Fossil repository at {}", path.display()),
            "check the path, or make a repository with `ocx2 init`",
        )
    };
    match path.canonicalize() {
        Ok(real) if real.is_file() => Ok(real),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            Err(Error::from(error).at(path))
        }
        _ => Err(missing()),
    }
}
