//! How a node reaches a hub: what differs between the hub's own file and a copy of it.

use ocx2_fossil::{Arrival, Capabilities, Cursor, Endpoint, Repository, Sender};
use ocx2_protocol::NODE_LOGIN;

use super::remote::joined::Joined;
pub(crate) use super::remote::joined::clone_of;
use super::{Hub, IF_HUB};
use crate::base::error::{Error, Result};
use crate::node::membership::Membership;
use crate::node::{Node, known};

/// Arrivals folded in one transaction of the index.
pub(crate) const BATCH: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The served repository itself.
    Hub,
    /// A joined node's own clone, for which the hub vouches.
    Joined,
    /// A person's clone.
    Clone,
}

pub struct Link {
    role: Role,
    joined: Option<Joined>,
}

impl Link {
    pub(super) fn open(node: &Node, repo: &Repository) -> Result<Self> {
        let folder = node.hub_folder(&repo.project_code()?);
        if !repo.is_clone()? {
            known::note(&folder, repo.path());
            return Ok(Self { role: Role::Hub, joined: None });
        }
        let is_own =
            |it: &Membership| it.clone_path().canonicalize().is_ok_and(|it| it == repo.path());
        let joined = Membership::at(node, &folder)?.filter(is_own).map(Joined::open).transpose()?;
        Ok(Self { role: if joined.is_some() { Role::Joined } else { Role::Clone }, joined })
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub fn joined(&self) -> Option<&Joined> {
        self.joined.as_ref()
    }

    /// Stores artifacts in one request. On return they can be read from `repo`.
    pub fn push(&self, repo: &Repository, login: &str, artifacts: &[Vec<u8>]) -> Result<()> {
        match &self.joined {
            Some(joined) => joined.push(login, artifacts),
            None if self.role == Role::Hub => {
                let file = Endpoint::File(repo.path().into());
                Ok(ocx2_fossil::push(&file, &sender(repo, login)?, artifacts)?)
            }
            None => Ok(ocx2_fossil::push_unchecked(repo.path(), login, artifacts)?),
        }
    }

    /// What the hub received after `cursor`, all of it readable from `repo`; `None` to start over.
    pub(crate) fn arrivals(
        &self,
        repo: &Repository,
        cursor: &Cursor,
    ) -> Result<Option<(Vec<Arrival>, Cursor)>> {
        match &self.joined {
            Some(joined) => joined.read_receive_log(|receive_log| receive_log.after(cursor)),
            None => Ok(repo.arrivals(cursor, BATCH)?),
        }
    }
}

impl Hub {
    /// The hub's clock, in Unix seconds.
    pub fn now(&self) -> i64 {
        let last = self.link.joined().and_then(|joined| joined.last_answer().ok());
        let ahead = last.map_or(0, |last| last.ahead_milliseconds);
        (jiff::Timestamp::now().as_millisecond() + ahead).div_euclid(1000)
    }

    pub fn capabilities(&self, login: &str) -> Result<Option<Capabilities>> {
        let found = match self.link.joined() {
            Some(it) => it.last_answer()?.facts.logins.into_iter().find(|it| it.name == login),
            None => self.repo.login(login)?,
        };
        Ok(found.map(|login| login.capabilities))
    }

    /// When and from whom the hub received an artifact. On a plain clone, how the clone got it.
    pub(crate) fn arrival(&self, hash: &str) -> Result<Option<Arrival>> {
        match self.link.joined() {
            Some(joined) => joined.arrival(hash),
            None => Ok(self.repo.arrival(hash)?),
        }
    }

    /// Every version of a wiki page, in the hub's order of receipt.
    pub(crate) fn wiki_versions(&self, name: &str) -> Result<Vec<Arrival>> {
        let mut versions = Vec::new();
        for version in self.repo.wiki_versions(name)? {
            versions.extend(self.arrival(&version.hash)?);
        }
        versions.sort_by_key(|version| version.receipt);
        Ok(versions)
    }

    /// The URL that this node serves the hub at, or joined it by.
    pub fn address(&self) -> Option<String> {
        self.link.joined().map(|joined| joined.membership.url.clone()).or_else(|| self.url())
    }

    /// The login that the node speaks under when it speaks for no unit.
    pub(crate) fn own_login(&self) -> &str {
        self.link.joined().map_or(NODE_LOGIN, |joined| &joined.membership.login)
    }

    /// Fails on any copy of the hub, where a change of settings or logins would reach no one.
    pub(crate) fn require_own_file(&self) -> Result<()> {
        if self.link.role() == Role::Hub {
            return Ok(());
        }
        Err(Error::refused(
            "this needs the hub's own file, and here is only a clone of it",
            format!("run it on the hub's host, with `-R FILE`{IF_HUB}"),
        ))
    }
}

/// The login and the sync secret with which to push to the hub's own file.
pub(crate) fn sender(repo: &Repository, login: &str) -> Result<Sender> {
    let secret = repo.sync_secret(login)?.ok_or_else(|| {
        let hint = match login {
            NODE_LOGIN => "run `ocx2 init`".into(),
            "nobody" | "anonymous" => "sign in under a login of your own".into(),
            _ => format!("give it a password with `fossil user password {login}`"),
        };
        Error::refused(format!("the login `{login}` is unknown or retired"), hint)
    })?;
    Ok(Sender { login: login.into(), secret, project_code: repo.project_code()? })
}
