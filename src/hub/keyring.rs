//! Whose signatures count: what the root key has said, in the versions of one wiki page.

use std::collections::{BTreeMap, BTreeSet};

use ocx2_fossil::{Arrival, Artifact};
use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::message::Parts;
use ocx2_protocol::node::Statement;
use serde::Deserialize;

use super::Hub;
use crate::base::error::Result;
use crate::secrets::keys::{ATTESTATION, check_signature};

pub(crate) const PAGE: &str = "ocx2-keys";

#[derive(Clone, Debug, Default)]
pub(crate) struct Keyring {
    /// The root in force, after every handover.
    pub root: Option<String>,
    /// Other keys that claim to be the root, each with the artifact that says so.
    pub rivals: Vec<(String, String)>,
    /// From each vouched key to its node.
    pub nodes: BTreeMap<String, String>,
    /// From each revoked key to the artifacts that still count.
    pub revoked: BTreeMap<String, BTreeSet<String>>,
    /// The name of the node that set the hub up, which is the first that was vouched for.
    pub first_node: Option<String>,
    /// The root that the hub's own node published last. No handover leads to it after a loss.
    pub last_root: Option<String>,
}

struct Signed {
    artifact: String,
    sender: Option<String>,
    signer: String,
    statement: Statement,
}

impl Keyring {
    /// Whether something that `key` signs now would count.
    pub(crate) fn accepts_new(&self, key: &str) -> bool {
        self.nodes.contains_key(key) && !self.revoked.contains_key(key)
    }

    /// The node that signed `artifact` with `key`, or why that does not count.
    pub(super) fn signer(&self, key: &str, artifact: &str) -> Result<&str, String> {
        let node = self.nodes.get(key).ok_or_else(|| {
            format!(
                "it is signed by a key that the root never vouched for; if the node is yours, run \
                 `ocx2 key vouch {key}` where the root key is"
            )
        })?;
        match self.revoked.get(key) {
            Some(kept) if !kept.contains(artifact) => {
                Err(format!("it is signed by the key of `{node}`, after that was revoked"))
            }
            _ => Ok(node),
        }
    }

    fn read(all: &[Signed], pinned: Option<&str>) -> Self {
        let roots = || all.iter().filter(|it| it.statement == Statement::Root);
        let first = pinned.or_else(|| roots().next().map(|it| &*it.signer));
        let (mut ring, mut line) = (Self::default(), Vec::from_iter(first));
        while let Some(&root) = line.last() {
            let mut heirs = all.iter().filter_map(|it| match &it.statement {
                Statement::Successor { key } if it.signer == root => Some((key, &it.artifact)),
                _ => None,
            });
            let Some((heir, _)) = heirs.next().filter(|(heir, _)| !line.contains(&&***heir)) else {
                break;
            };
            let others = heirs.filter(|(other, _)| *other != heir);
            ring.rivals.extend(others.map(|(key, artifact)| (key.clone(), artifact.clone())));
            line.push(heir);
        }
        let strangers = roots().filter(|it| pinned.is_none() && !line.contains(&&*it.signer));
        ring.rivals.extend(strangers.map(|it| (it.signer.clone(), it.artifact.clone())));
        ring.root = line.last().map(|root| (*root).into());
        for signed in all.iter().filter(|it| Some(&&*it.signer) == line.last()) {
            match signed.statement.clone() {
                Statement::Vouch { key, node } => drop(ring.nodes.insert(key, node)),
                Statement::Revoke { key, keeps } => {
                    ring.revoked.entry(key).or_default().extend(keeps);
                }
                Statement::Root | Statement::Successor { .. } => {}
            }
        }
        ring.first_node = all.iter().find_map(|signed| match &signed.statement {
            Statement::Vouch { node, .. } => Some(node.clone()),
            _ => None,
        });
        let last = roots().rfind(|it| it.sender.as_deref() == Some(NODE_LOGIN));
        ring.last_root = last.map(|it| it.signer.clone());
        ring
    }
}

impl Hub {
    /// Reads the keyring. Its first root is `pinned`, or else the root that this node holds, or
    /// else the first that was published.
    pub(crate) fn keyring(&self, pinned: Option<&str>) -> Result<Keyring> {
        let all = self.statements()?;
        // A damaged root key stops only what needs it to sign.
        let held = self.root_key().unwrap_or_default().map(|key| key.public());
        let held = held.filter(|held| all.iter().any(|it| it.signer == *held));
        Ok(Keyring::read(&all, pinned.or(held.as_deref())))
    }

    /// The signed statements on the page. Anyone who may edit the wiki can add a version, so
    /// unsigned ones are passed over.
    fn statements(&self) -> Result<Vec<Signed>> {
        let mut all = Vec::new();
        for Arrival { hash: artifact, sender, .. } in self.wiki_versions(PAGE)? {
            let Some(Artifact::Wiki(page)) = self.repo.artifact(&artifact)? else { continue };
            let parts = Parts::of(&page.text);
            let Some(json) = parts.value() else { continue };
            let signer = check_signature(json, ATTESTATION, parts.text);
            if let (Ok(signer), Ok(statement)) = (signer, Statement::deserialize(json)) {
                all.push(Signed { artifact, sender, signer, statement });
            }
        }
        Ok(all)
    }
}
