//! The commands around the process: set-up steps, and the check.

use std::path::Path;

use ocx2_sandbox::Ending;

use super::gate::Closed;
use super::locked;
use super::log::Log;
use super::site::{Job, Site, describe, shell};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::protocol::report::Check;
use crate::protocol::run::Step;
use crate::protocol::{inert, validate};
use crate::workspace::beneath;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::Tree;

pub struct Checked {
    pub check: Check,
    pub ending: Ending,
    pub log: Log,
}

/// Changes whenever the step, or a file that it names, does.
fn fingerprint(step: &Step, snapshot: &Snapshot) -> Result<String> {
    let named =
        validate::paths(&step.files).map_err(|why| Error::bad_input(why, "correct `files`"))?;
    let files: Vec<_> = snapshot.files.iter().filter(|(path, _)| named.is_match(path)).collect();
    Ok(ocx2_fossil::hash(&serde_json::to_vec(&(step, files))?))
}

impl Site {
    /// Runs each step that has not yet run on the files that it names, as they now are in `tree`.
    pub fn run_steps(&self, hub: &Hub, tree: &Path, base: &str, closed: &mut Closed) -> Result<()> {
        if self.run.workspace.steps.is_empty() {
            return Ok(());
        }
        let look = || Snapshot::take(&hub.repo, &mut Tree::open(tree, &self.tree_caches())?, base);
        let note = self.place.0.join("steps.json");
        let mut done: Vec<String> =
            files::read_hint(&note).filter(|_| self.place.home().is_dir()).unwrap_or_default();
        let mut snapshot = look()?;
        for (place, step) in self.run.workspace.steps.iter().enumerate() {
            if done.get(place) == Some(&fingerprint(step, &snapshot)?) {
                continue;
            }
            done.resize(done.len().max(place + 1), String::new());
            done[place].clear();
            files::write_hint(&note, &done)?;
            let (ending, log) =
                self.run(Job::new(&shell(&step.command), tree, &self.place.home(), &step.network))?;
            if ending != Ending::Exited(0) {
                closed.notes.push(inert::block(&log.tail()));
                closed.attach("step.log", log.into_bytes());
                let message = format!("The set-up step `{}` {}", step.command, describe(&ending));
                return Err(Error::failed(
                    message,
                    "correct `workspace.steps`, or the files that it reads",
                ));
            }
            snapshot = look()?;
            done[place] = fingerprint(step, &snapshot)?;
            files::write_hint(&note, &done)?;
        }
        Ok(())
    }

    /// Writes a snapshot into the check's own tree, and gives that tree's path.
    pub fn lay_out(&self, hub: &Hub, snapshot: &Snapshot) -> Result<std::path::PathBuf> {
        let mut tree = Tree::open(&self.place.0.join("check"), &[])?;
        tree.make(&snapshot.files, |hash| snapshot.content(&hub.repo, hash))?;
        Ok(tree.path)
    }

    /// Runs a check in a fresh sandbox that sees the snapshot, the caches and an empty HOME.
    pub fn check(&self, hub: &Hub, snapshot: &Snapshot, command: &str) -> Result<Checked> {
        let _one_at_a_time = locked(&self.checking);
        let (tree, home) = (self.lay_out(hub, snapshot)?, self.place.0.join("check-home"));
        beneath::remove(&home).at(&home)?;
        let (ending, log) =
            self.run(Job::new(&shell(command), &tree, &home, &self.run.closing.network))?;
        let check = Check {
            command: command.into(),
            passed: ending == Ending::Exited(0),
            tail: log.tail(),
        };
        Ok(Checked { check, ending, log })
    }
}
