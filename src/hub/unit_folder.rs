//! Where a unit's files are. A sandbox is shown `tree` and `home`, never the folder itself.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use super::Hub;
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::node::process_folder::ProcessFolder;

#[derive(Clone, Debug)]
pub struct UnitFolder(pub PathBuf);

impl UnitFolder {
    pub fn of(hub: &Hub, record: &str, login: &str) -> Self {
        Self(hub.folder.join("units").join(format!("{record}-{login}")))
    }

    /// Every unit that has a folder here, as its record and login.
    pub fn all(hub: &Hub) -> Vec<(String, String)> {
        let names = files::names_in(&hub.folder.join("units"));
        let units = names.iter().filter_map(|name| name.split_once('-'));
        units.map(|(record, login)| (record.into(), login.into())).collect()
    }

    pub(crate) fn session(&self) -> ProcessFolder {
        ProcessFolder(self.0.clone())
    }

    /// The folder of the helper that this unit's turn handed off to last.
    pub(crate) fn of_helper(&self) -> Self {
        Self(self.0.join("handoff"))
    }

    pub(crate) fn tree(&self) -> PathBuf {
        self.0.join("tree")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    /// The file that holds a check-in and its report, from before they are sent until they are read
    /// back.
    pub(crate) fn outbox(&self) -> PathBuf {
        self.0.join("outbox.json")
    }

    /// This file exists while a turn is under way, and after one that was cut off.
    pub(crate) fn turn_marker(&self) -> PathBuf {
        self.0.join("turn.json")
    }

    /// The file that says what the newest turn has spent so far.
    pub(crate) fn usage_note(&self) -> PathBuf {
        self.0.join("usage.json")
    }

    pub(crate) fn is_working(&self) -> bool {
        self.turn_marker().exists() && self.session().is_there()
    }

    /// A socket's path holds about 107 bytes, so it is reached through the open folder.
    fn at_socket<T>(
        &self,
        name: &str,
        open: impl FnOnce(String) -> std::io::Result<T>,
    ) -> Result<T> {
        let folder = File::open(&self.0).at(&self.0)?;
        open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())).at(self.0.join(name))
    }

    pub fn listen(&self, name: &str) -> Result<UnixListener> {
        files::remove(&self.0.join(name))?;
        self.at_socket(name, |path| {
            let listener = UnixListener::bind(&path)?;
            // The folder keeps other users out. The socket itself is open to all, since a sandbox
            // may run as another user.
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o666)).map(|()| listener)
        })
    }

    pub fn connect(&self, name: &str) -> Result<UnixStream> {
        self.at_socket(name, UnixStream::connect)
    }
}
