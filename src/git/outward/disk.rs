//! Brings a git repository on this host up to the hub. It only ever moves a ref forward.

use schemars::JsonSchema;
use serde::Serialize;

use super::mirror::Mirror;
use super::refs::HEADS;
use crate::error::{Error, Result};
use crate::git::origin::Origin;
use crate::git::program::{self, as_user};
use crate::git::remote::{Remote, is_repository};
use crate::hub::Hub;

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
    let mirror = Mirror::of(hub)?;
    if !is_repository(path) {
        if path.exists() && !path.read_dir().is_ok_and(|mut names| names.next().is_none()) {
            let message = format!("{} is neither a git repository nor empty", path.display());
            return Err(Error::bad_input(message, "name a new folder"));
        }
        let mut make = as_user(["init", "-q", "--bare", "--object-format=sha1", "-b"]);
        program::succeed(make.arg(Origin::of(&hub.repo)?.branch).arg(path), b"")?;
    }
    if mirror.refs().is_empty() {
        return Ok(Pushed::default());
    }
    let refspecs = ["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"];
    push(&mirror, target, &[RECEIVER], &refspecs)
}

pub fn push(mirror: &Mirror, to: &Remote, options: &[&str], refspecs: &[&str]) -> Result<Pushed> {
    let push = ["push", "--porcelain", "--no-follow-tags", "--no-signed"];
    let output = to.run(&mirror.git, &[&push, options].concat(), refspecs)?;
    let mut pushed = Pushed::default();
    for line in program::text(&output.stdout).lines() {
        let [flag, refspec, summary] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        let name = refspec.rsplit(':').next().unwrap_or_default();
        let name = name.strip_prefix(HEADS).unwrap_or(name).to_owned();
        match flag {
            "=" => {}
            "!" => {
                let why = summary.split_once('(').map_or(summary, |it| it.1.trim_end_matches(')'));
                let why = match why {
                    "fetch first" | "non-fast-forward" => {
                        "it has commits that the hub's lacks; `ocx2 import` brings them in"
                    }
                    why => why,
                };
                pushed.rejected.push(Rejected { name, why: why.into() });
            }
            _ => pushed.updated.push(name),
        }
    }
    if !output.status.success() && pushed.rejected.is_empty() {
        return Err(to.unreachable(&output));
    }
    Ok(pushed)
}
