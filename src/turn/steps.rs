//! The commands around the process: set-up steps, and the check.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ocx2_sandbox::{Ending, Mount};
use serde::{Deserialize, Serialize};

use super::gate::Closed;
use super::locked;
use super::log::Log;
use super::site::{Job, Site, describe, shell};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::protocol::report::Check;
use crate::protocol::run::{Step, Workspace};
use crate::protocol::{inert, validate};
use crate::workspace::beneath;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::{FILE_BYTES, Tree};

pub struct Checked {
    pub check: Check,
    pub ending: Ending,
    pub log: Log,
}

/// How many of the files that a step made are remembered.
const WITNESSES: usize = 16;

/// A step that has run.
#[derive(Default, Serialize, Deserialize)]
struct Done {
    fingerprint: String,
    /// Some of the files that it made in the tree. A tree that was made anew has none of them.
    made: Vec<String>,
}

/// The tree as steps see it.
struct Look {
    tree: Tree,
    snapshot: Snapshot,
}

impl Look {
    /// Changes whenever the step, the caches that it fills or a file that it names does.
    fn fingerprint(&self, step: &Step, caches: &[String]) -> Result<String> {
        let named =
            validate::paths(&step.files).map_err(|why| Error::bad_input(why, "correct `files`"))?;
        let files = &self.snapshot.files;
        let listed: Vec<_> = files.iter().filter(|(path, _)| named.is_match(path)).collect();
        // A lock file is often one that the project ignores.
        let unlisted = step.files.iter().filter(|path| !files.contains_key(*path));
        let ignored: Vec<_> = unlisted
            .filter(|path| validate::is_beneath(path))
            .filter_map(|path| self.tree.root.read_path(path, FILE_BYTES).ok())
            .map(|bytes| ocx2_fossil::hash(&bytes))
            .collect();
        Ok(ocx2_fossil::hash(&serde_json::to_vec(&(step, caches, listed, ignored))?))
    }

    fn has_any(&self, paths: &[String]) -> bool {
        let parents = paths.iter().filter_map(|path| self.tree.root.parent_of(path, false).ok());
        parents.into_iter().any(|(folder, name)| folder.stat(name).is_ok())
    }
}

impl Site {
    /// Runs each step that has not yet run on the files that it names, as they now are in `tree`.
    pub fn run_steps(&self, hub: &Hub, tree: &Path, base: &str, closed: &mut Closed) -> Result<()> {
        let Workspace { steps, caches, .. } = &self.run.workspace;
        if steps.is_empty() {
            return Ok(());
        }
        let look = || -> Result<Look> {
            let mut tree = Tree::open(tree, &self.tree_caches())?;
            Ok(Look { snapshot: Snapshot::take(&hub.repo, &mut tree, base, None)?, tree })
        };
        let note = self.place.0.join("steps.json");
        let mut done: Vec<Done> =
            files::read_hint(&note).filter(|_| self.place.home().is_dir()).unwrap_or_default();
        done.resize_with(steps.len(), Done::default);
        let mut now = look()?;
        for (place, step) in steps.iter().enumerate() {
            let Done { fingerprint, made } = &done[place];
            if *fingerprint == now.fingerprint(step, caches)?
                && (made.is_empty() || now.has_any(made))
            {
                continue;
            }
            let earlier = std::mem::take(&mut done[place]).made;
            files::write_hint(&note, &done)?;
            let before: HashSet<_> = now.tree.root.plain_files()?.into_iter().collect();
            self.run_step(step, tree, crate::git::view::of(hub, tree, base), closed)?;
            now = look()?;
            let is_made = |path: &String| !before.contains(path) || earlier.contains(path);
            let made = now.tree.root.plain_files()?.into_iter().filter(is_made).take(WITNESSES);
            done[place] =
                Done { fingerprint: now.fingerprint(step, caches)?, made: made.collect() };
            files::write_hint(&note, &done)?;
        }
        Ok(())
    }

    fn run_step(
        &self,
        step: &Step,
        tree: &Path,
        mounts: Vec<Mount>,
        closed: &mut Closed,
    ) -> Result<()> {
        let (line, home) = (shell(&step.command), self.place.home());
        let (ending, log) =
            self.run(Job { mounts, ..Job::new(&line, tree, &home, &step.network) })?;
        if ending == Ending::Exited(0) {
            return Ok(());
        }
        closed
            .notes
            .extend(Some(log.tail()).filter(|it| !it.is_empty()).map(|it| inert::block(&it)));
        closed.attach("step.log", log.into_bytes());
        Err(Error::failed(
            format!("The set-up step `{}` {}", step.command, describe(&ending)),
            "correct `workspace.steps`, or the files that it reads",
        ))
    }

    /// Writes a snapshot into the check's own tree, and gives that tree's path.
    pub fn lay_out(&self, hub: &Hub, snapshot: &Snapshot) -> Result<PathBuf> {
        let mut tree = Tree::open(&self.place.0.join("check"), &[])?;
        tree.make(&snapshot.files, |hash| snapshot.content(&hub.repo, hash))?;
        Ok(tree.path)
    }

    /// The check's tree, holding a snapshot, and its empty HOME.
    pub(super) fn lay_out_check(
        &self,
        hub: &Hub,
        snapshot: &Snapshot,
    ) -> Result<(PathBuf, PathBuf)> {
        let home = self.place.0.join("check-home");
        beneath::remove(&home).at(&home)?;
        Ok((self.lay_out(hub, snapshot)?, home))
    }

    /// Runs a check in a fresh sandbox that sees the snapshot, the caches and an empty HOME.
    pub fn check(&self, hub: &Hub, snapshot: &Snapshot, command: &str) -> Result<Checked> {
        let _one_at_a_time = locked(&self.checking);
        let (tree, home) = self.lay_out_check(hub, snapshot)?;
        let (line, mounts) = (shell(command), crate::git::view::of(hub, &tree, &snapshot.base));
        let (ending, log) =
            self.run(Job { mounts, ..Job::new(&line, &tree, &home, &self.run.closing.network) })?;
        let check = Check {
            command: command.into(),
            passed: ending == Ending::Exited(0),
            tail: log.tail(),
        };
        Ok(Checked { check, ending, log })
    }
}
