//! The hub as this node sees it: the repository, who sent what, and what that adds up to.

pub mod activity;
pub mod apply;
pub mod attachments;
pub mod base;
pub mod budgets;
pub mod checks;
pub mod entries;
pub mod holds;
pub mod index;
pub mod keyring;
pub mod landings;
pub mod link;
pub mod logins;
pub mod lost;
pub mod marks;
pub mod origin;
pub mod pages;
pub mod processes;
pub mod proposals;
pub mod push;
pub mod ranks;
pub mod records;
pub mod remote;
pub mod reverts;
pub mod rights;
pub mod rivals;
pub mod root;
pub mod settings;
pub mod shown;
pub mod signing;
pub mod story;

pub mod turns;
pub mod unit_folder;
pub mod units;
pub mod verify;
pub mod waits;
pub mod writes;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use ocx2_fossil::{Capabilities, Repository};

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
    pub link: Box<dyn Link>,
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
    pub fn open_stale(node: Node, path: &Path) -> Result<Self> {
        if !path.exists() {
            let hint = "check `-R`, or make one with `ocx2 init -R FILE`";
            return Err(Error::unavailable(format!("no repository at {}", path.display()), hint));
        }
        let repo = Repository::open(&path.canonicalize().at(path)?)?;
        let folder = node.hub_folder(&repo.project_code()?);
        let link = link::open(&node, &repo)?;
        let index = index::open(&node, &repo)?;
        Ok(Self { node, repo, folder, link, index, is_folding: Cell::default() })
    }

    /// Another handle on the same hub, for another thread.
    pub fn reopen(&self) -> Result<Self> {
        Self::open_stale(self.node.clone(), self.repo.path())
    }

    /// The hub's clock, in Unix seconds.
    pub fn now(&self) -> i64 {
        self.link.now()
    }

    /// False on a plain clone, where a sender is only what an artifact says of itself.
    pub fn knows_senders(&self) -> bool {
        self.link.role() != Role::Clone
    }

    pub fn capabilities(&self, login: &str) -> Result<Option<Capabilities>> {
        Ok(self.link.login(&self.repo, login)?.map(|it| it.capabilities))
    }

    /// Fails on a plain clone, which cannot tell who asked for work.
    pub fn require_senders(&self) -> Result<()> {
        if self.knows_senders() {
            return Ok(());
        }
        Err(Error::refused(
            "this repository is a clone, which cannot tell who sent what",
            format!("name the hub with `-R`, or join it with `ocx2 node join URL`{IF_HUB}"),
        ))
    }
}
