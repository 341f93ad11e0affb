//! The tool `key`, which manages the keys that sign receipts.

use jiff::Timestamp;

use crate::hub::remote::roster;
use crate::hub::verify::{Standing, survey};
use crate::secrets::keys::{Key, public_key};
use crate::tools::common::prelude::*;

/// Shows, vouches for, rotates and revokes the keys that sign receipts.
///
/// `vouch KEY --node NAME` and `revoke KEY|NODE` run where the root key is. `rotate` gives this node
/// a new key, and `rotate --root` the hub. Earlier receipts stay good.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Keys {
    /// `list`, `vouch`, `revoke` or `rotate`.
    pub action: Option<Action>,
    /// A public key in base64. For `revoke`, a node's name will do.
    pub key: Option<String>,
    /// With `vouch`: the name of the key's node.
    pub node: Option<String>,
    /// With `revoke`: also void what the hub received from this time on, as `2030-01-31T12:00Z`.
    pub since: Option<String>,
    /// With `rotate`: the root key instead of this node's.
    #[serde(default)]
    pub root: bool,
    /// With `--root`: the old one is gone, so whoever pinned it must be given the new one.
    #[serde(default)]
    pub lost: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    List,
    Vouch,
    Revoke,
    Rotate,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ring {
    pub root: Option<String>,
    /// This node's own key.
    pub key: String,
    /// What this node's key needs before its receipts count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    pub keys: Vec<Vouched>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Vouched {
    pub key: String,
    pub node: String,
    pub revoked: bool,
}

impl Tool for Keys {
    const SPEC: Spec = Spec::new("key", HelpGroup::SetUp, Need::Nothing, Effect::Destroys)
        .words(&["action", "key"]);
    type Output = Ring;

    fn run(self, call: &Call) -> Result<Ring> {
        let (hub, action) = (call.hub()?, self.action.unwrap_or(Action::List));
        self.check(action)?;
        if action != Action::List && (action != Action::Rotate || self.root) {
            hub.require_own_file()?;
            call.require_need(Need::Admin)?;
        }
        let key = self.key.as_deref().unwrap_or_default();
        match action {
            Action::List => {}
            Action::Vouch => hub.vouch(self.node.as_deref().unwrap_or("unnamed"), key)?,
            Action::Revoke => self.revoke(hub, key)?,
            Action::Rotate if self.root => drop(hub.replace_root(self.lost)?),
            Action::Rotate => rotate(hub)?,
        }
        let (ring, key) = (hub.keyring(None)?, hub.node.key()?.public());
        let next = match (ring.nodes.contains_key(&key), ring.revoked.contains_key(&key)) {
            (_, true) => Some("run `ocx2 key rotate`: this node's key is revoked".into()),
            (false, _) => Some(format!(
                "where the root key is, run `ocx2 key vouch {key} --node {}`",
                hub.node.name()
            )),
            (true, _) => None,
        };
        let vouched = |(key, node): (&String, &String)| Vouched {
            key: key.clone(),
            node: node.clone(),
            revoked: ring.revoked.contains_key(key),
        };
        Ok(Ring { keys: ring.nodes.iter().map(vouched).collect(), root: ring.root, key, next })
    }
}

impl Keys {
    /// Refuses an option that the action does not use. Ignoring it could leave someone thinking
    /// that a key was dealt with.
    fn check(&self, action: Action) -> Result<()> {
        let fault = match matches!(action, Action::Vouch | Action::Revoke) {
            true if self.key.is_none() => "the key is missing",
            false if self.key.is_some() => "only `vouch` and `revoke` take a key",
            _ if self.node.is_some() && action != Action::Vouch => "only `vouch` takes `--node`",
            _ if self.since.is_some() && action != Action::Revoke => {
                "only `revoke` takes `--since`"
            }
            _ if self.root && action != Action::Rotate => "only `rotate` takes `--root`",
            _ if self.lost && !self.root => "`--lost` goes with `rotate --root`",
            _ => return Ok(()),
        };
        Err(Self::SPEC.misused(fault))
    }

    fn revoke(&self, hub: &Hub, name: &str) -> Result<()> {
        let since = self.since.as_deref().map(str::parse::<Timestamp>).transpose();
        let since = since.map_err(|why| {
            Error::bad_input(format!("`--since`: {why}"), "write it as `2030-01-31T12:00Z`")
        })?;
        let (ring, given) = (hub.keyring(None)?, public_key(name).ok());
        let is_named = |key: &String, node: &String| node == name || Some(key) == given.as_ref();
        let named: Vec<_> = ring.nodes.iter().filter(|(key, node)| is_named(key, node)).collect();
        if named.is_empty() {
            let message = format!("the root vouches for no key or node `{name}`");
            return Err(Error::bad_input(message, "`ocx2 key list` shows them"));
        }
        if since.is_some() && named.iter().all(|(key, _)| ring.revoked.contains_key(*key)) {
            let message = format!(
                "`{name}` is already revoked, and the time of a revocation cannot be changed"
            );
            return Err(Error::refused(message, "leave out `--since`"));
        }
        for (key, _) in named.into_iter().filter(|(key, _)| !ring.revoked.contains_key(*key)) {
            hub.revoke(key, &signed_by(hub, key, since)?)?;
            if *key == hub.node.key()?.public() {
                rotate(hub)?;
            }
        }
        Ok(())
    }
}

/// What counts as signed by `key` today, and reached the hub before `since`.
fn signed_by(hub: &Hub, key: &str, since: Option<Timestamp>) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for checked in survey(hub, None, None, |_| true, &|_| ())?.entries {
        if checked.key.as_deref() == Some(key) && checked.standing == Standing::Signed {
            let received = hub.arrival(&checked.entry)?.map(|arrival| arrival.received);
            kept.extend((since.is_none() || received < since).then_some(checked.entry));
        }
    }
    Ok(kept)
}

/// Replaces the node's key. The old one is destroyed but not revoked, since a turn under way may
/// already have signed with it.
fn rotate(hub: &Hub) -> Result<()> {
    Key::replace(&hub.node.folder.join("node.key"))?;
    hub.signing_key()?;
    // The node's page is updated. Otherwise `node join` would take the page with the old key for
    // another node's.
    roster::announce_everywhere(&hub.node)
}
