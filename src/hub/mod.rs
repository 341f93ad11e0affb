//! The hub as this node sees it: the repository, who sent what, and what that adds up to.

pub(crate) mod activity;
pub(crate) mod apply;
pub(crate) mod attachments;
pub(crate) mod base;
pub(crate) mod budgets;
pub(crate) mod checks;
mod entries;
pub(crate) mod holds;
pub(crate) mod index;
pub(crate) mod keyring;
pub(crate) mod landings;
pub(crate) mod link;
pub(crate) mod logins;
mod lost;
pub(crate) mod origin;
pub(crate) mod pages;
pub(crate) mod processes;
pub(crate) mod proposals;
pub mod push;
mod ranks;
pub(crate) mod records;
pub(crate) mod remote;
mod result_tags;
pub(crate) mod rights;
pub(crate) mod rivals;
pub(crate) mod root;
pub(crate) mod settings;
pub mod shown;
pub(crate) mod signing;
pub(crate) mod story;
mod turns;
pub mod unit_folder;
pub(crate) mod units;
pub(crate) mod verify;
pub(crate) mod waits;
pub(crate) mod writes;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use ocx2_fossil::Repository;

use self::link::{Link, Role};
use crate::base::error::{AtPath, Error, Result};
use crate::base::sql::Cache;
use crate::node::Node;

/// Ends an error about a clone. Fossil tells a clone only by its remote, which a hub may have too
/// if it was moved or never set up.
const IF_HUB: &str = "; if it is the hub, run `fossil remote off` on it, then `ocx2 init`";

pub struct Hub {
    pub node: Node,
    pub repo: Repository,
    /// What the node keeps for this hub: its logins' homes, its units and its root key.
    pub folder: PathBuf,
    pub link: Link,
    /// A cache of the fold of every artifact so far. `index.rs` has its tables.
    index: Cache,
    /// True during `refresh`, which mends a damaged index itself by starting over.
    is_folding: Cell<bool>,
}

impl Hub {
    /// Opens a repository file, with the index brought up to date.
    pub fn open(node: Node, path: &Path) -> Result<Self> {
        let hub = Self::open_stale(node, path)?;
        hub.refresh()?;
        Ok(hub)
    }

    /// Opens a repository file without bringing the index up to date.
    pub(crate) fn open_stale(node: Node, path: &Path) -> Result<Self> {
        if !path.exists() {
            let hint = "check `-R`, or make one with `ocx2 init -R FILE`";
            return Err(Error::unavailable(format!("no repository at {}", path.display()), hint));
        }
        let repo = Repository::open(&path.canonicalize().at(path)?)?;
        let folder = node.hub_folder(&repo.project_code()?);
        let link = Link::open(&node, &repo)?;
        let index = index::open(&node, &repo)?;
        Ok(Self { node, repo, folder, link, index, is_folding: Cell::default() })
    }

    /// Another handle on the same hub, for another thread.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Self::open_stale(self.node.clone(), self.repo.path())
    }

    /// False on a plain clone, where a sender is only what an artifact says of itself.
    pub(crate) fn knows_senders(&self) -> bool {
        self.link.role() != Role::Clone
    }

    /// Fails on a plain clone, which cannot tell who asked for work.
    pub(crate) fn require_senders(&self) -> Result<()> {
        if self.knows_senders() {
            return Ok(());
        }
        Err(Error::refused(
            "this repository is a clone, which cannot tell who sent what",
            format!("name the hub with `-R`, or join it with `ocx2 node join URL`{IF_HUB}"),
        ))
    }
}

/// What a repository's caches are named after. Each copy of a hub has its own.
pub(crate) fn cache_name(repo: &Repository) -> String {
    ocx2_fossil::hash(repo.path().as_os_str().as_encoded_bytes())[..16].into()
}
