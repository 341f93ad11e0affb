//! One call of a tool: who asks, from where, about which hub.

use std::cell::OnceCell;
use std::io::IsTerminal;
use std::path::PathBuf;

use ocx2_fossil::Capabilities;
use ocx2_protocol::escape;
use ocx2_protocol::fold::Rank;

use super::row::{HelpGroup, Need, Spec, Surface};
use super::table::Table;
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::link::{self, Role};
use crate::hub::records::{Record, RecordKind};
use crate::hub::shown::Shown;
use crate::node::Node;
use crate::node::policy::Autonomy;
use crate::terminal::progress;
use crate::turn::Turn;

pub struct Call<'a> {
    pub table: &'static Table,
    pub surface: Surface,
    /// `-R`: a file or a URL.
    pub repository: Option<String>,
    /// `--user`, or the login that Fossil vouches for.
    pub user: Option<String>,
    /// What Fossil grants this request, where that is not simply the login's own.
    pub capabilities: Option<Capabilities>,
    /// Standard output is kept for one JSON object.
    pub is_json: bool,
    /// At the gate: the turn whose sandbox is calling.
    pub turn: Option<&'a Turn>,
    hub: OnceCell<Hub>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        table: &'static Table,
        surface: Surface,
        repository: Option<String>,
        user: Option<String>,
    ) -> Self {
        Self {
            table,
            surface,
            repository,
            user,
            capabilities: None,
            is_json: false,
            turn: None,
            hub: OnceCell::new(),
        }
    }

    pub(super) fn bound(table: &'static Table, turn: &'a Turn) -> Self {
        Self {
            turn: Some(turn),
            ..Self::new(table, Surface::Gate, None, Some(turn.unit.login.clone()))
        }
    }

    pub(crate) fn turn(&self) -> Result<&'a Turn> {
        self.turn.ok_or_else(|| {
            Error::refused("no turn is under way here", "an agent calls this during its turn")
        })
    }

    /// The repository's file, which need not exist yet. If none is named, it is the node's one hub
    /// in the current folder, so that a command which a message prints runs there as printed.
    pub(crate) fn repository_path(&self, node: &Node) -> Result<PathBuf> {
        self.named_repository(node).or_else(|error| {
            let (here, mut hubs) = (std::env::current_dir()?, node.repositories());
            hubs.retain(|hub| self.repository.is_none() && hub.parent() == Some(&here));
            <[PathBuf; 1]>::try_from(hubs).map(|[hub]| hub).map_err(|_| error)
        })
    }

    /// The repository that `-R` or the open checkout names.
    pub(crate) fn named_repository(&self, node: &Node) -> Result<PathBuf> {
        match &self.repository {
            Some(url) if url.contains("://") => link::clone_of(node, url),
            Some(path) => Ok(path.into()),
            None => {
                let folder = std::env::current_dir()?;
                let found = match ocx2_fossil::open_checkout_repository(&folder) {
                    None => crate::git::clone::hub_of(node, &folder)?,
                    checkout => checkout,
                };
                found.ok_or_else(|| {
                    Error::bad_input(
                        "no repository is named, and this folder is in no checkout, nor in a git clone that a hub was made from",
                        "name one with `-R FILE`",
                    )
                })
            }
        }
    }

    pub(crate) fn hub(&self) -> Result<&Hub> {
        if let Some(hub) = self.hub.get() {
            return Ok(hub);
        }
        let hub = self.open_hub()?;
        Ok(self.hub.get_or_init(|| hub))
    }

    /// A handle of the caller's own, for work that outlasts the call's.
    pub(crate) fn open_hub(&self) -> Result<Hub> {
        if let Some(turn) = self.turn {
            return turn.sandbox.open_hub();
        }
        let node = Node::open()?;
        let path = self.repository_path(&node)?;
        Hub::open(node, &path)
    }

    pub(crate) fn user(&self) -> Result<String> {
        self.user.clone().map_or_else(|| Ok(self.hub()?.repo.default_user()?), Ok)
    }

    pub(crate) fn capabilities(&self) -> Result<Capabilities> {
        if let Some(granted) = &self.capabilities {
            return Ok(granted.clone());
        }
        let hub = self.hub()?;
        // Whoever has a clone can read all that is in it. The hub judges what is pushed from it.
        if !hub.knows_senders() {
            return Ok(Capabilities::parse("s"));
        }
        let user = self.user()?;
        let unknown =
            || Error::refused(format!("the hub has no login `{user}`"), "name one with `--user`");
        let capabilities = hub.capabilities(&user)?.ok_or_else(unknown)?;
        // A disabled login still inherits capabilities, and its MCP client may still be running.
        let is_judged = self.surface == Surface::Mcp && hub.link.role() == Role::Hub;
        if is_judged
            && !["nobody", "anonymous"].contains(&&*user)
            && !hub.repo.may_sign_in(&user)?
        {
            let hint = "have an admin give it a password and capabilities";
            return Err(Error::refused(format!("the login `{user}` is disabled"), hint));
        }
        Ok(capabilities)
    }

    /// Fails unless the caller has one of these capability letters.
    pub(crate) fn require(&self, letters: &str, to_do: &str) -> Result<()> {
        let capabilities = self.capabilities()?;
        if letters.chars().any(|letter| capabilities.has(letter)) {
            return Ok(());
        }
        let hint = format!(
            "sign in as a login with the capability `{}`, or ask an admin for it",
            &letters[..1]
        );
        Err(Error::refused(format!("`{}` may not {to_do}", self.user()?), hint))
    }

    pub(crate) fn require_need(&self, need: Need) -> Result<()> {
        match need {
            Need::Nothing => Ok(()),
            Need::Read => self.require("r2", "read tickets or the forum"),
            Need::Source => self.require("o", "read check-ins"),
            Need::CheckIn => self.require("i", "check in"),
            Need::Admin => self.require("a", "administer the hub"),
            Need::Trusted if self.is_trusted()? => Ok(()),
            Need::Trusted => Err(Error::refused(
                format!("this node does not work for `{}`", self.user()?),
                "ask an admin, or have that login added to `works_for` in the node's policy",
            )),
        }
    }

    pub(crate) fn is_trusted(&self) -> Result<bool> {
        let login = ocx2_fossil::Login {
            name: self.user()?,
            capabilities: self.capabilities()?,
            retired: false,
        };
        Ok(self.hub()?.node.policy.rank(&login) == Rank::Trusted)
    }

    /// Fails for a caller that is an agent. Whoever calls over MCP is one, even under a person's
    /// login.
    pub(crate) fn require_person(&self, to_do: &str) -> Result<()> {
        let autonomy = self.hub()?.node.policy.autonomy;
        if self.surface != Surface::Mcp || autonomy == Autonomy::Full {
            return Ok(());
        }
        let autonomy = serde_json::json!(autonomy);
        Err(Error::refused(
            format!("the node's `autonomy` is {autonomy}, so only a person may {to_do}"),
            "have a person do it, at the terminal or on the page",
        ))
    }

    pub(crate) fn allow(&self, spec: &Spec) -> Result<()> {
        let granted = self.turn.and_then(|turn| turn.sandbox.run.process.tools.as_ref());
        let needs_grant = spec.name != "help" && spec.group != HelpGroup::Plumbing;
        if granted.is_some_and(|tools| needs_grant && !tools.iter().any(|tool| tool == spec.name)) {
            return Err(Error::refused(
                format!("this run's `process.tools` does not grant `{}`", spec.name),
                "do without it",
            ));
        }
        // Inside a sandbox there is no hub, and nothing to reach but the sandbox's own files.
        if self.surface == Surface::Inside { Ok(()) } else { self.require_need(spec.need) }
    }

    /// The named record, or else all that the caller may read.
    pub(crate) fn shown(&self, record: Option<&str>) -> Result<Shown> {
        if let Some(name) = record {
            return Ok(Shown::Record(self.record(name)?.hash));
        }
        let capabilities = self.capabilities()?;
        Ok(match (capabilities.has('r'), capabilities.has('2')) {
            (true, true) => Shown::All,
            (true, false) => Shown::Kind(RecordKind::Ticket),
            (false, true) => Shown::Kind(RecordKind::Thread),
            (false, false) => Shown::Nothing,
        })
    }

    /// A record that the caller may read.
    pub(crate) fn record(&self, name: &str) -> Result<Record> {
        let record = self.hub()?.record(name)?;
        let is_own = self.turn.is_some_and(|turn| turn.record.hash == record.hash);
        match record.kind {
            _ if is_own => {}
            RecordKind::Ticket => self.require("r", "read tickets")?,
            RecordKind::Thread => self.require("2", "read the forum")?,
        }
        Ok(record)
    }

    /// A record that the caller may add an entry to.
    pub(crate) fn writable_record(&self, name: &str) -> Result<Record> {
        let record = self.record(name)?;
        // The check-in capability is enough, since it lets a login push any entry with stock
        // Fossil.
        match record.kind {
            RecordKind::Ticket => self.require("ci", "comment on tickets")?,
            RecordKind::Thread => self.require("4i", "post to the forum unmoderated")?,
        }
        Ok(record)
    }

    /// Whether a person is watching standard error.
    pub(crate) fn is_watched(&self) -> bool {
        self.surface == Surface::Terminal && std::io::stderr().is_terminal()
    }

    /// Tells a person at the command line how long work is going.
    pub(crate) fn progress(&self, line: &str) {
        if self.surface == Surface::Terminal && !self.is_json {
            progress::say(&escape::printable(line));
        }
    }
}
