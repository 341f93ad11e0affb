//! The logins in a node's care. Each has a folder, which is also its own home for signing in.

use std::path::{Path, PathBuf};

use ocx2_fossil::program;
use ocx2_protocol::run::Names;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{NODE_LOGIN, validate};

use super::Hub;
use super::link::Role;
use super::writes::{self, Write};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random::random_hex;
use crate::node::policy::Autonomy;

/// The capabilities of an agent's login. Check-in is the least that lets a login push.
const CAPABILITIES: &str = "i";

/// The logins in a node's care, by its folder for their hub.
pub(crate) fn in_care(hub_folder: &Path) -> Vec<String> {
    files::names_in(&hub_folder.join("logins")).into_iter().collect()
}

impl Hub {
    pub(crate) fn login_folder(&self, login: &str) -> PathBuf {
        self.folder.join("logins").join(login)
    }

    pub(crate) fn cares_for(&self, login: &str) -> bool {
        validate::is_name(login) && self.login_folder(login).is_dir()
    }

    pub(crate) fn logins_in_care(&self) -> Vec<String> {
        in_care(&self.folder)
    }

    /// Whether a run that names these nodes is this node's. One that names none is the hub's own.
    pub(crate) fn is_addressed(&self, nodes: &Names) -> bool {
        nodes.has(self.node.name())
            || (nodes.is_empty() && self.link.role() == Role::Hub)
            || nodes.0.iter().any(|name| self.replaced_nodes().contains(name))
    }

    /// Whether this node is the one to run a unit, or to refuse one of its runs.
    pub(crate) fn is_mine(&self, unit: &Unit) -> bool {
        let nodes = unit.run().map(|run| &run.node).into_iter();
        let mut nodes = nodes.chain(unit.unanswered_runs().map(|posted| &posted.node));
        self.cares_for(&unit.login) && nodes.any(|nodes| self.is_addressed(nodes))
    }

    /// Fails unless an agent could work under `login`, were it made.
    pub(crate) fn check_agent_login(&self, login: &str) -> Result<()> {
        validate::login(login).map_err(|why| Error::bad_input(why, "choose another login"))?;
        match self.capabilities(login)? {
            Some(it) if it.is_admin() => Err(Error::refused(
                format!("`{login}` is an admin, and an agent never works under an admin's login"),
                "name a new login; it is made for you",
            )),
            Some(it) if !it.has('i') => Err(Error::refused(
                format!("`{login}` may not check in, so it cannot write to the hub"),
                format!(
                    "give it the `i` capability with `fossil user capabilities {login} i`, or name a new login"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Makes a login if the hub lacks it, and takes it into this node's care.
    pub(crate) fn care_for(&self, login: &str) -> Result<()> {
        if self.capabilities(login)?.is_none() {
            if self.link.role() != Role::Hub {
                let message = format!("the hub has no login `{login}`");
                let hint = format!("an admin makes it with `ocx2 node join URL --login {login}`");
                return Err(Error::refused(message, hint));
            }
            let made =
                program::create_login(self.repo.path(), login, CAPABILITIES, &random_hex(20));
            if made.is_ok() {
                writes::note(Write::Change(format!("made the login `{login}`")));
            }
            // Another command may have made it at the same moment.
            if self.capabilities(login)?.is_none() {
                made?;
            }
        }
        // A joined node cares only for the logins whose secrets it was given on joining.
        if self.link.role() == Role::Joined {
            return Ok(());
        }
        files::make_folder(&self.login_folder(login))
    }

    /// Fails if the node's login is retired. `init --undo` retires it, and only `init` brings it
    /// back.
    pub(crate) fn require_node_login(&self) -> Result<()> {
        if self.repo.login(NODE_LOGIN)?.is_some_and(|login| login.retired) {
            let message = format!("the login `{NODE_LOGIN}` is retired, as after `init --undo`");
            return Err(Error::refused(message, "run `ocx2 init`"));
        }
        Ok(())
    }

    /// Whether a login is the node's own, or one that agents work under.
    pub(crate) fn is_agent(&self, login: &str) -> Result<bool> {
        let has_worked = "SELECT 1 FROM turn WHERE login = ?1";
        Ok(login == NODE_LOGIN || self.cares_for(login) || self.exists(has_worked, [login])?)
    }

    /// Fails if the node's `autonomy` keeps for a person what `login` is about to do.
    pub(crate) fn require_autonomy(&self, login: &str, to_do: &str) -> Result<()> {
        let autonomy = self.node.policy.autonomy;
        if autonomy == Autonomy::Full || !self.is_agent(login)? {
            return Ok(());
        }
        Err(Error::refused(
            format!(
                "the node's `autonomy` is {}, so only a person may {to_do}",
                serde_json::json!(autonomy)
            ),
            "have a person do it, or change that with `ocx2 node --set autonomy=full`",
        ))
    }
}
