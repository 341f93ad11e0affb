//! A working copy: the tree and the HOME of one agent or one check, on top of a prepared tree.
//!
//! The project's own files always lie in the copy's folder. What set-up made is shown under them by
//! an overlay, or is copied in where the host allows no overlay.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use ocx2_fossil::Files;
use ocx2_sandbox::{Layers, Overlays};
use serde::{Deserialize, Serialize};

use super::mirror::{Mirror, is_whiteout, uncover};
use super::no_links::{self, Folder};
use super::prepared::{Made, Prepared};
use super::snapshot::holds_folder;
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::base::threads::locked;

/// The overlays that this process has mounted, by tree. A folder can be part of only one overlay,
/// so a helper or a plugin that works in the same tree must use the same mount.
static MOUNTED: Mutex<Vec<(PathBuf, Weak<Overlays>)>> = Mutex::new(Vec::new());

pub(crate) struct WorkingCopy {
    pub tree: PathBuf,
    pub home: PathBuf,
}

/// Which prepared tree a working copy stands on.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Basis {
    id: String,
    /// Its files were copied in, so no overlay is needed.
    is_copied: bool,
    /// A later prepared tree, whose files were copied in while the overlay was mounted.
    updated_to: Option<String>,
    /// The paths that set-up made. They count as ignored.
    pub made: Made,
}

impl Basis {
    pub(crate) fn path(tree: &Path) -> PathBuf {
        tree.with_extension("basis")
    }

    pub(crate) fn of(tree: &Path) -> Self {
        files::read_cached(&Self::path(tree)).unwrap_or_default()
    }

    pub(crate) fn is_on(&self, prepared_id: &str) -> bool {
        self.id == prepared_id
    }
}

/// The overlay that is mounted on a tree now, if any.
pub(crate) fn overlays_on(tree: &Path) -> Option<Arc<Overlays>> {
    locked(&MOUNTED).iter().filter(|(path, _)| path == tree).find_map(|(_, it)| it.upgrade())
}

impl WorkingCopy {
    /// The copy in a folder that holds `tree` and `home`.
    pub(crate) fn within(folder: &Path) -> Self {
        Self { tree: folder.join("tree"), home: folder.join("home") }
    }

    /// The tree and HOME as sandboxes see them. While an overlay is mounted, every write must go
    /// through it.
    pub(crate) fn folders(&self) -> Result<(Folder, Folder)> {
        let overlays = overlays_on(&self.tree);
        let open = |path: &Path| match &overlays {
            Some(overlays) => Folder::open(&overlays.view(path)).at(path),
            None => Folder::make(path).at(path),
        };
        Ok((open(&self.tree)?, open(&self.home)?))
    }

    /// Puts the copy on `prepared`, and mounts the overlay that sandboxes then need, if any.
    /// `kept` are the project's own files, which are never removed.
    pub(crate) fn open(&self, prepared: &Prepared, kept: &Files) -> Result<Option<Arc<Overlays>>> {
        let (tree, home) = self.folders()?;
        let mut basis = Basis::of(&self.tree);
        let is_free = |path: &&String| !kept.contains_key(*path) && !holds_folder(kept, path);
        if basis.id != prepared.id() || basis.updated_to.is_some() {
            for path in basis.made.keys().chain(prepared.paths()).filter(is_free) {
                tree.remove_path(path).at(path)?;
            }
            uncover(&Folder::open(&prepared.home())?, &home).at(&self.home)?;
            basis =
                Basis { id: prepared.id(), made: prepared.facts.made.clone(), ..Basis::default() };
            files::write_cached(&Basis::path(&self.tree), &basis)?;
        }
        // What was removed, as by `rm -rf node_modules`, comes back.
        let lost = Vec::from_iter(prepared.paths().filter(is_free).filter(|it| is_lost(&tree, it)));
        if basis.is_copied {
            return self.copy_in(prepared, lost).map(|()| None);
        }
        lost.iter().try_for_each(|path| tree.remove_path(path).at(path))?;
        match self.mount(prepared) {
            Ok(overlays) => return Ok(Some(overlays)),
            Err(error) => tracing::info!("the prepared tree is copied: {}", error.message),
        }
        self.copy_all_in(prepared, kept)?;
        files::write_cached(&Basis::path(&self.tree), &Basis { is_copied: true, ..basis })?;
        Ok(None)
    }

    /// Brings a copy that sandboxes are using up to `prepared`.
    pub(crate) fn update(&self, prepared: &Prepared, kept: &Files) -> Result<()> {
        let mut basis = Basis::of(&self.tree);
        if *basis.updated_to.as_ref().unwrap_or(&basis.id) == prepared.id() {
            let tree = self.folders()?.0;
            let is_wanted = |path: &&String| !kept.contains_key(*path) && is_lost(&tree, path);
            return self.copy_in(prepared, prepared.paths().filter(is_wanted));
        }
        // This is noted first, so that a kill halfway leaves nothing that could pass for the
        // agent's work.
        basis.made.extend(prepared.facts.made.clone());
        basis.updated_to = Some(prepared.id());
        files::write_cached(&Basis::path(&self.tree), &basis)?;
        self.copy_all_in(prepared, kept)
    }

    fn copy_all_in(&self, prepared: &Prepared, kept: &Files) -> Result<()> {
        let is_free = |path: &&String| !kept.contains_key(*path) && !holds_folder(kept, path);
        self.copy_in(prepared, prepared.paths().filter(is_free))?;
        Mirror::Adding.folder(&Folder::open(&prepared.home())?, &self.folders()?.1).at(&self.home)
    }

    /// Copies these paths of the prepared tree over whatever the copy has there.
    pub(crate) fn copy_in<'a>(
        &self,
        prepared: &Prepared,
        paths: impl IntoIterator<Item = &'a String>,
    ) -> Result<()> {
        let (from, to) = (Folder::open(&prepared.tree())?, self.folders()?.0);
        paths.into_iter().try_for_each(|path| Mirror::Exact.path(&from, &to, path).at(path))
    }

    fn mount(&self, prepared: &Prepared) -> Result<Arc<Overlays>> {
        let mut layers = Vec::new();
        for (shared, own) in [(prepared.tree(), &self.tree), (prepared.home(), &self.home)] {
            let work = own.with_extension("work");
            no_links::remove(&work).at(&work)?;
            files::make_folder(&work)?;
            layers.push(Layers { shared, own: own.clone(), work });
        }
        let overlays = Arc::new(Overlays::mount(&layers)?);
        let mut mounted = locked(&MOUNTED);
        mounted.retain(|(_, earlier)| earlier.strong_count() > 0);
        mounted.push((self.tree.clone(), Arc::downgrade(&overlays)));
        Ok(overlays)
    }

    /// Notes that the copy no longer holds any copied file of its prepared tree.
    pub(crate) fn note_emptied(&self) -> Result<()> {
        let basis = Basis::of(&self.tree);
        if !basis.is_copied {
            return Ok(());
        }
        files::write_cached(&Basis::path(&self.tree), &Basis { is_copied: false, ..basis })
    }
}

/// Whether a path holds nothing: it is absent, marked as removed, or an empty folder.
fn is_lost(tree: &Folder, path: &str) -> bool {
    let Ok((folder, name)) = tree.parent_of(path, false) else { return true };
    let is_empty = || folder.child(name).and_then(|it| it.names()).is_ok_and(|it| it.is_empty());
    folder.stat(name).map_or(true, |found| is_whiteout(&found)) || is_empty()
}
