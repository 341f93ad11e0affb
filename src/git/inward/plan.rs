//! Where each of the hub's branches must go so that it holds all of git's, and loses nothing.

use std::collections::HashSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Import;
use super::source::Source;
use crate::base::error::{Error, Result};
use crate::git::commit::Commit;
use crate::git::held::{self, COMMIT_TAG};
use crate::git::objects::Store;
use crate::git::outward::mirror::Pairs;
use crate::git::outward::refs::{self, HEADS, Leaf, ref_name};
use crate::git::people::identity_of;
use crate::git::seen::{self, OnRewind, Rewind, Seen};
use crate::git::{trees, upstream};
use crate::hub::origin::Origin;
use crate::workspace::snapshot::Snapshot;

/// Ends the name of the branch for git's commits, when they do not merge with the hub's.
const ASIDE: &str = "-from-git";

#[derive(Default)]
pub(crate) struct Move {
    /// The hub's name for it.
    pub branch: String,
    pub commit: String,
    /// The branch's leaves that `commit` follows or replaces. Each must get a child on the branch.
    pub absorbs: Vec<String>,
    /// Its leaves that git has rewritten, which are closed.
    pub closes: Vec<String>,
    /// The branch is closed, and is there only to hold what a tag names.
    pub is_closed: bool,
    /// `commit` is a merge of ours.
    pub is_merge: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Conflict {
    /// Git's name for it.
    pub branch: String,
    pub files: Vec<String>,
    /// The two sides merge, but the check fails on the result: why, with the end of its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The hub's branch that holds git's side meanwhile.
    pub kept_on: String,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub moves: Vec<Move>,
    pub conflicts: Vec<Conflict>,
    /// What keeps the main branch from moving until a person has chosen.
    pub rewind: Option<Rewind>,
    /// Leaves to close: their branch in git has become the main one.
    pub replaced: Vec<String>,
}

pub(crate) struct Planner<'a> {
    pub import: &'a Import<'a>,
    pub source: &'a Source,
    pub pairs: &'a Pairs,
    pub leaves: &'a [Leaf],
    pub seen: &'a mut Seen,
    pub plan: Plan,
}

