//! A node: a folder with a key, a policy and workspaces, and the processes that work from it.

pub mod host;
pub(crate) mod known;
pub(crate) mod membership;
pub(crate) mod policy;
pub(crate) mod process_folder;
pub(crate) mod spawn;
pub(crate) mod trial;
pub(crate) mod values;

use std::env;
use std::path::{self, PathBuf};

use self::policy::Policy;
use crate::base::error::{Error, Result};
use crate::secrets::keys::Key;
use crate::secrets::redact::Redactor;
use crate::secrets::vault::Vault;

#[derive(Clone, Debug)]
pub struct Node {
    pub folder: PathBuf,
    pub(crate) policy: Policy,
}

impl Node {
    /// The node that `OCX2_HOME` names, or the user's own.
    pub fn open() -> Result<Self> {
        Self::at(Self::named_folder()?)
    }

    pub(crate) fn named_folder() -> Result<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data =
            || variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
        let folder = variable("OCX2_HOME").or_else(|| Some(data()?.join("ocx2")));
        let folder = folder.ok_or_else(|| {
            Error::unavailable("this account has no home folder", "set OCX2_HOME")
        })?;
        Ok(path::absolute(folder)?)
    }

    pub fn at(folder: PathBuf) -> Result<Self> {
        Ok(Self { policy: Policy::load(&folder)?, folder })
    }

    pub fn name(&self) -> &str {
        &self.policy.name
    }

    pub fn key(&self) -> Result<Key> {
        Key::load_or_make(&self.folder.join("node.key"))
    }

    pub(crate) fn vault(&self) -> Vault {
        Vault::at(&self.folder)
    }

    /// A redactor for every secret in the vault, and for `more`.
    pub(crate) fn redactor(&self, more: Vec<(String, String)>) -> Result<Redactor> {
        let secrets =
            self.vault().all()?.into_iter().map(|(name, value)| (name, value.to_string()));
        Ok(Redactor::new(secrets.chain(more)))
    }

    /// The node's folder for a hub. It is named by project code, so that a hub restored elsewhere
    /// finds its workspaces again.
    pub(crate) fn hub_folder(&self, project_code: &str) -> PathBuf {
        self.folder.join("hubs").join(&ocx2_fossil::hash(project_code.as_bytes())[..16])
    }

    pub fn models(&self) -> PathBuf {
        self.folder.join("models")
    }
}
