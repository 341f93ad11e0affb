//! Where each ref of a git repository stood when the hub last read or wrote it. From that the hub
//! tells a ref that is only behind from one that a person has moved back or deleted.

use std::collections::BTreeMap;

use ocx2_fossil::program::change_setting;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outward::mirror::Pairs;
use super::outward::refs::Refs;
use super::program::Git;
use super::remote::Remote;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::hub::Hub;

pub(crate) const ROW: &str = "ocx2-git-seen";
/// How many of a branch's earlier tips are remembered, and read from its reflog.
const EARLIER_TIPS: usize = 100;
const NAMED_COMMITS: &str = "--max-count=5";
const SETTLE: &str = "`ocx2 import --rewind follow` takes that off the hub's branch too, \
    and `ocx2 import --rewind keep` keeps it";

/// What to do when git's main branch has dropped commits that the hub's has.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnRewind {
    Follow,
    Keep,
}

/// Commits that a branch in git once had, and that only the hub's still has.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Rewind {
    /// Git's name for the branch.
    pub branch: String,
    /// The newest few, each as a short hash and a subject.
    pub removed: Vec<String>,
}

impl Rewind {
    /// `lost` is the newest such commit. `tip` is where git's branch stands, if `git` has that.
    pub(crate) fn of(git: &Git, branch: &str, lost: &str, tip: Option<&str>) -> Result<Self> {
        let end = tip.map_or("--max-count=1".into(), |tip| format!("^{tip}"));
        let listed = git.ask(&["log", "--format=%h %s", NAMED_COMMITS, lost, &end, "--"])?;
        let removed = listed.lines().map(ocx2_protocol::escape::printable).collect();
        Ok(Self { branch: branch.into(), removed })
    }

    pub(crate) fn error(&self) -> Error {
        let (branch, removed) = (&self.branch, self.removed.join("; "));
        let message = format!("git's {branch} was rewound, and no longer has {removed}");
        Error::refused(message, SETTLE)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Seen {
    /// Where each ref stood. One that has been deleted stays here.
    pub refs: Refs,
    /// By ref, the tips that git moved it away from.
    dropped: BTreeMap<String, Vec<String>>,
    /// Dropped commits that a person chose to keep on the hub.
    kept: Vec<String>,
}

fn parse(stored: Option<String>) -> Result<BTreeMap<String, Seen>> {
    stored.map_or(Ok(BTreeMap::new()), |text| files::parse_json(&text).at(ROW))
}

impl Seen {
    pub(crate) fn of(hub: &Hub, remote: &Remote) -> Result<Self> {
        Ok(parse(hub.repo.setting(ROW)?)?.remove(&remote.shown()).unwrap_or_default())
    }

    pub(crate) fn save(&self, hub: &Hub, remote: &Remote) -> Result<()> {
        if *self == Self::of(hub, remote)? {
            return Ok(());
        }
        change_setting(hub.repo.path(), ROW, |stored| -> Result<_> {
            let mut all = parse(stored)?;
            all.insert(remote.shown(), self.clone());
            Ok(Some(serde_json::to_string(&all)?))
        })
    }

    /// Whether each ref in this output of `git ls-remote` was last seen where it is listed.
    pub(crate) fn has_all(&self, listing: &str) -> bool {
        let listed = listing.lines().filter_map(|line| line.split_once('\t'));
        let mut refs = listed.filter(|(_, name)| !name.ends_with("^{}"));
        refs.all(|(id, name)| self.refs.get(name).is_some_and(|seen| seen == id))
    }

    /// The commits that a ref has stood at, as far as the hub has them.
    pub(crate) fn earlier_tips(&self, name: &str, reflog: &[String], pairs: &Pairs) -> Vec<String> {
        let dropped = self.dropped.get(name).into_iter().flatten();
        let tips = self.refs.get(name).into_iter().chain(dropped).chain(reflog);
        tips.filter(|tip| pairs.checkin(tip).is_some()).cloned().collect()
    }

    /// The newest commit that the hub's `ours` shares with the `earlier` tips, and that git's ref
    /// has since lost. `still_has` says whether that ref leads to a commit.
    pub(crate) fn lost(
        &self,
        git: &Git,
        ours: &str,
        earlier: &[String],
        still_has: impl Fn(&str) -> Result<bool>,
    ) -> Result<Option<String>> {
        if earlier.is_empty() {
            return Ok(None);
        }
        let mut question = vec!["merge-base", "--all", ours];
        question.extend(earlier.iter().map(String::as_str));
        for shared in git.maybe(&question)?.unwrap_or_default().lines() {
            if !self.kept.iter().any(|it| it == shared) && !still_has(shared)? {
                return Ok(Some(shared.into()));
            }
        }
        Ok(None)
    }

    /// Remembers a lost commit, since a branch that began there can still bring it back.
    pub(super) fn note_lost(&mut self, name: &str, commit: &str) {
        let dropped = self.dropped.entry(name.into()).or_default();
        if !dropped.iter().any(|it| it == commit) {
            dropped.insert(0, commit.into());
            dropped.truncate(EARLIER_TIPS);
        }
    }

    pub(crate) fn keep(&mut self, commit: String) {
        self.kept.push(commit);
    }

    /// A choice to keep a commit ends once git has it again, so a second rewind is named too.
    pub(super) fn forget_kept(&mut self, git: &Git, tip: &str) {
        self.kept.retain(|commit| !git.is_ancestor(commit, tip).unwrap_or(false));
    }
}

/// A branch's earlier tips, by the reflog of a repository on this host. It shows what a person
/// pulled from the hub and then dropped, which no import or export has seen.
pub(crate) fn reflog(remote: &Remote, name: &str) -> Vec<String> {
    let most = format!("--max-count={EARLIER_TIPS}");
    let listed = remote.ask(&["rev-list", "--walk-reflogs", &most, name, "--"]);
    listed.unwrap_or_default().lines().map(String::from).collect()
}
