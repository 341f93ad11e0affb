//! Where each of the hub's branches must go so that it holds all of git's, and loses nothing.

use std::collections::HashSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::source::Source;
use crate::base::error::{Error, Result};
use crate::git::commit::{Commit, identity};
use crate::git::held::COMMIT_TAG;
use crate::git::objects::{Kind, Store};
use crate::git::outward::mirror::Pairs;
use crate::git::outward::refs::{self, Leaf, ref_name};
use crate::hub::Hub;
use crate::hub::origin::Origin;

/// Ends the name of the branch for git's commits, when they do not merge with the hub's.
const ASIDE: &str = "-from-git";

#[derive(Default)]
pub struct Move {
    /// The hub's name for it.
    pub branch: String,
    pub commit: String,
    /// The branch's leaves, which lead to `commit` and must have a child on the branch.
    pub absorbs: Vec<String>,
    /// Its leaves that git has rewritten, which are closed.
    pub closes: Vec<String>,
    /// It is there only to hold what a tag names.
    pub is_closed: bool,
    /// `commit` is a merge of ours.
    pub is_merge: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Conflict {
    /// Git's name for it.
    pub branch: String,
    pub files: Vec<String>,
    /// The hub's branch that holds git's side meanwhile.
    pub kept_on: String,
}

pub struct Planner<'a> {
    source: &'a Source,
    pairs: &'a Pairs,
    user: &'a str,
    pub leaves: Vec<Leaf>,
    from_git: HashSet<String>,
    pub moves: Vec<Move>,
    pub conflicts: Vec<Conflict>,
    /// Leaves to close: their branch in git has become the main one.
    pub replaced: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn plan(
        hub: &Hub,
        source: &'a Source,
        origin: &Origin,
        pairs: &'a Pairs,
        user: &'a str,
    ) -> Result<Self> {
        let leaves = refs::leaves(&hub.repo)?;
        let from_git = refs::tags(&hub.repo, COMMIT_TAG)?.into_iter().map(|it| it.2).collect();
        let (moves, conflicts, replaced) = Default::default();
        let mut planner =
            Self { source, pairs, user, leaves, from_git, moves, conflicts, replaced };
        planner.replace_main(&Origin::of(&hub.repo)?, &origin.branch)?;
        let mut branches: Vec<_> = source.branches.iter().collect();
        branches.sort_by_key(|(name, _)| **name != origin.branch);
        for (name, tip) in branches {
            let branch = planner.own_name(origin.across(name), tip)?;
            if planner.moves.iter().any(|planned| planned.branch == branch) {
                continue;
            }
            if let Some(files) = planner.follow(&branch, tip, *name == origin.branch)? {
                let kept_on = format!("{name}{ASIDE}");
                planner.follow(&kept_on, tip, false)?;
                planner.conflicts.push(Conflict { branch: name.clone(), files, kept_on });
            }
        }
        Ok(planner)
    }

    /// The hub's branch that stood for git's new main one would go out under another name.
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
            self.replaced.push(leaf.checkin.clone());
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

    /// Plans one branch's move, or gives the paths in conflict.
    fn follow(&mut self, branch: &str, tip: &str, is_main: bool) -> Result<Option<Vec<String>>> {
        let git = &self.source.git;
        let (mut open, mut open_with_tip, mut is_settled) = (Vec::new(), 0, false);
        for leaf in self.leaves.iter().filter(|leaf| leaf.branch == branch) {
            let Some(commit) = self.pairs.commit(&leaf.checkin) else { continue };
            let has_tip = self.has(leaf, tip)?;
            is_settled |= has_tip && leaf.is_closed && !is_main;
            if !leaf.is_closed {
                open_with_tip += usize::from(has_tip);
                open.push((leaf.checkin.clone(), commit));
            }
        }
        if is_settled || (open_with_tip > 0 && open_with_tip == open.len()) {
            return Ok(None);
        }
        let mut planned = Move { branch: branch.into(), commit: tip.into(), ..Move::default() };
        for (leaf, commit) in open {
            if git.is_ancestor(commit, &planned.commit)? {
                planned.absorbs.push(leaf);
            } else if git.is_ancestor(&planned.commit, commit)? {
                planned.commit = commit.into();
                planned.absorbs.push(leaf);
            } else if !is_main && self.is_rewritten(commit, tip)? {
                planned.closes.push(leaf);
            } else {
                match git.merge(commit, &planned.commit)? {
                    Ok(tree) => planned.commit = self.merge(tree, commit, &planned)?,
                    Err(files) => return Ok(Some(files)),
                }
                planned.is_merge = true;
                planned.absorbs.push(leaf);
            }
        }
        self.moves.push(planned);
        Ok(None)
    }

    /// Whether all that only the hub's leaf has once came from git, which has since dropped it.
    fn is_rewritten(&self, leaf: &str, tip: &str) -> Result<bool> {
        let dropped = self.source.commits(&[leaf], &[tip])?;
        Ok(dropped.iter().all(|(id, _)| self.from_git.contains(id)))
    }

    fn merge(&self, tree: String, ours: &str, theirs: &Move) -> Result<String> {
        let commit = Commit {
            tree,
            parents: vec![ours.into(), theirs.commit.clone()],
            author: identity(self.user),
            committed: Timestamp::now(),
            message: format!("Merge git's new commits into {}", theirs.branch),
        };
        let mut store = Store::open(&self.source.git)?;
        let id = store.put(Kind::Commit, commit.to_bytes());
        store.flush().map(|()| id)
    }
}
