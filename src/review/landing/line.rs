//! A line of merges: check-ins merged onto a tip one after another, in memory.

use std::collections::HashSet;

use ocx2_fossil::{Files, Repository};
use ocx2_protocol::short;

use super::Attempt;
use super::old_tests::TestEdits;
use crate::base::error::{Error, Result};
use crate::workspace::merge::merge;
use crate::workspace::snapshot::Snapshot;

pub(crate) struct Line<'a> {
    /// The tree after the last merge. Its base is the tip.
    pub tree: Snapshot,
    pub merges: Vec<Merge<'a>>,
    /// The check-ins that the merges bring to the tip.
    brought: HashSet<String>,
}

pub(crate) struct Merge<'a> {
    pub attempt: &'a Attempt<'a>,
    /// The line's files after this merge.
    pub files: Files,
    pub tests: TestEdits,
}

/// A merge that is not yet part of a line.
pub(crate) struct Trial {
    /// Its base files are those of the line's tree.
    pub tree: Snapshot,
    pub conflicts: Vec<String>,
    brought: Vec<String>,
}

impl<'a> Line<'a> {
    pub(crate) fn at(repo: &Repository, tip: &str) -> Result<Self> {
        Ok(Self { tree: Snapshot::of(repo, tip)?, merges: Vec::new(), brought: HashSet::new() })
    }

    pub(crate) fn tip(&self) -> &str {
        &self.tree.base
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = &'a Attempt<'a>> {
        self.merges.iter().map(|merge| merge.attempt)
    }

    /// Merges a check-in with the line's tree, and leaves the line as it is.
    pub(super) fn try_merge(&self, repo: &Repository, checkin: &str) -> Result<Trial> {
        let ancestor = repo.common_ancestor(self.tip(), checkin)?.ok_or_else(|| {
            let message = format!("{} shares no history with its target branch", short(checkin));
            Error::refused(message, "merge it by hand with `fossil merge --baseline`")
        })?;
        let mut tree = self.tree.clone();
        (tree.base_files, tree.merged) = (tree.files.clone(), Some(checkin.into()));
        let conflicts = merge(repo, &mut tree, &ancestor, checkin)?;
        Ok(Trial { tree, conflicts, brought: repo.brought_by(checkin, self.tip())? })
    }

    /// Whether a trial has check-ins that the line already brings. It was then merged from too
    /// old an ancestor, and must wait until the line has landed.
    pub(super) fn shares_history_with(&self, trial: &Trial) -> bool {
        trial.brought.iter().any(|checkin| self.brought.contains(checkin))
    }

    pub(crate) fn add(&mut self, attempt: &'a Attempt<'a>, trial: Trial, tests: TestEdits) {
        let Trial { tree, brought, .. } = trial;
        let files = tree.files.clone();
        self.tree.merged = tree.merged.filter(|_| self.merges.is_empty());
        (self.tree.files, self.tree.contents) = (tree.files, tree.contents);
        self.brought.extend(brought);
        self.merges.push(Merge { attempt, files, tests });
    }
}
