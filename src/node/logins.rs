//! The logins in a node's care. Each has a folder, which is also its own home for signing in.

use std::path::{Path, PathBuf};

use ocx2_fossil::program;

use crate::error::{Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::protocol::run::Names;
use crate::protocol::unit::Unit;
use crate::protocol::validate;
use crate::tools::written::{self, Write};
use crate::trust::keys::random_hex;

/// Check-in is the least that lets a login push.
const CAPABILITIES: &str = "i";

/// The logins in a node's care, by its folder for their hub.
pub fn in_care(hub_folder: &Path) -> Vec<String> {
    let folders = std::fs::read_dir(hub_folder.join("logins")).into_iter().flatten().flatten();
    let mut logins: Vec<_> = folders.filter_map(|it| it.file_name().into_string().ok()).collect();
    logins.sort();
    logins
}

impl Hub {
    pub fn login_folder(&self, login: &str) -> PathBuf {
        self.folder.join("logins").join(login)
    }

    pub fn cares_for(&self, login: &str) -> bool {
        validate::is_name(login) && self.login_folder(login).is_dir()
    }

    pub fn logins_in_care(&self) -> Vec<String> {
        in_care(&self.folder)
    }

    /// Whether a run that names these nodes is this node's. One that names none is the hub's own.
    pub fn is_addressed(&self, nodes: &Names) -> bool {
        nodes.has(self.node.name())
            || (nodes.is_empty() && self.link.role() == Role::Hub)
            || nodes.0.iter().any(|name| self.has_replaced(name))
    }

    /// Whether this node is the one to run a unit, or to refuse one of its runs.
    pub fn is_mine(&self, unit: &Unit) -> bool {
        let nodes = unit.run().map(|run| &run.node).into_iter();
        let mut nodes = nodes.chain(unit.unanswered_runs().map(|posted| &posted.node));
        self.cares_for(&unit.login) && nodes.any(|nodes| self.is_addressed(nodes))
    }

    /// Whether no other node would take the unit if this one did not.
    pub fn is_only_mine(&self, unit: &Unit) -> bool {
        self.is_mine(unit) && !unit.run().is_some_and(|run| run.is_pooled())
    }

    /// Fails unless an agent could work under `login`, were it made.
    pub fn check_agent_login(&self, login: &str) -> Result<()> {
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
    pub fn care_for(&self, login: &str) -> Result<()> {
        if self.capabilities(login)?.is_none() {
            if self.link.role() != Role::Hub {
                let message = format!("the hub has no login `{login}`");
                let hint = format!("an admin makes it with `ocx2 node join URL --login {login}`");
                return Err(Error::refused(message, hint));
            }
            let made =
                program::create_login(self.repo.path(), login, CAPABILITIES, &random_hex(20));
            if made.is_ok() {
                written::note(Write::Change(format!("made the login `{login}`")));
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
}
