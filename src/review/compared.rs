//! The two trees that a review compares, as a snapshot whose base is the older one.

use ocx2_protocol::short;

use super::candidate::Candidate;
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::workspace::lines;
use crate::workspace::merge::merge;
use crate::workspace::snapshot::Snapshot;

/// How many of a branch's check-ins are searched for verdicts.
const EARLIER: usize = 200;

/// A check-in, and the tip that it is judged against.
pub(crate) struct Reviewed {
    pub candidate: Candidate,
    /// Its target's tip, or for one that has landed the tip that it was merged with.
    pub tip: String,
    /// The merge that landed it.
    pub landed: Option<String>,
    /// It is part of its target branch, by a landing or otherwise.
    pub is_in_target: bool,
}

impl Reviewed {
    pub(crate) fn new(hub: &Hub, checkin: String) -> Result<Self> {
        let candidate = Candidate::new(hub, checkin, None)?;
        let Candidate { checkin, into, unit } = &candidate;
        let record = unit.as_ref().map_or("", |unit| &unit.record);
        let landed = hub.landings_of(record, checkin)?.into_iter().find_map(|it| it.landing.landed);
        let mut tip = hub.repo.resolve_checkin(into)?;
        let is_in_target = hub.repo.is_ancestor(checkin, &tip)?;
        if is_in_target {
            let merge = landed.as_ref().unwrap_or(checkin);
            tip = hub.repo.parent_and_own_branch(merge)?.0.unwrap_or(tip);
        }
        Ok(Self { candidate, tip, landed, is_in_target })
    }

    /// What landing changes in the tip, by the same merge, and the paths in conflict.
    pub(crate) fn landing(&self, hub: &Hub) -> Result<(Snapshot, Vec<String>)> {
        let (repo, checkin) = (&hub.repo, &self.candidate.checkin);
        if self.is_in_target {
            let mut tree = Snapshot::of(repo, self.landed.as_ref().unwrap_or(checkin))?;
            let parent = repo.parent_and_own_branch(&tree.base)?.0;
            tree.base_files = parent.map(|it| repo.files(&it)).transpose()?.unwrap_or_default();
            return Ok((tree, Vec::new()));
        }
        let ancestor = repo.common_ancestor(&self.tip, checkin)?.ok_or_else(|| {
            let message = format!("{} shares no history with its target branch", short(checkin));
            Error::refused(message, "see what it alone changed with `--turn`")
        })?;
        let mut tree = Snapshot::of(repo, &self.tip)?;
        if ancestor == self.tip {
            tree.files = repo.files(checkin)?;
            return Ok((tree, Vec::new()));
        }
        let conflicts = merge(repo, &mut tree, &ancestor, checkin)?;
        Ok((tree, conflicts))
    }

    /// What the check-in alone changed, without what it merged in.
    pub(crate) fn turn(&self, hub: &Hub) -> Result<Snapshot> {
        match &hub.repo.checkin(&self.candidate.checkin)?.parents[..] {
            [] => {
                let files = hub.repo.files(&self.candidate.checkin)?;
                Ok(Snapshot { files, ..Snapshot::default() })
            }
            [parent, merged @ ..] => self.after(hub, parent, merged.first()),
        }
    }

    /// What has changed since an earlier check-in of its branch, without what came from the target.
    pub(crate) fn since(&self, hub: &Hub, earlier: &str) -> Result<Snapshot> {
        let merged = hub.repo.common_ancestor(&self.tip, &self.candidate.checkin)?;
        self.after(hub, earlier, merged.as_ref())
    }

    /// The older side is `earlier` with `merged` merged in, so only the author's own work differs.
    fn after(&self, hub: &Hub, earlier: &str, merged: Option<&String>) -> Result<Snapshot> {
        let mut tree = Snapshot::of(&hub.repo, earlier)?;
        if let Some(merged) = merged
            && let Some(ancestor) = hub.repo.common_ancestor(earlier, merged)?
            && ancestor != *merged
        {
            merge(&hub.repo, &mut tree, &ancestor, merged)?;
        }
        let files = hub.repo.files(&self.candidate.checkin)?;
        Ok(Snapshot {
            base_files: tree.files,
            files,
            contents: tree.contents,
            ..Snapshot::default()
        })
    }

    /// The check-in, then the earlier ones of its branch that the tip lacks, newest first.
    pub(crate) fn history(&self, hub: &Hub) -> Result<Vec<String>> {
        let brought = hub.repo.brought_by(&self.candidate.checkin, &self.tip)?;
        let mut history = vec![self.candidate.checkin.clone()];
        while history.len() < EARLIER
            && let Some(parent) = hub.repo.parent_and_own_branch(&history[history.len() - 1])?.0
            && brought.contains(&parent)
        {
            history.push(parent);
        }
        Ok(history)
    }
}

/// Maps a merged file's line numbers to those of `own`. Each pair is a line, and what to add to the
/// numbers from that line on.
pub(crate) fn shifts(merged: &[u8], own: &[u8]) -> Vec<(usize, i64)> {
    let hunks = lines::hunks(&lines::split(merged), &lines::split(own));
    hunks.iter().map(|it| (it.old.end + 1, it.new.end as i64 - it.old.end as i64)).collect()
}
