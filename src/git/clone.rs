//! The user's own clone: the git working tree that a hub was made from.

use std::path::{Path, PathBuf};

use ocx2_fossil::Repository;

use super::outward::http;
use super::remote::Remote;
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::origin::Origin;
use crate::node::Node;

/// The node's hub that was made from the working tree in which `folder` lies.
pub(crate) fn hub_of(node: &Node, folder: &Path) -> Result<Option<PathBuf>> {
    let Some(top) = folder.ancestors().find(|it| it.join(".git").exists()) else { return Ok(None) };
    let came_from = |path: &Path| Origin::of(&Repository::open(path).ok()?).ok()?.from;
    let mut hubs = node.repositories();
    hubs.retain(|path| came_from(path).is_some_and(|from| Path::new(&from) == top));
    if hubs.len() > 1 {
        let hubs: Vec<_> = hubs.iter().map(|path| path.to_string_lossy()).collect();
        let message = format!("several hubs were made from this clone: {}", hubs.join(", "));
        return Err(Error::bad_input(message, "name one with `-R FILE`"));
    }
    Ok(hubs.pop())
}

/// The command that, run in the clone, brings the hub's main branch there.
pub(crate) fn pull_line(hub: &Hub) -> Result<Option<String>> {
    let Origin { from, branch, .. } = Origin::of(&hub.repo)?;
    let is_plain = branch.chars().all(|it| it.is_alphanumeric() || "-_./".contains(it));
    let branch = if is_plain { branch } else { crate::node::spawn::shell_word(branch) };
    let name = http::served_name(hub.repo.path());
    Ok(match hub.url().filter(|_| from.is_some()) {
        Some(url) => Some(format!("git pull --ff-only {url}/ext/git/{name}.git {branch}")),
        None => from.filter(|it| Path::new(it).is_absolute()).map(|_| "ocx2 export".into()),
    })
}

/// The repository that a team shares: a URL itself, or the remote that a clone's `branch` tracks.
pub(crate) fn upstream_of(source: &Remote, branch: &str) -> Option<String> {
    if source.path().is_none() {
        return Some(source.shown());
    }
    let setting = |name: String| source.ask(&["config", "--get", &name]);
    let remote = setting(format!("branch.{branch}.remote")).unwrap_or("origin".into());
    let mut url = setting(format!("remote.{remote}.url"))?;
    if !super::remote::is_url(&url) {
        url = source.path()?.join(url).to_string_lossy().into();
    }
    Remote::named(&url).ok().map(|it| it.shown())
}
