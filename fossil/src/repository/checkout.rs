//! Checkouts: the user's own, which is read only to learn its repository and its default user, and
//! the files that Fossil adds to any.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::Repository;
use crate::names::CHECKOUT_DATABASES;
use crate::{Files, Result};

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

/// Each file that the `manifest` setting can ask for, with its letter in that setting.
const MANIFESTS: [(char, &str); 3] =
    [('r', "manifest"), ('u', "manifest.uuid"), ('t', "manifest.tags")];

impl Repository {
    /// The files that Fossil writes at the top of a checkout of `files`, by the `manifest` setting.
    pub fn manifest_names(&self, files: &Files) -> Result<Vec<&'static str>> {
        let setting = match files.get(".fossil-settings/manifest") {
            Some(file) => encoding_rs::UTF_8.decode(&self.content(&file.hash)?).0.into_owned(),
            None => self.setting("manifest")?.unwrap_or_default(),
        };
        let setting = setting.trim();
        let letters = match &*setting.to_lowercase() {
            "on" | "yes" | "true" | "1" => "ru",
            "off" | "no" | "false" | "0" => "",
            _ => setting,
        };
        Ok(MANIFESTS.iter().filter(|it| letters.contains(it.0)).map(|it| it.1).collect())
    }

    /// What Fossil writes into one of those files in a checkout of `checkin`.
    pub fn manifest_file(&self, checkin: &str, name: &str) -> Result<Vec<u8>> {
        Ok(match name {
            "manifest.uuid" => format!("{checkin}\n").into(),
            "manifest.tags" => {
                let query = "SELECT substr(name, 5) FROM (
                    SELECT (SELECT tagname FROM tag WHERE tagid = tagxref.tagid) AS name FROM tagxref
                    WHERE rid = (SELECT rid FROM blob WHERE uuid = ?) AND tagtype > 0 ORDER BY tagid
                ) WHERE name GLOB 'sym-*'";
                let tags: Vec<String> = self.column(query, [checkin])?;
                let tags: String = tags.iter().map(|tag| format!("tag {tag}\n")).collect();
                format!("branch {}\n{tags}", self.branch_of(checkin)?.unwrap_or_default()).into()
            }
            _ => {
                // Fossil adds this line so that the file is not taken for the check-in itself.
                let line = b"# Remove this line to create a well-formed Fossil manifest.\n";
                let mut manifest = self.content(checkin)?;
                let signature = b"-----BEGIN PGP SIGNATURE-----";
                let end = manifest.windows(signature.len()).position(|it| it == signature);
                let end = end.unwrap_or(manifest.len());
                manifest.splice(end..end, *line);
                manifest
            }
        })
    }
}
