//! Shunning: the one way that an artifact leaves a repository.

use std::path::Path;
use std::time::Duration;

use super::Run;
use super::administer::edit;
use crate::writers::{empty_log, patiently};
use crate::{Repository, Result};

const REBUILD: Duration = Duration::from_secs(3_600);

/// Erases artifacts from the file and its log, and has the repository refuse them from now on.
pub fn shun(path: &Path, hashes: &[String], why: &str) -> Result<()> {
    edit(path, |repository| {
        for hash in hashes {
            let insert = "REPLACE INTO shun(uuid, mtime, scom) VALUES(?, unixepoch(), ?)";
            repository.sql().execute(insert, [hash, why])?;
        }
        Ok(())
    })?;
    patiently(|| Run::new(&["rebuild", "--vacuum"])?.arg(path).succeed(&[], REBUILD))?;
    empty_log(Repository::open_writable(path)?.sql())
}
