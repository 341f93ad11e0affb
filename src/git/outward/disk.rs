//! Brings a git repository on this host up to the hub. It only ever moves a ref forward.

use ocx2_protocol::short;
use schemars::JsonSchema;
use serde::Serialize;

use super::mirror::Mirror;
use super::refs::{self, HEADS};
use crate::base::error::{Error, Result};
use crate::git::program::{self, as_user};
use crate::git::remote::{Remote, is_repository};
use crate::hub::Hub;
use crate::hub::origin::Origin;

/// Git then also updates the files of a clean working tree, and refuses for one with changes.
const RECEIVER: &str = "--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack";

#[derive(Default, Serialize, JsonSchema)]
pub struct Pushed {
    /// The refs that were made or moved.
    pub updated: Vec<String>,
    /// The refs that were left as they are.
    pub rejected: Vec<Rejected>,
}

#[derive(Serialize, JsonSchema)]
pub struct Rejected {
    #[serde(rename = "ref")]
    pub name: String,
    pub why: String,
}

pub fn update(hub: &Hub, target: &Remote) -> Result<Pushed> {
    let Some(path) = target.path() else {
        return Err(Error::bad_input(
            "a server is sent one reviewed branch at a time",
            "name it with `--branch` or `--record`, or export to a folder and push from there",
        ));
    };
    let origin = Origin::of(&hub.repo)?;
    // Before the mirror, so that a leaf which comes in between does not seem to wait.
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
    let refspecs = ["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"];
    let mut pushed = match mirror.refs().is_empty() {
        true => Pushed::default(),
        false => push(&mirror, target, &[RECEIVER], &refspecs)?,
    };
    for (name, other) in refs::crowded_out(&hub.repo, &mirror.refs())? {
        let why = format!("{}, so rename or close one of them on the hub", no_room(&other));
        pushed.rejected.push(Rejected { name: shown(&name), why });
    }
    let pairs = mirror.pairs();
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

fn shown(name: &str) -> String {
    name.strip_prefix(HEADS).unwrap_or(name).into()
}

fn no_room(other: &str) -> String {
    format!("git cannot hold both it and `{}`", shown(other))
}

pub fn push(mirror: &Mirror, to: &Remote, options: &[&str], refspecs: &[&str]) -> Result<Pushed> {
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
