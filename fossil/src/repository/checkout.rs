//! The user's own checkout, read only to learn its repository and its default user.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use crate::names::CHECKOUT_DATABASES;

/// The repository of the checkout that `cwd` lies in.
pub fn open_checkout_repository(cwd: &Path) -> Option<PathBuf> {
    enclosing(cwd).map(|(_, repository)| repository)
}

/// The default user of the current checkout, if that is a checkout of `repository`.
pub(super) fn default_user(repository: &Path) -> Option<String> {
    let (checkout, its_repository) = enclosing(Path::new("."))?;
    variable(&checkout, "default-user").filter(|_| its_repository == repository)
}

fn enclosing(cwd: &Path) -> Option<(Connection, PathBuf)> {
    cwd.canonicalize().ok()?.ancestors().find_map(|root| {
        let file = CHECKOUT_DATABASES.iter().map(|name| root.join(name)).find(|f| f.is_file())?;
        let checkout = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        let repository = root.join(variable(&checkout, "repository")?);
        Some((checkout, repository.canonicalize().unwrap_or(repository)))
    })
}

fn variable(checkout: &Connection, name: &str) -> Option<String> {
    checkout.query_row("SELECT value FROM vvar WHERE name = ?", [name], |row| row.get(0)).ok()
}
