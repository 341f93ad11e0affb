//! Brings a git repository on this host up to date with the hub. It only ever moves a ref forward,
//! and puts nothing back that a person has taken out.

use ocx2_protocol::short;
use schemars::JsonSchema;
use serde::Serialize;

use super::mirror::{Mirror, Pairs};
use super::refs::{self, HEADS, Leaf, Refs};
use crate::base::error::{Error, Result};
use crate::git::program::{self, as_user};
use crate::git::remote::{Remote, is_repository};
use crate::git::seen::{self, Rewind, Seen};
use crate::hub::Hub;
use crate::hub::origin::Origin;

/// Git then also updates the files of a clean working tree, and refuses for one with changes.
const RECEIVER: &str = "--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack";

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Pushed {
    /// The refs that were made or moved.
    pub updated: Vec<String>,
    /// The refs that were left as they are.
    pub rejected: Vec<Rejected>,
    /// The refs that only `--all` writes.
    pub skipped: Vec<Rejected>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Rejected {
    #[serde(rename = "ref")]
    pub name: String,
    pub why: String,
}

/// With `all`, it also writes agents' branches, and refs that were deleted there.
pub(crate) fn update(hub: &Hub, target: &Remote, all: bool) -> Result<Pushed> {
    let Some(path) = target.path() else {
        return Err(Error::bad_input(
            "a server is sent one reviewed branch at a time",
            "name it with `--branch` or `--record`, or export to a folder and push from there",
        ));
    };
    let origin = Origin::of(&hub.repo)?;
    // The leaves are read before the mirror, so that one which arrives in between does not seem to
    // wait.
    let mut waiting = refs::open_leaves(&hub.repo, &origin)?;
    let mirror = Mirror::of(hub)?;
    if !is_repository(path) {
        if path.exists() && !path.read_dir().is_ok_and(|mut names| names.next().is_none()) {
            let message = format!("{} is neither a git repository nor empty", path.display());
            return Err(Error::bad_input(message, "name a new folder"));
        }
        let mut make = as_user(["init", "-q", "--bare", "--object-format=sha1", "-b"]);
        program::succeed(make.arg(&origin.branch).arg(path), b"")?;
    }
    let (pairs, theirs) = (mirror.pairs(), target.refs(&mirror.git)?);
    // A repository with no ref is a new one, whatever stood at its path before.
    let mut seen = if theirs.is_empty() { Seen::default() } else { Seen::of(hub, target)? };
    let (mut ours, mut skipped) = (mirror.refs(), Vec::new());
    if !theirs.is_empty() {
        require_settled(hub, &mirror, &pairs, &origin)?;
    }
    let mut unasked = Refs::new();
    if !all {
        for (name, id) in ours.iter().filter(|it| !theirs.contains_key(it.0)) {
            // Unrelated work under the same name does not bring a deleted ref back.
            let Some(last) = seen.refs.get(name) else { continue };
            if mirror.git.is_ancestor(last, id).unwrap_or(false) {
                unasked.insert(name.clone(), "it was deleted there".into());
            }
        }
        for leaf in &waiting {
            if leaf.branch != origin.trunk && is_agents(hub, leaf)? {
                let why = "it holds an agent's work that has not landed";
                unasked.insert(refs::head(&origin, &leaf.branch), why.into());
            }
        }
    }
    for (name, why) in unasked {
        if ours.remove(&name).is_some_and(|id| theirs.get(&name) != Some(&id)) {
            skipped.push(Rejected { name: shown(&name), why });
        }
    }
    let rewound = rewound(&mirror, target, (&ours, &theirs), &seen, &pairs, &origin)?;
    let held_back = rewound.iter().chain(&skipped).map(|it| full(&it.name));
    let held_back = Vec::from_iter(held_back.map(|name| format!("^{name}")));
    let mut refspecs = vec!["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"];
    refspecs.extend(held_back.iter().map(String::as_str));
    let mut pushed = match ours.is_empty() {
        true => Pushed::default(),
        false => push(&mirror, target, &[RECEIVER], &refspecs)?,
    };
    pushed.rejected.extend(rewound);
    pushed.skipped = skipped;
    let now = target.refs(&mirror.git)?;
    seen.refs.extend(ours.into_iter().filter(|(name, id)| now.get(name) == Some(id)));
    if let Some(tip) = now.get(&full(&origin.branch)) {
        seen.forget_kept(&mirror.git, tip);
    }
    seen.save(hub, target)?;
    for (name, other) in refs::crowded_out(&hub.repo, &mirror.refs())? {
        let why = format!("{}, so rename or close one of them on the hub", no_room(&other));
        pushed.rejected.push(Rejected { name: shown(&name), why });
    }
    let is_blank = |hash: &str| hub.repo.checkin(hash).is_ok_and(|it| it.is_blank());
    waiting.retain(|leaf| pairs.commit(&leaf.checkin).is_none() && !is_blank(&leaf.checkin));
    for leaf in waiting {
        let tip = short(&leaf.checkin);
        let why =
            format!("the hub lacks a parent or a file of {tip}, so have its author sync again");
        pushed.rejected.push(Rejected { name: shown(&refs::head(&origin, &leaf.branch)), why });
    }
    Ok(pushed)
}

/// Fails while the repository that `import` reads has dropped commits that the main branch has.
fn require_settled(hub: &Hub, mirror: &Mirror, pairs: &Pairs, origin: &Origin) -> Result<()> {
    let Some(source) = hub.settings()?.follow.or(origin.from.clone()) else { return Ok(()) };
    let (seen, main) = (Seen::of(hub, &Remote::named(&source)?)?, full(&origin.branch));
    let (Some(ours), Some(tip)) = (mirror.refs().remove(&main), seen.refs.get(&main)) else {
        return Ok(());
    };
    let tip = pairs.checkin(tip).map(|_| tip.as_str());
    let still_has = |commit: &str| tip.map_or(Ok(false), |tip| mirror.git.is_ancestor(commit, tip));
    match seen.lost(&mirror.git, &ours, &seen.earlier_tips(&main, &[], pairs), still_has)? {
        Some(lost) => Err(Rewind::of(&mirror.git, &origin.branch, &lost, tip)?.error()),
        None => Ok(()),
    }
}

fn is_agents(hub: &Hub, leaf: &Leaf) -> Result<bool> {
    let login = leaf.branch.split_once('/').map(|it| it.0);
    Ok(hub.maker(&leaf.checkin)?.is_some() || login.map_or(Ok(false), |it| hub.is_agent(it))?)
}

/// The branches to which a push would bring dropped commits back. The main one is an error.
fn rewound(
    mirror: &Mirror,
    target: &Remote,
    (ours, theirs): (&Refs, &Refs),
    seen: &Seen,
    pairs: &Pairs,
    origin: &Origin,
) -> Result<Vec<Rejected>> {
    let mut rejected = Vec::new();
    for (name, id) in ours.iter().filter(|it| it.0.starts_with(HEADS)) {
        let Some(tip) = theirs.get(name).filter(|tip| *tip != id) else { continue };
        let is_main = shown(name) == origin.branch;
        let reflog = if is_main { seen::reflog(target, name) } else { Vec::new() };
        let still_has =
            |commit: &str| Ok(target.ask(&["merge-base", "--is-ancestor", commit, tip]).is_some());
        let earlier = seen.earlier_tips(name, &reflog, pairs);
        let Some(lost) = seen.lost(&mirror.git, id, &earlier, still_has)? else { continue };
        if is_main {
            let known = pairs.checkin(tip).map(|_| tip.as_str());
            return Err(Rewind::of(&mirror.git, &origin.branch, &lost, known)?.error());
        }
        let why = "it was rewound there; `ocx2 import` follows that".into();
        rejected.push(Rejected { name: shown(name), why });
    }
    Ok(rejected)
}

/// The opposite of `shown`.
fn full(name: &str) -> String {
    if name.starts_with(refs::TAGS) { name.into() } else { format!("{HEADS}{name}") }
}

fn shown(name: &str) -> String {
    name.strip_prefix(HEADS).unwrap_or(name).into()
}

fn no_room(other: &str) -> String {
    format!("git cannot hold both it and `{}`", shown(other))
}

pub(crate) fn push(
    mirror: &Mirror,
    to: &Remote,
    options: &[&str],
    refspecs: &[&str],
) -> Result<Pushed> {
    let push = ["push", "--porcelain", "--no-follow-tags", "--no-signed"];
    let output = to.run(&mirror.git, &[&push, options].concat(), refspecs)?;
    let said = program::text(&output.stdout);
    // Git gives a clash of names only as "failed to update ref".
    let theirs = said.contains("[remote rejected]").then(|| to.refs(&mirror.git));
    let (theirs, mut pushed) = (theirs.transpose()?.unwrap_or_default(), Pushed::default());
    for line in said.lines() {
        let [flag, refspec, summary] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        let name = refspec.rsplit(':').next().unwrap_or_default();
        match flag {
            "=" => {}
            "!" => {
                let why = summary.split_once('(').map_or(summary, |it| it.1.trim_end_matches(')'));
                let why = match (refs::clash(&theirs, name), why) {
                    (Some(other), _) => format!("{}, so rename that one in git", no_room(other)),
                    (_, "fetch first" | "non-fast-forward") => {
                        "it has commits that the hub's lacks; `ocx2 import REPOSITORY` brings them in".into()
                    }
                    _ => why.into(),
                };
                pushed.rejected.push(Rejected { name: shown(name), why });
            }
            _ => pushed.updated.push(shown(name)),
        }
    }
    if !output.status.success() && pushed.rejected.is_empty() {
        return Err(to.unreachable(&output));
    }
    Ok(pushed)
}
