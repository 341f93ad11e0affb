//! How a node reaches a hub: what differs between the hub's own file and a copy of it.

use ocx2_fossil::{Arrival, Cursor, Endpoint, Login, Repository, Sender};

use super::Hub;
use crate::error::{Error, Result};
use crate::node::Node;

/// Arrivals folded in one transaction of the index.
pub const BATCH: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The served repository itself.
    Hub,
    /// A joined node's own clone, for which the hub vouches.
    Joined,
    /// A person's clone.
    Clone,
}

pub trait Link: Send {
    fn role(&self) -> Role;

    /// Stores artifacts in one request. On return they can be read from `repo`.
    fn push(&self, repo: &Repository, login: &str, artifacts: &[Vec<u8>]) -> Result<()>;

    fn logins(&self, repo: &Repository) -> Result<Vec<Login>> {
        Ok(repo.logins()?)
    }

    /// What the hub received after `cursor`, all of it readable from `repo`; `None` to start over.
    fn arrivals(
        &self,
        repo: &Repository,
        cursor: &Cursor,
    ) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        Ok(repo.arrivals(cursor, BATCH)?)
    }

    /// When and from whom the hub received one artifact.
    fn arrival(&self, repo: &Repository, hash: &str) -> Result<Option<Arrival>> {
        Ok(repo.arrival(hash)?)
    }

    /// Pokes `wake` from now on whenever the hub has news that watching `repo` would not show.
    fn follow(&self, _wake: &std::path::Path) {}

    /// The hub's clock, in Unix seconds.
    fn now(&self) -> i64 {
        jiff::Timestamp::now().as_second()
    }
}

pub fn open(_node: &Node, repo: &Repository) -> Result<Box<dyn Link>> {
    Ok(if repo.is_clone()? { Box::new(PersonsClone) } else { Box::new(HubFile) })
}

impl Hub {
    /// When and from whom the hub received an artifact. On a plain clone, how the clone got it.
    pub fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        self.link.arrival(&self.repo, hash)
    }

    /// Every version of a wiki page, in the hub's order of receipt.
    pub fn wiki_versions(&self, name: &str) -> Result<Vec<Arrival>> {
        let mut versions = Vec::new();
        for version in self.repo.wiki_versions(name)? {
            versions.extend(self.arrival(&version.hash)?);
        }
        versions.sort_by_key(|version| version.receipt);
        Ok(versions)
    }

    /// Fails on any copy of the hub, where a change of settings or logins would reach no one.
    pub fn require_own_file(&self) -> Result<()> {
        if self.link.role() == Role::Hub {
            return Ok(());
        }
        Err(Error::refused(
            "this needs the hub's own file, and here is only a clone of it",
            "run it on the hub's host, with `-R FILE`",
        ))
    }
}

struct HubFile;

impl Link for HubFile {
    fn role(&self) -> Role {
        Role::Hub
    }

    fn push(&self, repo: &Repository, login: &str, artifacts: &[Vec<u8>]) -> Result<()> {
        let secret = repo.sync_secret(login)?.ok_or_else(|| {
            let hint = format!("give it a password with `fossil user password {login}`");
            Error::refused(format!("the login `{login}` is unknown or retired"), hint)
        })?;
        let sender = Sender { login: login.into(), secret, project_code: repo.project_code()? };
        Ok(ocx2_fossil::push(&Endpoint::File(repo.path().into()), &sender, artifacts)?)
    }
}

struct PersonsClone;

impl Link for PersonsClone {
    fn role(&self) -> Role {
        Role::Clone
    }

    fn push(&self, repo: &Repository, login: &str, artifacts: &[Vec<u8>]) -> Result<()> {
        Ok(ocx2_fossil::push_unchecked(repo.path(), login, artifacts)?)
    }
}

/// This node's own clone of the hub at `url`.
pub fn clone_of(_node: &Node, url: &str) -> Result<std::path::PathBuf> {
    Err(Error::unavailable(
        format!("this node has not joined {url}"),
        "name the hub's file with `-R`",
    ))
}
