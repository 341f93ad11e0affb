//! Brings a unit's tree to where its turn must begin.

use std::collections::BTreeSet;

use ocx2_protocol::{escape, short};
use serde::{Deserialize, Serialize};

use super::Turn;
use crate::base::error::{AtPath, Error, Kind, Result};
use crate::base::files;
use crate::base::threads::locked;
use crate::change::instructions::Instructions;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::workspace::merge;
use crate::workspace::no_links::{self, Folder};
use crate::workspace::snapshot::Snapshot;
use crate::workspace::tree::Tree;
use crate::workspace::working::WorkingCopy;

/// What a tree holds, beside its uncommitted changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkout {
    pub base: String,
    /// The tree is still being written, so nothing in it is an agent's work.
    pub is_unfinished: bool,
    /// A check-in that was merged into the tree, and will be the commit's second parent.
    pub merged: Option<String>,
    /// Paths that a merge could not settle, until the next commit.
    pub conflicts: BTreeSet<String>,
    /// What each side did to those paths.
    pub accounts: merge::Conflicts,
}

impl Checkout {
    pub(crate) fn read(unit_folder: &UnitFolder) -> Option<Self> {
        files::read_cached(&unit_folder.0.join("checkout.json"))
    }

    pub(crate) fn write(&self, unit_folder: &UnitFolder) -> Result<()> {
        files::write_cached(&unit_folder.0.join("checkout.json"), self)
    }

    pub(crate) fn snapshot(&self, hub: &Hub, tree: &mut Tree) -> Result<Snapshot> {
        Snapshot::take(&hub.repo, tree, &self.base, self.merged.as_deref())
    }

    /// One line for each path in conflict, with what each side did to it.
    pub(super) fn told_conflicts(&self) -> Vec<String> {
        let told = |path: &String| match self.accounts.get(path) {
            Some(account) => format!("{path}: {account}"),
            None => path.clone(),
        };
        self.conflicts.iter().map(told).collect()
    }

    /// What the tree would hold had no turn touched it, and the conflicts in that.
    pub(super) fn untouched(&self, hub: &Hub) -> Result<(Snapshot, Vec<String>)> {
        let (mut untouched, mut conflicts) = (Snapshot::of(&hub.repo, &self.base)?, Vec::new());
        if let Some(theirs) = &self.merged
            && let Some(ancestor) = hub.repo.common_ancestor(&self.base, theirs)?
        {
            conflicts = merge::merge(&hub.repo, &mut untouched, &ancestor, theirs)?;
        }
        Ok((untouched, conflicts))
    }
}

impl Turn {
    pub(crate) fn tree(&self) -> Result<Tree> {
        Tree::open(&self.sandbox.unit_folder.tree(), &self.sandbox.tree_caches())
    }

    /// The unit's branch. In a pool each claim has its own, so that a late node forks nothing.
    pub(crate) fn branch(&self) -> Option<String> {
        let branch = self.sandbox.run.workspace.branch.as_ref()?;
        let claim = self.unit.claim.as_ref().filter(|_| self.sandbox.run.is_pooled());
        Some(claim.map_or(branch.clone(), |claim| format!("{branch}-{:.6}", short(&claim.hash))))
    }

    fn branch_tip(&self, hub: &Hub) -> Result<Option<String>> {
        Ok(self.branch().map_or(Ok(None), |branch| hub.repo.branch_tip(&branch))?)
    }

    /// The check-in that the tree should stand at now.
    fn target(&self, hub: &Hub) -> Result<String> {
        let own = self.branch_tip(hub)?;
        // In a pool, a new claim's branch goes on from the last claim's.
        let is_pooled = self.sandbox.run.is_pooled() && self.branch().is_some();
        let own = own.or(self.unit.checkin.clone().filter(|_| is_pooled));
        let subject = self.inputs.iter().rev().find_map(|input| input.subject.clone());
        let subject = subject.filter(|name| !name.is_empty() && self.branch().is_none());
        match own.or(subject).or(self.sandbox.run.workspace.from.clone()) {
            Some(name) => Ok(hub.repo.resolve_checkin(&name)?),
            None => Ok(hub.repo.main_tip()?),
        }
    }

    pub(crate) fn prepare(&self, hub: &Hub) -> Result<()> {
        let unit_folder = &self.sandbox.unit_folder;
        let known =
            Checkout::read(unit_folder).filter(|it| hub.repo.has(&it.base).unwrap_or(false));
        let is_kept = self.branch().is_some() || (self.manual.command.is_some() && known.is_some());
        if is_kept
            && unit_folder.tree().is_dir()
            && known.as_ref().is_none_or(|it| !it.is_unfinished)
        {
            *locked(&self.checkout) = known.map_or_else(|| self.guess_checkout(hub), Ok)?;
        } else {
            let mut checkout =
                Checkout { base: self.target(hub)?, is_unfinished: true, ..Checkout::default() };
            checkout.write(unit_folder)?;
            let mut files = hub.repo.files(&checkout.base)?;
            if self.sandbox.run.closing.verdict && self.branch().is_none() {
                files = Instructions::of(hub)?.put_into(files);
            }
            self.tree()?.make(&files, |hash| Ok(hub.repo.content(hash)?))?;
            WorkingCopy::within(&unit_folder.0).note_emptied()?;
            checkout.is_unfinished = false;
            checkout.write(unit_folder)?;
            *locked(&self.checkout) = checkout;
        }
        match self.branch().map(|_| self.follow(hub, true)) {
            // Only the process can take out of the tree what no snapshot can hold.
            Some(Err(error)) if error.kind != Kind::Refused => Err(error),
            _ => self.move_caches_in(),
        }
    }

