//! A node on the hub's host whose folder is lost, and how a new node takes its place.
//!
//! Runs name the node that takes them, so the lost node's units would otherwise wait for ever.

use std::collections::BTreeSet;

use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::run::Run;

use super::Hub;
use super::link::Role;
use crate::base::error::{Error, Result};
use crate::base::files;

/// The folder that holds one subfolder for each node that this one has replaced.
const REPLACED: &str = "replaced";

impl Hub {
    pub(crate) fn replaced_nodes(&self) -> BTreeSet<String> {
        files::names_in(&self.folder.join(REPLACED))
    }

    /// Whether this is the name of another node that has worked on the hub's own file.
    fn is_on_this_host(&self, node: &str) -> Result<bool> {
        let is_vouched = self.keyring(None)?.nodes.values().any(|name| name == node);
        Ok(is_vouched && node != self.node.name() && self.joined_node(node)?.is_none())
    }

    /// Whether this node seems to be the successor of the named one. That is so if it serves the
    /// hub although the hub has never vouched for it, or if it holds the root key of a hub that the
    /// named node set up. A second node that shares the host by design does neither.
    pub(super) fn seems_lost(&self, node: &str) -> Result<bool> {
        let serves_hub = self.link.role() == Role::Hub && self.cares_for(NODE_LOGIN);
        if !serves_hub || self.replaced_nodes().contains(node) || !self.is_on_this_host(node)? {
            return Ok(false);
        }
        let ring = self.keyring(None)?;
        let is_unknown = !ring.nodes.contains_key(&self.node.key()?.public());
        Ok(is_unknown || (self.has_root_key() && ring.first_node.as_deref() == Some(node)))
    }

    fn has_root_key(&self) -> bool {
        matches!(self.root_key(), Ok(Some(_)))
    }

    /// The governing runs of the units that may yet have work.
    fn open_runs(&self) -> Result<Vec<Run>> {
        let units = self.open_units()?;
        Ok(units.iter().filter(|it| !it.terminated).filter_map(|it| it.run().cloned()).collect())
    }

    /// If a node's folder seems to have been lost: what happened, and the way back.
    pub(crate) fn way_back(&self) -> Result<Option<String>> {
        let (runs, own) = (self.open_runs()?, self.node.name());
        let first = self.keyring(None)?.first_node.filter(|_| !self.has_root_key());
        let named: BTreeSet<_> = runs.iter().flat_map(|run| &run.node.0).chain(&first).collect();
        let mut lost = Vec::new();
        for name in named {
            // The node itself may be the same, and only its folder for this hub gone, with the root
            // key and the logins in its care.
            let is_uncared = |run: &Run| run.node.has(own) && !self.cares_for(&run.login);
            let is_own =
                name == own && first.as_deref() == Some(own) && runs.iter().any(is_uncared);
            lost.extend((is_own || self.seems_lost(name)?).then_some(name));
        }
        let stranded = runs.iter().filter(|run| lost.iter().any(|name| run.node.has(name))).count();
        let options: String = lost.iter().map(|name| format!(" --replace-node {name}")).collect();
        let names: Vec<_> = lost.iter().map(|name| format!("`{name}`")).collect();
        Ok((!lost.is_empty()).then(|| {
            format!(
                "The folder {} lacks what the node {} kept for this hub, so it was deleted or \
                 `OCX2_HOME` has changed. Open units that only that node takes: {stranded}. New \
                 receipts may fail `verify`. If the old folder or a backup exists, run `ocx2 down` \
                 and put it back. If not, set the node's policy, secrets and sign-ins again, then \
                 run `ocx2 init{options}`.",
                self.node.folder.display(),
                names.join(" and ")
            )
        }))
    }

    /// Takes over a lost node's units, and replaces the root key if that is lost too. Lists what
    /// changed.
    pub(crate) fn replace_node(&self, lost: &str) -> Result<Vec<String>> {
        let (mut changed, is_own) = (Vec::new(), lost == self.node.name());
        if !is_own && !self.is_on_this_host(lost)? {
            return Err(Error::bad_input(
                format!("no node named `{lost}` has worked on the hub's own file"),
                "`ocx2 key list` names the nodes; a joined node comes back by `ocx2 node join URL`",
            ));
        }
        if self.root_key()?.is_none() {
            let root = self.replace_root(true)?;
            changed.push(format!(
                "made the new root key {root}, which whoever pinned the old one needs"
            ));
        }
        self.establish_root()?;
        for run in self.open_runs()?.iter().filter(|run| run.node.has(lost)) {
            for login in [&run.login].into_iter().chain(run.handoff.keys()) {
                if !self.cares_for(login) && self.check_agent_login(login).is_ok() {
                    self.care_for(login)?;
                    changed.push(format!("took the login `{login}` into this node's care"));
                }
            }
        }
        if !is_own && !self.replaced_nodes().contains(lost) {
            files::make_folder(&self.folder.join(REPLACED).join(lost))?;
            changed.push(format!("took over the runs that name the node `{lost}`"));
        }
        self.dispatcher().poke();
        Ok(changed)
    }
}
