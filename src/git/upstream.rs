//! Work that was offered to an upstream. Its record closes when the change is seen on the
//! upstream's main branch.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::upstream::{ForgeNote, Offered};
use ocx2_protocol::{escape, message, short};

use super::commit::ORIGIN_TRAILER;
use super::outward::mirror::{Mirror, Pairs};
use super::program::Git;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::{Record, RecordKind};
use crate::hub::settings::Settings;
use crate::hub::shown::Shown;

/// Names the record whose work a commit restates.
pub(super) const RECORD_TRAILER: &str = "Ocx2-Record";
const KIND: &str = "upstream";
/// How many of the upstream's commits on the same paths are tried as a squash of one change.
const SQUASH_CANDIDATES: &str = "--max-count=200";

/// A record's offers, the latest first. They count only from a sender who may check in.
pub(crate) fn offers(hub: &Hub, record: &str) -> Result<Vec<Offered>> {
    hub.messages(record, KIND, Rank::Developer)
}

/// Whether a branch was offered as a commit of its own, in place of its check-ins' commits.
/// After a kill, only the `tip` of git's branch may tell of that.
pub(super) fn is_restated(
    hub: &Hub,
    branch: &str,
    pairs: &Pairs,
    (git, tip): (&Git, &str),
) -> Result<bool> {
    let Some(record) = hub.record_of_branch(branch)? else { return Ok(false) };
    let names_it =
        git.ask(&["cat-file", "commit", tip])?.contains(&format!("{RECORD_TRAILER}: {record}"));
    Ok(names_it
        || offers(hub, &record)?.iter().any(|it| pairs.commit(&it.checkin) != Some(&it.commit)))
}

/// Closes each open ticket whose offer the upstream's `tip` has taken in, and gives their hashes.
pub(super) fn close_merged(hub: &Hub, user: &str, git: &Git, tip: &str) -> Result<Vec<String>> {
    let mut closed = Vec::new();
    for record in hub.records_with(&Shown::All, KIND)?.into_iter().filter(|it| !it.closed) {
        let latest = offers(hub, &record.hash)?.into_iter().next();
        let Some(offered) = latest.filter(|it| it.merged.is_none()) else { continue };
        // The commit that was pushed is gone if both its branch and the mirror have been deleted.
        let commit = match git.maybe(&["cat-file", "-e", &offered.commit]) {
            Ok(Some(_)) if offered.commit.bytes().all(|it| it.is_ascii_hexdigit()) => {
                Some(offered.commit.clone())
            }
            _ => Mirror::of(hub)?.commit(&offered.checkin),
        };
        let Some(commit) = commit else { continue };
        let Some(merged) = taken_in(git, &offered.checkin, &commit, tip)? else { continue };
        close(hub, user, &record, Offered { merged: Some(merged), ..offered })?;
        closed.push(record.hash);
    }
    Ok(closed)
}

/// Closes a record whose offer was merged.
pub(crate) fn close(hub: &Hub, user: &str, record: &Record, offered: Offered) -> Result<()> {
    let merged = escape::literal(offered.merged.as_deref().unwrap_or_default());
    let text = format!("Merged upstream: its main branch has this at commit {merged:.10}.");
    let (text, mut push) = (message::entry(&text, &offered), Push::from(user));
    hub.follow_fields(&mut push, &record.hash)?;
    let fields = [("status", "Closed"), ("resolution", "Fixed")];
    match record.kind {
        RecordKind::Ticket => push.change_ticket(&record.hash, &fields, &text)?,
        RecordKind::Thread => push.entry(record, &text, None)?,
    };
    hub.send(&push)
}

/// A record's notes, newest first, with what they say of the forge.
pub(crate) fn forge_notes(hub: &Hub, record: &str) -> Result<Vec<ForgeNote>> {
    hub.messages(record, "note", Rank::Developer)
}

/// The issue whose label started a record's agent.
pub(crate) fn labelled(hub: &Hub, record: &str) -> Result<Option<u64>> {
    Ok(forge_notes(hub, record)?.into_iter().find_map(|note| note.labelled))
}

/// Why a record's work does not land by itself: the upstream is the one to take it.
pub(crate) fn why_upstream_decides(
    hub: &Hub,
    settings: &Settings,
    record: &str,
) -> Result<Option<String>> {
    let Some(offered) = offers(hub, record)?.into_iter().next() else {
        let issue = labelled(hub, record)?.filter(|_| settings.forge.is_some());
        return Ok(issue.map(|issue| {
            format!("it answers issue {issue}, so it goes upstream: by itself at full `autonomy`, or with `ocx2 export --record {}`", short(record))
        }));
    };
    let rounds = settings.forge.as_ref().map(|forge| forge.rounds);
    let is_spent =
        rounds.is_some() && forge_notes(hub, record)?.iter().any(|it| it.out_of_rounds == rounds);
    let place = escape::printable(offered.request.as_ref().unwrap_or(&offered.remote));
    Ok(match offered {
        Offered { merged: Some(_), .. } => None,
        Offered { declined: true, .. } => {
            Some(format!("its pull request was closed unmerged: {place}"))
        }
        _ if is_spent => Some(format!("its pull request has used up `forge.rounds`: {place}")),
        _ => Some(format!("it waits to be merged upstream: {place}")),
    })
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
