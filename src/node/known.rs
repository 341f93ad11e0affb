//! The hubs that a node has worked on, for commands that span them all.

use std::path::{Path, PathBuf};

use super::Node;
use super::membership::CLONE;
use super::process_folder::ProcessFolder;
use crate::base::error::Result;
use crate::base::files;

const NOTE: &str = "repository.json";
/// This file marks the folder of a hub on which `init --undo` has run.
const UNDONE: &str = "undone";

/// Takes a hub off the node's list. Its keys and workspaces stay, for a later `init`.
pub(crate) fn unlist(folder: &Path) -> Result<()> {
    files::write(&folder.join(UNDONE), b"")
}

/// Puts a hub on the node's list.
pub(crate) fn list(folder: &Path, repository: &Path) -> Result<()> {
    note(folder, repository);
    files::remove(&folder.join(UNDONE))
}

/// Notes in a cached file where a hub's file is, if the node has a folder for that hub.
pub(crate) fn note(folder: &Path, repository: &Path) {
    let path = folder.join(NOTE);
    let is_taken = |noted: PathBuf| {
        // Opening a backup must not replace the path of the hub that is being served.
        noted == repository
            || (noted.exists() && ProcessFolder(folder.join("dispatcher")).is_there())
    };
    if folder.is_dir() && !files::read_cached(&path).is_some_and(is_taken) {
        let _ = files::write_cached(&path, &repository);
    }
}

/// The hub's own file, where it is on this host.
pub(crate) fn own_file(folder: &Path) -> Option<PathBuf> {
    files::read_cached(&folder.join(NOTE)).filter(|path: &PathBuf| path.exists())
}

impl Node {
    /// The node's folder for the hub whose file was last seen at this path.
    pub(crate) fn folder_noted_for(&self, repository: &Path) -> Option<PathBuf> {
        let noted = |folder: &PathBuf| files::read_cached::<PathBuf>(&folder.join(NOTE));
        self.hub_folders().into_iter().find(|it| noted(it).is_some_and(|path| path == repository))
    }

    pub(crate) fn hub_folders(&self) -> Vec<PathBuf> {
        let folders = std::fs::read_dir(self.folder.join("hubs")).into_iter().flatten().flatten();
        let mut folders: Vec<_> = folders.map(|folder| folder.path()).collect();
        folders.sort();
        folders
    }

    /// The file of each of its hubs, or its clone of it.
    pub(crate) fn repositories(&self) -> Vec<PathBuf> {
        let repository = |folder: PathBuf| {
            Some(folder.join(CLONE)).filter(|it| it.exists()).or_else(|| own_file(&folder))
        };
        let listed = self.hub_folders().into_iter().filter(|it| !it.join(UNDONE).exists());
        listed.filter_map(repository).collect()
    }

    /// Every dispatcher and session that is running, with the folder that it holds.
    pub fn processes(&self) -> Vec<ProcessFolder> {
        let of_hub = |hub: PathBuf| {
            let units = std::fs::read_dir(hub.join("units")).into_iter().flatten().flatten();
            units.map(|unit| unit.path()).chain([hub.join("dispatcher")])
        };
        let folders = self.hub_folders().into_iter().flat_map(of_hub);
        folders.map(ProcessFolder).filter(ProcessFolder::is_there).collect()
    }
}
