//! Work that was offered to an upstream. Its record closes when the change is seen on the
//! upstream's main branch.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::commit::ORIGIN_TRAILER;
use super::outward::mirror::Mirror;
use super::program::Git;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::RecordKind;
use crate::hub::shown::Shown;

const KIND: &str = "upstream";
/// The upstream's commits on the same paths that are tried as a squash of one change.
const SQUASH_CANDIDATES: &str = "--max-count=200";

/// The message by which a record remembers where its work went.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename = "upstream", default)]
pub struct Offered {
    pub checkin: String,
    pub commit: String,
    pub remote: String,
    /// The branch's name there.
    pub branch: String,
    /// The last line that the command which opened the request printed: most often its URL.
    pub request: Option<String>,
    /// The upstream's commit that took the change in.
    pub merged: Option<String>,
}

/// A record's offers, the latest first. Only one who may check in makes any.
pub fn offers(hub: &Hub, record: &str) -> Result<Vec<Offered>> {
    hub.messages(record, KIND, Rank::Developer)
}

/// Closes each open ticket whose offer the upstream's `tip` has taken in, and gives their hashes.
pub fn close_merged(hub: &Hub, user: &str, git: &Git, tip: &str) -> Result<Vec<String>> {
    let mut closed = Vec::new();
    for record in hub.records_with(&Shown::All, KIND)?.into_iter().filter(|it| !it.closed) {
        let latest = offers(hub, &record.hash)?.into_iter().next();
        let Some(offered) = latest.filter(|it| it.merged.is_none()) else { continue };
        let Some(commit) = Mirror::of(hub)?.commit(&offered.checkin) else { continue };
        let Some(merged) = taken_in(git, &offered.checkin, &commit, tip)? else { continue };
        let text = format!("Merged upstream: its main branch has this at commit {merged:.10}.");
        let text = message::entry(&text, &Offered { merged: Some(merged), ..offered });
        let mut push = Push::from(user);
        hub.follow_fields(&mut push, &record.hash)?;
        let fields = [("status", "Closed"), ("resolution", "Fixed")];
        match record.kind {
            RecordKind::Ticket => push.change_ticket(&record.hash, &fields, &text)?,
            RecordKind::Thread => push.entry(&record, &text, None)?,
        };
        hub.send(&push)?;
        closed.push(record.hash);
    }
    Ok(closed)
}

/// The commit that took a change in: itself, one that names its check-in, or one to which merging
/// it would add nothing, as after a squash or a rebase.
fn taken_in(git: &Git, checkin: &str, commit: &str, tip: &str) -> Result<Option<String>> {
    if git.is_ancestor(commit, tip)? {
        return Ok(Some(commit.into()));
    }
    let Some(base) = git.maybe(&["merge-base", commit, tip])? else { return Ok(None) };
    let (since, naming) = (format!("{base}..{tip}"), format!("--grep={ORIGIN_TRAILER}: {checkin}"));
    if let Some(named) = git.ask(&["rev-list", "-F", &naming, &since])?.lines().next_back() {
        return Ok(Some(named.into()));
    }
    let paths = git.ask(&["diff-tree", "-r", "-z", "--name-only", &base, commit])?;
    let paths: Vec<&str> = paths.split_terminator('\0').take(100).collect();
    if paths.is_empty() {
        return Ok(None);
    }
    let list =
        ["--literal-pathspecs", "log", "--format=%H %T", "--first-parent", SQUASH_CANDIDATES];
    let candidates = git.ask(&[&list[..], &[&since, "--"], &paths].concat())?;
    for (candidate, tree) in candidates.lines().rev().filter_map(|line| line.split_once(' ')) {
        if git.merge(candidate, commit)?.is_ok_and(|merged| merged == tree) {
            return Ok(Some(candidate.into()));
        }
    }
    Ok(None)
}
