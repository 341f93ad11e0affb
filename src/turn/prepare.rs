//! Brings a unit's tree to where its turn must begin.

use serde::{Deserialize, Serialize};

use super::{Turn, locked};
use crate::error::Result;
use crate::files;
use crate::hub::Hub;
use crate::node::place::Place;
use crate::protocol::short;
use crate::workspace::merge;
use crate::workspace::tree::Tree;

/// What a tree holds, beside its uncommitted changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkout {
    pub base: String,
    /// The tree is still being written, so whatever is in it is ours.
    pub is_unfinished: bool,
    /// A check-in that was merged into the tree, and will be the commit's second parent.
    pub merged: Option<String>,
    /// Paths in which a merge left both sides.
    pub conflicts: Vec<String>,
}

impl Checkout {
    pub fn read(place: &Place) -> Option<Self> {
        files::read_hint(&place.0.join("checkout.json"))
    }

    pub fn write(&self, place: &Place) -> Result<()> {
        files::write_hint(&place.0.join("checkout.json"), self)
    }
}

impl Turn {
    pub fn tree(&self) -> Result<Tree> {
        Tree::open(&self.site.place.tree(), &self.site.tree_caches())
    }

    /// The unit's branch. In a pool each claim has its own, so that a late node forks nothing.
    pub fn branch(&self) -> Option<String> {
        let branch = self.site.run.workspace.branch.as_ref()?;
        let claim = self.unit.claim.as_ref().filter(|_| self.site.run.is_pooled());
        Some(claim.map_or(branch.clone(), |claim| format!("{branch}-{:.6}", short(&claim.hash))))
    }

    /// The check-in that the tree should stand at now.
    fn target(&self, hub: &Hub) -> Result<String> {
        let own = match self.branch() {
            Some(branch) => hub.repo.branch_tip(&branch)?.or(self
                .unit
                .checkin
                .clone()
                .filter(|_| self.site.run.is_pooled())),
            None => None,
        };
        let subject = self.inputs.iter().rev().find_map(|input| input.subject.clone());
        let subject = subject.filter(|name| !name.is_empty() && self.branch().is_none());
        match own.or(subject).or(self.site.run.workspace.from.clone()) {
            Some(name) => Ok(hub.repo.resolve_checkin(&name)?),
            None => Ok(hub.repo.resolve_checkin(&hub.repo.main_branch()?)?),
        }
    }

    pub(super) fn prepare(&self, hub: &Hub) -> Result<()> {
        let place = &self.site.place;
        let known = Checkout::read(place).filter(|it| hub.repo.has(&it.base).unwrap_or(false));
        let is_kept = self.branch().is_some() || (self.order.command.is_some() && known.is_some());
        if is_kept && place.tree().is_dir() && known.as_ref().is_none_or(|it| !it.is_unfinished) {
            *locked(&self.checkout) = known.map_or_else(|| self.guess_checkout(hub), Ok)?;
        } else {
            let mut checkout =
                Checkout { base: self.target(hub)?, is_unfinished: true, ..Checkout::default() };
            checkout.write(place)?;
            self.tree()?
                .make(&hub.repo.files(&checkout.base)?, |hash| Ok(hub.repo.content(hash)?))?;
            checkout.is_unfinished = false;
            checkout.write(place)?;
            *locked(&self.checkout) = checkout;
        }
        if self.branch().is_some() {
            self.follow(hub, true)?;
        }
        Ok(())
    }

    /// Without its note, a tree stands where the last report on the hub says that it does.
    fn guess_checkout(&self, hub: &Hub) -> Result<Checkout> {
        let last = self.unit.last.as_ref().map(|last| hub.report(&last.entry)).transpose()?;
        let base = last.and_then(|(_, report)| report.checkin.or(report.base));
        Ok(Checkout { base: base.map_or_else(|| self.target(hub), Ok)?, ..Checkout::default() })
    }

    /// Takes in what others have committed, keeping the tree's own changes. Before the process
    /// that is also what it starts from and what it was told to merge; after it, only its branch.
    pub(super) fn follow(&self, hub: &Hub, is_start: bool) -> Result<()> {
        let mut checkout = locked(&self.checkout);
        let before = checkout.clone();
        let tip = || self.branch().map_or(Ok(None), |branch| hub.repo.branch_tip(&branch));
        let target = if is_start { Some(self.target(hub)?) } else { tip()? };
        if let Some(target) = target.filter(|target| *target != checkout.base) {
            let conflicts = merge::into_tree(
                &hub.repo,
                &mut self.tree()?,
                &checkout.base,
                &checkout.base,
                &target,
            )?;
            let merged = checkout
                .merged
                .clone()
                .filter(|merged| !hub.repo.is_ancestor(merged, &target).unwrap_or(false));
            *checkout = Checkout { base: target, merged, conflicts, is_unfinished: false };
        }
        if let Some(theirs) =
            self.unit.merge.as_ref().filter(|it| is_start && checkout.merged.as_ref() != Some(it))
        {
            let ancestor = match &checkout.merged {
                Some(earlier) => Some(earlier.clone()),
                None => hub.repo.common_ancestor(&checkout.base, theirs)?,
            };
            if let Some(ancestor) = ancestor.filter(|ancestor| ancestor != theirs) {
                let conflicts = merge::into_tree(
                    &hub.repo,
                    &mut self.tree()?,
                    &checkout.base,
                    &ancestor,
                    theirs,
                )?;
                checkout.conflicts.extend(conflicts);
                checkout.merged = Some(theirs.clone());
            }
        }
        if *checkout == before { Ok(()) } else { checkout.write(&self.site.place) }
    }
}
