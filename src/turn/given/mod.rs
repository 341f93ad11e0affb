//! What a project expects in its tree beside its own files: its submodules, Fossil's manifest
//! files, and the files that come from the node. Each is a read-only mount, so no snapshot holds it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use nix::sys::stat::SFlag;
use ocx2_fossil::{File, Files, Mode};
use ocx2_protocol::run::Run;
use ocx2_protocol::values::TREE;
use ocx2_sandbox::{Access, Mount};

use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::confine::node_files;
use crate::confine::sandbox::mount;
use crate::git::submodules::{self, Listing};
use crate::hub::Hub;
use crate::workspace::no_links::{self, Folder, kind};
use crate::workspace::snapshot::holds_folder;
use crate::workspace::tree::Tree;
use crate::workspace::working::WorkingCopy;

/// What one tree is given.
#[derive(Default)]
pub(crate) struct Given {
    files: Files,
    /// The content of the files that are not artifacts, by hash.
    contents: HashMap<String, Vec<u8>>,
    padded: BTreeSet<String>,
    /// The paths that are mounted: submodules, and single files.
    folders: Vec<String>,
    singles: Vec<String>,
}

/// The mounts for a run's process or its check, in a tree that stands at `base` and has merged
/// `merged`.
pub(super) fn mounts(
    hub: &Hub,
    run: &Run,
    copy: &WorkingCopy,
    base: &str,
    merged: Option<&str>,
) -> Result<Vec<Mount>> {
    let mut given = Given::by_the_hub(hub, base, merged)?;
    for (path, source) in node_files::listed(run) {
        node_files::require_untracked(&hub.repo.files(base)?, path)?;
        let (mode, bytes) = node_files::read(path, source)?;
        given.add_file(path, mode, bytes);
    }
    given.mounts(hub, copy)
}

/// Where the host keeps what a tree is given. Each tree has its own copy, in which a file is
/// rewritten only when it changes, so that its time tells a build tool the truth.
fn folder(copy: &WorkingCopy) -> PathBuf {
    let name = copy.tree.file_name().unwrap_or_default().to_string_lossy();
    copy.tree.with_file_name(format!("given-{name}"))
}

/// Removes that copy, so that the next one is newer than any build.
pub(crate) fn forget(copy: &WorkingCopy) -> Result<()> {
    no_links::remove(&folder(copy)).at(folder(copy))
}

impl Given {
    /// All that a tree is given, except the node's files. Set-up gets only this, since it has the
    /// network and its result is shared.
    pub(super) fn by_the_hub(hub: &Hub, base: &str, merged: Option<&str>) -> Result<Self> {
        let (mut given, tracked) = (Self::default(), hub.repo.files(base)?);
        let is_free = |path: &str| !tracked.contains_key(path) && !holds_folder(&tracked, path);
        for (path, commit) in submodules::pins(hub, base, merged)? {
            let listing = Listing::of(&hub.repo, &commit)?;
            let Some(listing) = listing.filter(|it| is_free(&path) && !it.files.is_empty()) else {
                continue;
            };
            let files = listing.files.into_iter();
            given.files.extend(files.map(|(name, file)| (format!("{path}/{name}"), file)));
            given.padded.extend(listing.padded);
            given.folders.push(path);
        }
        for name in hub.repo.manifest_names(&tracked)?.into_iter().filter(|it| is_free(it)) {
            given.add_file(name, Mode::Plain, hub.repo.manifest_file(base, name)?);
        }
        Ok(given)
    }

    fn add_file(&mut self, path: &str, mode: Mode, bytes: Vec<u8>) {
        let hash = ocx2_fossil::hash(&bytes);
        self.contents.insert(hash.clone(), bytes);
        self.files.insert(path.into(), File { hash, mode });
        self.singles.push(path.into());
    }

    fn content(&self, hub: &Hub, hash: &str) -> Result<Vec<u8>> {
        if let Some(bytes) = self.contents.get(hash) {
            return Ok(bytes.clone());
        }
        let mut bytes = hub.repo.content(hash)?;
        bytes.pop_if(|_| self.padded.contains(hash));
        Ok(bytes)
    }

    /// Writes the files, and makes their mount points, since bwrap would follow a link left there.
    pub(crate) fn mounts(&self, hub: &Hub, copy: &WorkingCopy) -> Result<Vec<Mount>> {
        let (folder, note) = (folder(copy), folder(copy).with_extension("json"));
        let earlier: Vec<String> = files::read_cached(&note).unwrap_or_default();
        if self.files.is_empty() && earlier.is_empty() {
            return Ok(Vec::new());
        }
        Tree::open(&folder, &[])?.make(&self.files, |hash| self.content(hub, hash))?;
        let tree = copy.folders()?.0;
        // A mount point that is no longer needed would pass for a new, empty file.
        for path in earlier.iter().filter(|path| !self.singles.contains(path)) {
            if size_of_plain_file(&tree, path) == Some(0) {
                tree.remove_path(path).at(path)?;
            }
        }
        files::write_cached(&note, &self.singles)?;
        for path in &self.folders {
            tree.descend(Path::new(path), true).at(path)?;
        }
        for path in self.singles.iter().filter(|it| size_of_plain_file(&tree, it).is_none()) {
            let (parent, name) = tree.parent_of(path, true).at(path)?;
            parent.write(name, b"", 0o644).at(path)?;
        }
        let shown =
            |path: &String| mount(folder.join(path), Path::new(TREE).join(path), Access::ReadOnly);
        Ok(self.folders.iter().chain(&self.singles).map(shown).collect())
    }

    /// Takes the mount points out of a tree again, so that they do not count as made by set-up.
    pub(super) fn remove_mount_points(&self, copy: &WorkingCopy) -> Result<()> {
        let tree = Tree::open(&copy.tree, &[])?;
        self.folders.iter().chain(&self.singles).try_for_each(|path| tree.remove(path))
    }
}

fn size_of_plain_file(tree: &Folder, path: &str) -> Option<i64> {
    let (parent, name) = tree.parent_of(path, false).ok()?;
    parent.stat(name).ok().filter(|it| kind(it) == SFlag::S_IFREG).map(|it| it.st_size)
}
