//! An upstream that takes changes only by request: a reviewed branch goes there, and its record
//! closes when the change is seen on the upstream's main branch.

use std::process::{Command, Stdio};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::commit::ORIGIN_TRAILER;
use super::origin::Origin;
use super::outward::disk;
use super::outward::mirror::Mirror;
use super::outward::refs::{HEADS, ref_name};
use super::program::{self, Git};
use super::remote::Remote;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::parcel::Parcel;
use crate::hub::records::{Record, RecordKind};
use crate::protocol::fold::Rank;
use crate::protocol::{inert, message, short};
use crate::review::candidate::{Candidate, only_tip};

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

pub struct Offer<'a> {
    pub hub: &'a Hub,
    pub user: &'a str,
    pub remote: &'a Remote,
    /// The hub's branch.
    pub branch: &'a str,
    pub record: Option<Record>,
    /// A shell line that opens the request.
    pub open: Option<&'a str>,
}

impl Offer<'_> {
    pub fn make(self) -> Result<Offered> {
        let (hub, origin) = (self.hub, Origin::of(&self.hub.repo)?);
        let checkin = self.reviewed_tip(&origin)?;
        let owner =
            "SELECT record FROM checkin WHERE branch = ?1 AND record NOT NULL ORDER BY seq DESC";
        let owner = hub.value::<String>(owner, [self.branch])?;
        let record = self.record.clone().map(Ok).or(owner.map(|it| hub.record(&it))).transpose()?;
        let mirror = Mirror::of(hub)?;
        let commit = mirror.commit(&checkin).ok_or_else(|| {
            let message = format!("the hub lacks some artifacts of {}", short(&checkin));
            Error::unavailable(message, "have its author sync again")
        })?;
        let (remote, branch) = (self.remote.shown(), ref_name(origin.across(self.branch)));
        let refspec = format!("{commit}:{HEADS}{branch}");
        if let Some(rejected) = disk::push(&mirror, self.remote, &[], &[&refspec])?.rejected.pop() {
            let message = format!("{remote} refused the branch {branch}: {}", rejected.why);
            return Err(Error::refused(message, "put that right, then run the same command again"));
        }
        let earlier = record.as_ref().map(|it| offers(hub, &it.hash)).transpose()?;
        let earlier = earlier.into_iter().flatten();
        let earlier = earlier.into_iter().find(|it| it.remote == remote && it.branch == branch);
        let request = earlier.as_ref().filter(|it| it.merged.is_none());
        let request = request.and_then(|it| it.request.clone());
        let mut offered = Offered { checkin, commit, remote, branch, request, merged: None };
        let mut opened = Ok(());
        if let Some(line) = self.open.filter(|_| offered.request.is_none()) {
            let said = open_request(line, &offered, &origin, record.as_ref());
            opened = said.map(|said| offered.request = Some(said));
        }
        // The push is noted even if the request was not opened, since a person may open it.
        if let Some(record) = record.filter(|_| earlier.as_ref() != Some(&offered)) {
            let request = offered.request.as_deref().map(inert::literal).unwrap_or_default();
            let text = format!(
                "Pushed [{0}]({0}) to {1} as {2}. {request}",
                short(&offered.checkin),
                inert::code(&offered.remote),
                inert::code(&offered.branch)
            );
            hub.say(self.user, &record, text.trim_end(), &offered)?;
        }
        opened.map(|()| offered)
    }

    /// The hub's rules for landing hold for leaving too.
    fn reviewed_tip(&self, origin: &Origin) -> Result<String> {
        let (hub, branch) = (self.hub, self.branch);
        if branch == origin.trunk {
            let hint = "name the branch that holds the change, or export all to a folder";
            return Err(Error::bad_input(format!("`{branch}` is the hub's main branch"), hint));
        }
        let candidate = Candidate::new(hub, only_tip(hub, branch)?, None)?;
        hub.require_autonomy(self.user, "push a branch upstream")?;
        candidate.unmet(hub, &hub.settings()?)?.map_or(Ok(candidate.checkin), Err)
    }
}

/// Runs the user's own command. What others wrote reaches it only as variables.
fn open_request(
    line: &str,
    offered: &Offered,
    origin: &Origin,
    record: Option<&Record>,
) -> Result<String> {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).envs([
        ("OCX2_BRANCH", &offered.branch),
        ("OCX2_BASE", &origin.branch),
        ("OCX2_COMMIT", &offered.commit),
        ("OCX2_REMOTE", &offered.remote),
        ("OCX2_TITLE", record.map_or(&offered.branch, |it| &it.title)),
        ("OCX2_RECORD", &record.map(|it| it.hash.clone()).unwrap_or_default()),
    ]);
    let output = command.output()?;
    if !output.status.success() {
        let said = program::complaint(&output);
        return Err(Error::failed(
            format!("the branch was pushed, but `--open` failed ({}): {said}", output.status),
            "correct it, then run the same command again",
        ));
    }
    let said = program::text(&output.stdout);
    Ok(format!("{:.500}", said.trim().lines().next_back().unwrap_or_default()))
}

/// A record's offers, the latest first. Only one who may check in makes any.
fn offers(hub: &Hub, record: &str) -> Result<Vec<Offered>> {
    let query = "SELECT rank, message FROM entry WHERE record = ?1 AND kind = ?2 ORDER BY seq DESC";
    let said: Vec<(String, String)> = hub.rows(query, [record, KIND], |row| row.try_into())?;
    let said = said.iter().filter(|(rank, _)| Rank::named(rank) >= Rank::Developer);
    Ok(said.filter_map(|(_, json)| serde_json::from_str(json).ok()).collect())
}

/// Closes each open ticket whose offer the upstream's `tip` has taken in, and gives their hashes.
pub fn close_merged(hub: &Hub, user: &str, git: &Git, tip: &str) -> Result<Vec<String>> {
    let offering = "NOT closed AND hash IN (SELECT record FROM entry WHERE kind = ?1)";
    let mut closed = Vec::new();
    for record in hub.records_where(offering, [KIND])? {
        let latest = offers(hub, &record.hash)?.into_iter().next();
        let Some(offered) = latest.filter(|it| it.merged.is_none()) else { continue };
        let Some(commit) = Mirror::of(hub)?.commit(&offered.checkin) else { continue };
        let Some(merged) = taken_in(git, &offered.checkin, &commit, tip)? else { continue };
        let text = format!("Merged upstream: its main branch has this at commit {merged:.10}.");
        let text = message::entry(&text, &Offered { merged: Some(merged), ..offered });
        let mut parcel = Parcel::from(user);
        hub.follow_fields(&mut parcel, &record.hash)?;
        let fields = [("status", "Closed"), ("resolution", "Fixed")];
        match record.kind {
            RecordKind::Ticket => parcel.change_ticket(&record.hash, &fields, &text)?,
            RecordKind::Thread => parcel.entry(&record, &text, None)?,
        };
        hub.send(&parcel)?;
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
