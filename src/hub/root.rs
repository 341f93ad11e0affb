//! What the holder of the root key does: vouch for nodes' keys, revoke them, and hand over.

use std::fs::File;
use std::path::PathBuf;

use ocx2_fossil::{Artifact, WikiPage};
use ocx2_protocol::node::Statement;
use ocx2_protocol::{NODE_LOGIN, message, validate};
use serde_json::json;

use super::Hub;
use super::keyring::{Keyring, PAGE};
use super::link::Role;
use super::push::Push;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::secrets::keys::{Key, public_key};

/// The most artifacts that one revocation names, so that it stays within a message's size.
const KEPT_IN_ONE: usize = 10_000;
/// The root key's file, in the node's folder for a hub.
pub(crate) const FILE: &str = "root.key";
const IF_LOST: &str = "if it is gone for good, run `ocx2 key rotate --root --lost`";

impl Hub {
    fn root_path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    pub(crate) fn root_key(&self) -> Result<Option<Key>> {
        let hint = format!("restore the file; {IF_LOST}");
        Key::load(&self.root_path()).map_err(|error| Error { hint, ..error })
    }

    fn lock_root(&self) -> Result<File> {
        files::lock(&self.folder.join("keys.lock"))
    }

    /// Gives the hub a root key if it has none, vouches for this node if the root key is here, and
    /// returns the root's public half. It can be repeated.
    pub(crate) fn establish_root(&self) -> Result<String> {
        let _lock = self.lock_root()?;
        let (ring, mine) = (self.keyring(None)?, self.node.key()?.public());
        let vouch = Statement::Vouch { key: mine.clone(), node: self.node.name().into() };
        let Some(root) = &ring.root else {
            let root = Key::load_or_make(&self.root_path())?;
            self.publish(&[(&root, Statement::Root), (&root, vouch)])?;
            return Ok(root.public());
        };
        if !ring.nodes.contains_key(&mine)
            && let Some(held) = self.held_root(&ring)?
        {
            self.publish(&[(&held, vouch)])?;
        }
        Ok(root.clone())
    }

    /// This node's key, vouched for first wherever this node can do that itself.
    pub(crate) fn signing_key(&self) -> Result<Key> {
        let key = self.node.key()?;
        if self.link.role() == Role::Hub && !self.keyring(None)?.nodes.contains_key(&key.public()) {
            self.establish_root()?;
        }
        Ok(key)
    }

    /// Vouches that `key`, a public key in base64, is that of `node`. It can be repeated.
    pub(crate) fn vouch(&self, node: &str, key: &str) -> Result<()> {
        let key = public_key(key)?;
        if !validate::is_name(node) {
            let hint = "a node's name has letters, digits or `._-@`";
            return Err(Error::bad_input(format!("`{node}` is not a valid name for a node"), hint));
        }
        self.establish_root()?;
        let _lock = self.lock_root()?;
        let ring = self.keyring(None)?;
        if ring.revoked.contains_key(&key) {
            let hint = "make a new one on that node with `ocx2 key rotate`";
            return Err(Error::refused("that key was revoked, which is final", hint));
        }
        if ring.nodes.contains_key(&key) {
            return Ok(());
        }
        self.publish(&[(&self.require_root(&ring)?, Statement::Vouch { key, node: node.into() })])
    }

    /// From now on, only the artifacts in `keeps` count as signed by `key`.
    pub(crate) fn revoke(&self, key: &str, keeps: &[String]) -> Result<()> {
        let _lock = self.lock_root()?;
        let root = self.require_root(&self.keyring(None)?)?;
        self.publish(&revocations(key, keeps).map(|it| (&root, it)).collect::<Vec<_>>())
    }

    /// Makes a new root key, which signs again all that the old one said. The old key names its
    /// successor, unless it is lost.
    pub(crate) fn replace_root(&self, is_lost: bool) -> Result<String> {
        let _lock = self.lock_root()?;
        let last = if is_lost { self.keyring(None)?.last_root } else { None };
        let ring = self.keyring(last.as_deref())?;
        let old = match self.require_root(&ring) {
            Err(_) if is_lost => None,
            old => Some(old?),
        };
        // The new key is saved before it is published, so that no crash leaves a root that nobody
        // holds.
        let new = Key::load_or_make(&self.next_root_path())?;
        let vouched = ring.nodes.into_iter().map(|(key, node)| Statement::Vouch { key, node });
        let mut said: Vec<_> = [Statement::Root].into_iter().chain(vouched).collect();
        for (key, keeps) in ring.revoked {
            said.extend(revocations(&key, &Vec::from_iter(keeps)));
        }
        let handover = old.iter().map(|old| (old, Statement::Successor { key: new.public() }));
        self.publish(&handover.chain(said.into_iter().map(|it| (&new, it))).collect::<Vec<_>>())?;
        std::fs::rename(self.next_root_path(), self.root_path())?;
        Ok(new.public())
    }

    fn next_root_path(&self) -> PathBuf {
        self.folder.join("next-root.key")
    }

    /// The root in force, if it is here. Finishes a handover that was cut off.
    fn held_root(&self, ring: &Keyring) -> Result<Option<Key>> {
        let is_in_force = |key: &Key| ring.root == Some(key.public());
        if Key::load(&self.next_root_path())?.as_ref().is_some_and(is_in_force) {
            std::fs::rename(self.next_root_path(), self.root_path())?;
        }
        Ok(self.root_key()?.filter(is_in_force))
    }

    fn require_root(&self, ring: &Keyring) -> Result<Key> {
        self.held_root(ring)?.ok_or_else(|| {
            Error::unavailable(
                format!("the hub's root key is not at {}", self.root_path().display()),
                format!(
                    "run this on the node that ran `ocx2 init`, or restore the file; {IF_LOST}"
                ),
            )
        })
    }

    fn publish(&self, statements: &[(&Key, Statement)]) -> Result<()> {
        self.require_senders()?;
        self.care_for(NODE_LOGIN)?;
        let mut push = Push::from(NODE_LOGIN);
        let mut parent = self.wiki_versions(PAGE)?.pop().map(|version| version.hash);
        for (signer, statement) in statements {
            let text = "Each version of this page is one statement by the root key. \
                        `ocx2 key list` adds them up.";
            let mut json = message::to_json(statement);
            signer.attest(&mut json, text, json!({}));
            let page = WikiPage {
                name: PAGE.into(),
                date: push.date(),
                user: NODE_LOGIN.into(),
                parent,
                mimetype: Some("text/x-markdown".into()),
                text: message::entry(text, &json),
            };
            parent = Some(push.add(&Artifact::Wiki(page))?);
        }
        self.send(&push)
    }
}

fn revocations<'a>(key: &'a str, keeps: &'a [String]) -> impl Iterator<Item = Statement> + 'a {
    let parts = keeps.chunks(KEPT_IN_ONE).chain(keeps.is_empty().then_some(keeps));
    parts.map(|keeps| Statement::Revoke { key: key.into(), keeps: keeps.to_vec() })
}
