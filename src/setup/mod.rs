//! Sets a hub up and undoes that, joins a node to it, and starts and ends its processes.

pub(crate) mod backup;
pub(crate) mod folder;
pub(crate) mod install;
pub(crate) mod join;
pub(crate) mod journal;
pub(crate) mod keeper;
pub(crate) mod processes;
pub(crate) mod protect;
pub(crate) mod server;
pub(crate) mod strays;
pub(crate) mod systemd;
mod unignored;

use std::path::{Path, PathBuf};

/// A repository's file, followed by the logs that SQLite may keep beside it.
pub(crate) fn with_logs(repository: &Path) -> [PathBuf; 4] {
    ["", "-wal", "-shm", "-journal"].map(|ending| {
        let mut path = repository.as_os_str().to_owned();
        path.push(ending);
        path.into()
    })
}
