//! What a node keeps of a hub that it has joined: its URL in a file, and its secrets in the vault.

use std::path::{Path, PathBuf};

use ocx2_fossil::{HubUrl, Sender};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::Node;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::secrets::vault::{self, Use};

pub(super) const CLONE: &str = "clone.fossil";
const FILE: &str = "joined.json";
const FORMAT: u32 = 1;
/// Secrets with this prefix are the node's own passwords for hubs, and no run may use them.
pub(crate) const HUB_SECRETS: &str = "hub.";

#[derive(Clone, Debug)]
pub struct Membership {
    pub node: Node,
    /// The node's folder for this hub.
    pub folder: PathBuf,
    pub url: String,
    /// The login that the node reads the hub under.
    pub login: String,
    pub project_code: String,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    v: u32,
    url: String,
    login: String,
    project_code: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Secret<'a> {
    /// The password of the node's own login. Fossil's pages take no sync secret.
    Password,
    Cookie,
    /// The secret that signs a login's sync requests.
    Sync(&'a str),
}

impl Membership {
    pub(crate) fn at(node: &Node, folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let Some(Saved { v, url, login, project_code }) = files::read_json(&path)? else {
            return Ok(None);
        };
        if v != FORMAT {
            let message = format!("{}: this release reads version {FORMAT}", path.display());
            return Err(Error::unavailable(message, "run the release that wrote it"));
        }
        Ok(Some(Self { node: node.clone(), folder: folder.into(), url, login, project_code }))
    }

    pub(crate) fn all(node: &Node) -> Result<Vec<Self>> {
        node.hub_folders().iter().filter_map(|folder| Self::at(node, folder).transpose()).collect()
    }

    pub(crate) fn of_url(node: &Node, url: &str) -> Result<Self> {
        let url = HubUrl::parse(url)?.to_string();
        Self::all(node)?.into_iter().find(|it| it.url == url).ok_or_else(|| {
            Error::unavailable(
                format!("this node has not joined {url}"),
                format!("join it with `ocx2 node join {url}`, or name the hub's file with `-R`"),
            )
        })
    }

    pub(crate) fn save(&self) -> Result<()> {
        let Self { url, login, project_code, .. } = self.clone();
        files::write_json(&self.folder.join(FILE), &Saved { v: FORMAT, url, login, project_code })
    }

    /// Drops the hub's URL and every secret of it.
    pub(crate) fn forget(&self) -> Result<()> {
        let vault = self.node.vault();
        for secret in vault.list()?.iter().filter(|it| it.name.starts_with(&self.prefix())) {
            vault.remove(&secret.name)?;
        }
        files::remove(&self.folder.join(FILE))
    }

    pub(crate) fn clone_path(&self) -> PathBuf {
        self.folder.join(CLONE)
    }

    fn prefix(&self) -> String {
        format!("{HUB_SECRETS}{}.", self.folder.file_name().unwrap_or_default().display())
    }

    fn name_of(&self, secret: Secret) -> String {
        self.prefix()
            + &match secret {
                Secret::Password => "password".into(),
                Secret::Cookie => "cookie".into(),
                Secret::Sync(login) if login.len() <= 64 && vault::check_name(login).is_ok() => {
                    format!("sync.{login}")
                }
                Secret::Sync(login) => format!("sync-{}", ocx2_fossil::hash(login.as_bytes())),
            }
    }

    pub(crate) fn keep(&self, secret: Secret, value: &str) -> Result<()> {
        self.node.vault().set(&self.name_of(secret), value)
    }

    pub(crate) fn secret(&self, secret: Secret) -> Result<Option<Zeroizing<String>>> {
        let (vault, name) = (self.node.vault(), self.name_of(secret));
        let login = if let Secret::Sync(login) = secret { login } else { &self.login };
        let purpose = Use { record: "", login, purpose: "reach the hub" };
        vault.has(&name)?.then(|| vault.get(&name, &purpose)).transpose()
    }

    pub(crate) fn sender(&self, login: &str) -> Result<Sender> {
        let secret = self.secret(Secret::Sync(login))?.ok_or_else(|| {
            Error::refused(
                format!("this node holds no secret of `{login}`, so it cannot write as that login"),
                format!("run `ocx2 node join {} --user {login} --remember`", self.url),
            )
        })?;
        let project_code = self.project_code.clone();
        Ok(Sender { login: login.into(), secret: secret.to_string(), project_code })
    }
}
