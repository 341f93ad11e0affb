//! One side of a merge, and how its new files follow the folders that the other side renamed.

use std::collections::{BTreeMap, HashMap};

use ocx2_fossil::{File, Files};

use crate::base::error::Result;
use crate::workspace::Content;
use crate::workspace::renames::{self, Renames};
use crate::workspace::snapshot::holds_folder;

pub(crate) struct Side {
    pub files: Files,
    pub renames: Renames,
    folders: BTreeMap<String, Vec<String>>,
}

/// What one side has of a file.
#[derive(Clone)]
pub(crate) struct Version {
    pub path: String,
    pub file: File,
}

fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at])
}

impl Side {
    /// Reads one side. It looks for renames only if they could matter to what `other` did.
    pub(crate) fn new(
        old: &Files,
        files: &Files,
        other: &Files,
        content: impl Content,
    ) -> Result<Self> {
        let is_gone = |folder: &str| holds_folder(old, folder) && !holds_folder(files, folder);
        let mut added = other.keys().filter(|path| !old.contains_key(*path));
        let matters = old
            .iter()
            .any(|(path, file)| !files.contains_key(path) && other.get(path) != Some(file))
            || added.any(|path| files.contains_key(path) || folders_above(path).any(is_gone));
        let renames = if matters { renames::between(old, files, content)? } else { Renames::new() };
        Ok(Self { folders: renames::of_folders(&renames, files), files: files.clone(), renames })
    }

    /// Takes out the file that the ancestor has at `path`, wherever this side has put it.
    pub(crate) fn take(&mut self, path: &str) -> Option<Version> {
        let path = self.renames.get(path).map_or(path, String::as_str);
        self.files.remove_entry(path).map(|(path, file)| Version { path, file })
    }

    /// Moves the new files that lie in a folder which `other` renamed. Gives those that have no
    /// single folder to go to, each with what `other` did.
    pub(super) fn follow_folders(&mut self, old: &Files, other: &Self) -> Vec<(String, String)> {
        let (mut moved, mut stuck) = (HashMap::new(), Vec::new());
        let added = self.files.keys().filter(|path| !old.contains_key(*path));
        for path in Vec::from_iter(added.cloned()) {
            let renamed = folders_above(&path).find_map(|it| other.folders.get_key_value(it));
            let Some((from, targets)) = renamed else { continue };
            let [to] = &targets[..] else {
                let parts = targets.join("/` and `");
                stuck.push((path, format!("split the folder `{from}/` into `{parts}/`")));
                continue;
            };
            let new_path =
                format!("{to}{}", &path[from.len()..]).trim_start_matches('/').to_owned();
            if self.folders.contains_key(to) {
                continue;
            }
            if self.files.contains_key(&new_path) || old.contains_key(&new_path) {
                stuck.push((path, format!("renamed its folder, and `{new_path}` is taken")));
            } else if let Some(file) = self.files.remove(&path) {
                self.files.insert(new_path.clone(), file);
                moved.insert(path, new_path);
            }
        }
        for path in self.renames.values_mut() {
            if let Some(new_path) = moved.remove(path) {
                *path = new_path;
            }
        }
        stuck
    }
}