    /// Migrates a unit's folder of release 0.1.0, which kept each cache beside the tree.
    fn move_caches_in(&self) -> Result<()> {
        let (unit_folder, old) =
            (&self.sandbox.unit_folder, self.sandbox.unit_folder.0.join("caches"));
        for cache in self.sandbox.run.workspace.caches.iter().filter(|_| old.exists()) {
            let kept = old.join(&ocx2_fossil::hash(cache.as_bytes())[..16]);
            let (top, path) = cache
                .strip_prefix("~/")
                .map_or((unit_folder.tree(), &**cache), |it| (unit_folder.home(), it));
            if kept.exists() {
                let (folder, name) = Folder::make(&top)?.parent_of(path, true).at(cache)?;
                // A folder that holds files already is not replaced.
                let _ = nix::fcntl::renameat(nix::fcntl::AT_FDCWD, &kept, &folder, name);
            }
        }
        no_links::remove(&old).at(&old)
    }

    /// Works out a tree's base when its note is lost, from the last report that names one.
    fn guess_checkout(&self, hub: &Hub) -> Result<Checkout> {
        let base = hub.reported_base(&self.unit)?;
        let mut checkout =
            Checkout { base: base.map_or_else(|| self.target(hub), Ok)?, ..Checkout::default() };
        let found = checkout.snapshot(hub, &mut self.tree()?).unwrap_or_default();
        let is_marked = |path: &String| {
            let bytes = found.files.get(path).and_then(|file| found.contents.get(&file.hash));
            bytes.is_some_and(|bytes| merge::has_markers(bytes))
        };
        checkout.conflicts = found.changed().into_iter().filter(is_marked).collect();
        checkout.write(&self.sandbox.unit_folder).map(|()| checkout)
    }

    /// A sentence for the report, if the tree has left the unit's last check-in behind.
    pub(super) fn note_of_lost_line(&self, hub: &Hub) -> Result<Option<String>> {
        let Some(own) = self.unit.checkin.as_ref().filter(|_| self.branch().is_some()) else {
            return Ok(None);
        };
        let why = "its branch was closed, renamed or forked";
        Ok((!hub.repo.is_ancestor(own, &self.base())?)
            .then(|| format!("The tree no longer holds {}: {why}.", escape::link(own))))
    }

    /// Merges what others have committed into the tree, keeping the tree's own changes, and gives
    /// the paths that this put in conflict. Before the process it takes in the unit's branch, what
    /// it starts from and what it was told to merge. After the process it takes in only the branch.
    pub(crate) fn follow(&self, hub: &Hub, is_start: bool) -> Result<Vec<String>> {
        let (mut checkout, mut conflicts) = (locked(&self.checkout), Vec::new());
        let mut merge = |checkout: &mut Checkout, ancestor: &Snapshot, theirs: &str| {
            let mut tree = self.tree()?;
            let snapshot = checkout.snapshot(hub, &mut tree)?;
            let found = merge::into_tree(&hub.repo, &mut tree, snapshot, ancestor, theirs)?;
            checkout.conflicts.extend(found.keys().cloned());
            conflicts.extend(found.keys().cloned());
            checkout.accounts.extend(found);
            Ok::<_, Error>(())
        };
        let target = if is_start { Some(self.target(hub)?) } else { self.branch_tip(hub)? };
        if let Some(target) = target.filter(|target| *target != checkout.base) {
            // If someone else has committed the merge that the tree holds, theirs replaces it.
            let is_made = checkout.merged.as_ref().map(|it| hub.repo.is_ancestor(it, &target));
            let is_made = is_made.transpose()? == Some(true);
            let (ancestor, settled) = match is_made {
                true => checkout.untouched(hub)?,
                false => (Snapshot::of(&hub.repo, &checkout.base)?, Vec::new()),
            };
            checkout.conflicts.retain(|path| !settled.contains(path));
            merge(&mut checkout, &ancestor, &target)?;
            checkout.merged.take_if(|_| is_made);
            checkout.base = target;
            checkout.write(&self.sandbox.unit_folder)?;
        }
        if let Some(theirs) =
            self.unit.merge.as_ref().filter(|it| is_start && checkout.merged.as_ref() != Some(it))
        {
            let ancestor = match &checkout.merged {
                Some(earlier) => Some(earlier.clone()),
                None => hub.repo.common_ancestor(&checkout.base, theirs)?,
            };
            if let Some(ancestor) = ancestor.filter(|ancestor| ancestor != theirs) {
                merge(&mut checkout, &Snapshot::of(&hub.repo, &ancestor)?, theirs)?;
                checkout.merged = Some(theirs.clone());
                checkout.write(&self.sandbox.unit_folder)?;
            }
        }
        Ok(conflicts)
    }
}