impl Planner<'_> {
    pub(crate) fn run(mut self, origin: &Origin) -> Result<Plan> {
        let (hub, source, pairs) = (self.import.hub, self.source, self.pairs);
        self.replace_main(&Origin::of(&hub.repo)?, &origin.branch)?;
        let mut branches: Vec<_> = source.branches.iter().collect();
        branches.sort_by_key(|(name, _)| **name != origin.branch);
        for (name, tip) in branches {
            let (branch, is_main) =
                (self.own_name(origin.across(name), tip)?, *name == origin.branch);
            // An offer restates the hub's branch as one commit, so importing that commit would add
            // nothing to the branch.
            if self.plan.moves.iter().any(|planned| planned.branch == branch)
                || (!is_main && upstream::is_restated(hub, &branch, pairs, (&source.git, tip))?)
            {
                continue;
            }
            if let Some(conflict) = self.follow(&branch, name, tip, is_main)? {
                self.follow(&conflict.kept_on, &conflict.kept_on, tip, false)?;
                self.plan.conflicts.push(conflict);
            }
        }
        Ok(self.plan)
    }

    /// Handles a change of git's main branch. It closes the hub's branch that stood for the new
    /// one, which would otherwise be exported under another name.
    fn replace_main(&mut self, before: &Origin, main: &str) -> Result<()> {
        let tip = self.source.branches.get(main).filter(|_| before.branch != main);
        let Some(tip) = tip else { return Ok(()) };
        let branch = before.across(main);
        for leaf in self.leaves.iter().filter(|leaf| leaf.branch == branch && !leaf.is_closed) {
            let commit = self.pairs.commit(&leaf.checkin);
            if !commit.map_or(Ok(false), |commit| self.is_rewritten(commit, tip))? {
                return Err(Error::refused(
                    format!("the hub's branch `{branch}` has work that git's lacks"),
                    "pull it into git, or land, rename or close it on the hub, then import again",
                ));
            }
            self.plan.replaced.push(leaf.checkin.clone());
        }
        Ok(())
    }

    /// A branch whose name had to change on its way out is the same branch when it comes back.
    fn own_name(&self, name: &str, tip: &str) -> Result<String> {
        let renamed = self.leaves.iter().filter(|it| it.branch != name);
        let renamed = renamed.filter(|it| ref_name(&it.branch) == name);
        let Some(other) = renamed.min_by_key(|it| it.is_closed) else { return Ok(name.into()) };
        // A closed branch gives its name up, once git's has left it.
        for leaf in self.leaves.iter().filter(|it| it.branch == name) {
            if other.is_closed || !leaf.is_closed || self.has(leaf, tip)? {
                return Ok(name.into());
            }
        }
        Ok(other.branch.clone())
    }

    fn has(&self, leaf: &Leaf, tip: &str) -> Result<bool> {
        let commit = self.pairs.commit(&leaf.checkin).filter(|_| self.pairs.checkin(tip).is_some());
        commit.map_or(Ok(false), |commit| self.source.git.is_ancestor(tip, commit))
    }

    /// The newest commit that the hub's `ours` has, and that git's branch `name` has dropped.
    fn lost(&mut self, ours: &str, name: &str, tip: &str, is_main: bool) -> Result<Option<String>> {
        let (git, name) = (&self.source.git, format!("{HEADS}{name}"));
        let reflog = if is_main { seen::reflog(self.import.remote, &name) } else { Vec::new() };
        let mut earlier = self.seen.earlier_tips(&name, &reflog, self.pairs);
        earlier.retain(|it| it != tip);
        while let Some(lost) = self.seen.lost(git, ours, &earlier, |it| git.is_ancestor(it, tip))? {
            if !is_main || self.import.on_rewind != Some(OnRewind::Keep) {
                self.seen.note_lost(&name, &lost);
                return Ok(Some(lost));
            }
            self.seen.keep(lost);
        }
        Ok(None)
    }

    /// Plans the move of the hub's `branch` to the `tip` of git's branch `name`, unless they conflict.
    fn follow(
        &mut self,
        branch: &str,
        name: &str,
        tip: &str,
        is_main: bool,
    ) -> Result<Option<Conflict>> {
        let kept_on = format!("{name}{ASIDE}");
        let conflict = |files, check| Conflict { branch: name.into(), files, check, kept_on };
        let (git, pairs) = (&self.source.git, self.pairs);
        let (mut open, mut open_with_tip, mut is_settled) = (Vec::new(), 0, false);
        for leaf in self.leaves.iter().filter(|leaf| leaf.branch == branch) {
            let Some(commit) = pairs.commit(&leaf.checkin) else { continue };
            let has_tip = self.has(leaf, tip)?;
            is_settled |= has_tip && leaf.is_closed && !is_main;
            if !leaf.is_closed {
                open_with_tip += usize::from(has_tip);
                open.push((leaf.checkin.clone(), commit, None));
            }
        }
        for (_, commit, lost) in open.iter_mut().filter(|it| it.1 != tip) {
            *lost = self.lost(commit, name, tip, is_main)?;
        }
        let lost = open.iter().find_map(|it| it.2.as_ref());
        if let Some(lost) = lost.filter(|_| is_main && self.import.on_rewind.is_none()) {
            self.plan.rewind = Some(Rewind::of(git, name, lost, Some(tip))?);
            return Ok(None);
        }
        if is_settled || (lost.is_none() && open_with_tip > 0 && open_with_tip == open.len()) {
            return Ok(None);
        }
        let mut planned = Move { branch: branch.into(), commit: tip.into(), ..Move::default() };
        for (leaf, commit, lost) in open {
            let theirs = planned.commit.clone();
            let (tree, parents, message) = if git.is_ancestor(commit, &theirs)? {
                planned.absorbs.push(leaf);
                continue;
            } else if lost.is_none() && git.is_ancestor(&theirs, commit)? {
                planned.commit = commit.into();
                planned.absorbs.push(leaf);
                continue;
            } else if !is_main
                && !git.is_ancestor(&theirs, commit)?
                && self.is_rewritten(commit, tip)?
            {
                planned.closes.push(leaf);
                continue;
            } else if let Some(lost) = lost {
                // The leaf stays a parent in Fossil alone. So a branch that began on it merges
                // without what was dropped, and git's history does not get that back.
                let message = format!("Carry the hub's work on {branch} over git's rewind");
                (git.apply((&lost, commit), &theirs)?, vec![theirs.clone()], message)
            } else {
                let message = format!("Merge git's new commits into {branch}");
                (git.merge(commit, &theirs)?, vec![commit.into(), theirs.clone()], message)
            };
            let tree = match tree {
                Ok(tree) => tree,
                Err(files) => return Ok(Some(conflict(files, None))),
            };
            if parents.len() > 1 || tree != git.tree_of(&theirs)? {
                let author = identity_of(self.import.hub, self.import.user)?;
                let committed = Timestamp::now();
                planned.commit = git.put(&Commit { tree, parents, author, committed, message })?;
                planned.is_merge = true;
            }
            planned.absorbs.push(leaf);
        }
        if is_main && planned.is_merge {
            (self.import.progress)(&format!("Checking the merge into {branch}"));
            if let Some(why) = (self.import.check)(&self.files_of(&planned)?)? {
                return Ok(Some(conflict(Vec::new(), Some(why))));
            }
        }
        self.plan.moves.push(planned);
        Ok(None)
    }

    /// Whether all that only the hub's leaf has once came from git, which has since dropped it.
    fn is_rewritten(&self, leaf: &str, tip: &str) -> Result<bool> {
        let dropped = self.source.commits(&[leaf], &[tip])?;
        let from_git = refs::tags(&self.import.hub.repo, COMMIT_TAG)?;
        let from_git: HashSet<_> = from_git.into_iter().map(|(.., commit)| commit).collect();
        Ok(dropped.iter().all(|(id, _)| from_git.contains(id)))
    }

    /// The files that the hub would hold after a merge, which always absorbs a leaf.
    fn files_of(&self, merge: &Move) -> Result<Snapshot> {
        let (git, leaf) = (&self.source.git, &merge.absorbs[0]);
        let mut snapshot = Snapshot::of(&self.import.hub.repo, leaf)?;
        let before = self.pairs.commit(leaf).map(|it| git.tree_of(it)).transpose()?;
        let (after, mut store) = (git.tree_of(&merge.commit)?, Store::open(git)?);
        for change in trees::compare(&mut store, before.as_deref(), &after)?.changes {
            let Ok(path) = held::name(&change.path, trees::PLAIN) else { continue };
            snapshot.files.remove(path);
            if let Some(entry) = change.new.filter(|it| it.mode != trees::SUBMODULE) {
                let file = held::file(&mut store, &entry)?;
                snapshot.put(path, file.mode, file.bytes);
            }
        }
        Ok(snapshot)
    }
}
