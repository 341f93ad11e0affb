//! The nodes of a hub. Each joined one keeps the wiki page `node/NAME`, which says what it can
//! enforce. A page informs people and catches mistakes early; it grants nothing.

use ocx2_fossil::Artifact;
use ocx2_protocol::node::{NodePage, Profile};
use ocx2_protocol::run::Run;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{NODE_LOGIN, message};
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::hub::push::Push;
use crate::node::Node;
use crate::node::membership::Membership;

const PAGES: &str = "node/";
/// The fields of a policy that whoever writes a run needs to know.
const SHARED_POLICY: [&str; 10] = [
    "works_for",
    "read_only",
    "read_write",
    "devices",
    "hosts",
    "registries",
    "secrets",
    "parallel_turns",
    "privacy",
    "autonomy",
];
/// The limits that depend on the host, each with the probe's finding that says whether it is
/// enforced.
const PROBED: [(&str, &str); 3] = [
    ("limits.cpu_seconds", "limit-cpu"),
    ("limits.memory_bytes", "limit-memory"),
    ("limits.processes", "limit-processes"),
];

/// The login that an admin's `node join` makes for a node.
pub(crate) fn login_of(node: &str) -> String {
    format!("node-{node}")
}

/// The fields of a run that this host can enforce, found by trying.
pub(crate) fn enforced_fields() -> Vec<String> {
    let findings = ocx2_sandbox::probe();
    let holds = |code| findings.iter().any(|finding| finding.code == code && finding.ok);
    if !holds("sandbox") {
        return Vec::new();
    }
    let mut fields = Vec::new();
    for (name, layer) in json!(Run::default()).as_object().into_iter().flatten() {
        match layer.as_object().filter(|layer| !layer.is_empty()) {
            Some(layer) => fields.extend(layer.keys().map(|field| format!("{name}.{field}"))),
            None => fields.push(name.clone()),
        }
    }
    fields.retain(|field| PROBED.iter().all(|(limit, code)| limit != field || holds(code)));
    fields
}

/// Posts a node's page on each hub that it has joined and can reach.
pub(crate) fn announce_everywhere(node: &Node) -> Result<()> {
    for joined in Membership::all(node)? {
        let hub = Hub::open(node.clone(), &joined.clone_path());
        if let Err(error) = hub.and_then(|hub| hub.announce()) {
            tracing::warn!("{error}; the next `ocx2 up` tells the hub of the change");
        }
    }
    Ok(())
}

impl Hub {
    pub(crate) fn profile(&self, enforces: Vec<String>) -> Result<Profile> {
        let policy = json!(self.node.policy);
        let mut logins = self.logins_in_care();
        logins.retain(|login| login != NODE_LOGIN);
        Ok(Profile {
            name: self.node.name().into(),
            key: self.node.key()?.public(),
            release: env!("CARGO_PKG_VERSION").into(),
            logins,
            ceiling: SHARED_POLICY
                .iter()
                .map(|&name| (name.into(), policy[name].clone()))
                .collect(),
            enforces,
        })
    }

    /// Every joined node, by name.
    pub(crate) fn roster(&self) -> Result<Vec<Profile>> {
        let pages = self.repo.wiki_names(PAGES)?;
        pages.iter().filter_map(|page| self.joined_node(&page[PAGES.len()..]).transpose()).collect()
    }

    /// Reads a joined node's page. A page belongs to whoever wrote it first, but the node's own
    /// login and an admin may take it over.
    pub(crate) fn joined_node(&self, name: &str) -> Result<Option<Profile>> {
        let mut current: Option<(String, Profile)> = None;
        for version in self.wiki_versions(&format!("{PAGES}{name}"))? {
            let sender = version.sender.unwrap_or_default();
            let capabilities = self.capabilities(&sender)?.unwrap_or_default();
            let is_owner = current.as_ref().is_none_or(|(owner, _)| *owner == sender);
            let may_write = (is_owner && capabilities.has('i'))
                || capabilities.is_admin()
                || sender == login_of(name);
            if let (true, Some(Artifact::Wiki(page))) =
                (may_write, self.repo.artifact(&version.hash)?)
            {
                let said = message::Parts::of(&page.text).value().cloned();
                let profile = said.and_then(|said| serde_json::from_value::<Profile>(said).ok());
                current = profile.filter(|it| it.name == name).map(|profile| (sender, profile));
            }
        }
        Ok(current.map(|(_, profile)| profile))
    }

    /// On a joined node, posts its page unless the hub has the same.
    pub(crate) fn announce(&self) -> Result<()> {
        if self.link.joined().is_none() {
            return Ok(());
        }
        let profile = self.profile(enforced_fields())?;
        if self.joined_node(&profile.name)?.as_ref() == Some(&profile) {
            return Ok(());
        }

        let text = format!("The node `{}` keeps this page.", profile.name);
        self.write_own_page(message::entry(&text, &NodePage { profile }))
    }

    /// Writes this node's page. Empty text removes it, since that is how Fossil deletes a page.
    pub(crate) fn write_own_page(&self, text: String) -> Result<()> {
        let Some(joined) = self.link.joined() else { return Ok(()) };
        let mut push = Push::from(&joined.membership.login);
        self.add_page(&mut push, &format!("{PAGES}{}", self.node.name()), text)?;
        self.send(&push)
    }

    /// Why no node that the hub knows would take a unit's work, if none would.
    pub(crate) fn why_stranded(&self, unit: &Unit) -> Result<Option<String>> {
        if self.link.role() != Role::Hub || self.is_mine(unit) {
            return Ok(None);
        }
        let nodes = unit.run().map(|run| &run.node).or(unit.runs.last().map(|it| &it.node));
        let Some(nodes) = nodes else { return Ok(None) };
        for name in &nodes.0 {
            if self.joined_node(name)?.is_some() {
                return Ok(None);
            }
        }
        if self.is_addressed(nodes) {
            return Ok(Some(format!("`{}` is not in the care of the hub's node", unit.login)));
        }
        if let [name] = &nodes.0[..]
            && self.seems_lost(name)?
        {
            return Ok(Some(format!(
                "its run names the node `{name}`, whose folder seems lost; `ocx2 init` says how to recover"
            )));
        }
        // Another node on the hub's host has no page, only a key.
        let own = self.node.key().ok().map(|key| key.public());
        let vouched = self.keyring(None)?.nodes;
        let is_known =
            vouched.iter().any(|(key, name)| nodes.has(name) && Some(key) != own.as_ref());
        Ok((!is_known).then(|| format!("the hub knows no node `{}`", nodes.0.join("` or `"))))
    }

    /// Fails if a run names only joined nodes that lack its login, since none could even refuse it.
    pub(crate) fn check_nodes(&self, run: &Run) -> Result<()> {
        for name in &run.node.0 {
            if self.joined_node(name)?.is_none_or(|node| node.logins.contains(&run.login)) {
                return Ok(());
            }
        }
        if run.node.is_empty() {
            return Ok(());
        }
        Err(Error::refused(
            format!("`node`: `{}` is not in the care of {}", run.login, run.node.0.join(" or ")),
            format!("run `ocx2 node join URL --login {}` there, or name another login", run.login),
        ))
    }
}
