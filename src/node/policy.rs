//! The node's policy, `policy.json`: whom it works for, and the most that it will give a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ocx2_fossil::Login;
use ocx2_protocol::fold::Rank;
use ocx2_protocol::run::Run;
use ocx2_protocol::{NODE_LOGIN, validate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::hosts::is_loopback;
use crate::base::random::random_hex;
use crate::proxy::{host_allowed, valid_host};

/// In `works_for`: every login with admin or setup rights.
const ADMINS: &str = "@admin";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    /// The format's version: 1.
    pub v: u32,
    /// What runs call this node.
    pub name: String,
    /// Logins whose runs it takes; `@admin` is every admin and setup login.
    pub works_for: Vec<String>,
    /// Folders beneath which a run may ask to read. Toolchains are always allowed; the node's
    /// folder, the hub's file and the hidden folders of the account's home never are, unless listed.
    pub read_only: Vec<PathBuf>,
    /// The programs on the node's PATH whose installs a run may be shown; `*` is any.
    pub programs: Vec<String>,
    /// Folders beneath which a run may ask to write.
    pub read_write: Vec<PathBuf>,
    /// Devices that a run may ask for.
    pub devices: Vec<PathBuf>,
    /// The `host:port` that a run may reach. `*` is any, and also the host's own network.
    pub hosts: Vec<String>,
    /// The `host:port` that set-up steps fetch dependencies from, as `$$registries$$`. `*:443` is
    /// any public host, and also the run's mirrors; name your own registries to keep an agent's manifests from reaching others.
    pub registries: Vec<String>,
    /// The secrets that a run may use; `*` is any.
    pub secrets: Vec<String>,
    /// Turns at once. The rest wait, by their tickets' priority and then by age.
    pub parallel_turns: usize,
    /// Tokens that a login may use in a UTC day.
    pub daily_tokens: BTreeMap<String, u64>,
    /// US dollars that the node's turns and handoffs on a hub may cost in a UTC day.
    pub daily_usd: Option<f64>,
    /// By runner: what its tokens cost, for turns in which it states no cost.
    pub prices: BTreeMap<String, Price>,
    /// What may leave the host.
    pub privacy: Privacy,
    /// Names that `standard` privacy replaces, beside addresses and phone numbers.
    pub private_names: Vec<String>,
    /// What waits for a person.
    pub autonomy: Autonomy,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    /// Of input, cached or not.
    pub input: f64,
    /// Of output.
    pub output: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Privacy {
    /// Nothing leaves the host, so only local models run.
    Strict,
    /// Personal details are replaced with stand-ins on the way to a service.
    Standard,
    /// Text is sent as it is.
    Permissive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Autonomy {
    /// A person approves each turn.
    Manual,
    /// A person approves whatever lands or leaves its branch.
    Semi,
    /// Nothing waits for a person.
    Full,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            v: 1,
            name: String::new(),
            works_for: vec![ADMINS.into()],
            read_only: vec!["/".into()],
            programs: vec!["*".into()],
            read_write: Vec::new(),
            devices: Vec::new(),
            hosts: vec!["*".into()],
            registries: vec!["*:443".into()],
            secrets: vec!["*".into()],
            parallel_turns: 8,
            daily_tokens: BTreeMap::new(),
            daily_usd: None,
            prices: BTreeMap::new(),
            privacy: Privacy::Permissive,
            private_names: Vec::new(),
            autonomy: Autonomy::Full,
        }
    }
}

impl Policy {
    pub(crate) fn path(node_folder: &Path) -> PathBuf {
        node_folder.join("policy.json")
    }

    /// Reads the policy, first writing the default one, with a new name, if there is none.
    pub(crate) fn load(node_folder: &Path) -> Result<Self> {
        let path = Self::path(node_folder);
        if let Some(policy) = files::read_json::<Self>(&path)?.filter(|it| !it.name.is_empty()) {
            return policy.checked(&path);
        }
        let _one_namer = files::lock(&node_folder.join("policy.lock"))?;
        let mut policy: Self = files::read_json(&path)?.unwrap_or_default();
        if policy.name.is_empty() {
            let host =
                nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
            let host = host.split('.').next().filter(|it| validate::is_name(it)).unwrap_or("node");
            policy.name = format!("{host:.24}-{}", random_hex(2));
            files::write_json(&path, &policy)?;
        }
        policy.checked(&path)
    }

    pub(crate) fn checked(self, path: &Path) -> Result<Self> {
        let fault = match &self {
            it if it.v != 1 => "`v`: this release reads version 1",
            it if !validate::is_name(&it.name) => "`name`: needs letters, digits or `._-@`",
            it if it.parallel_turns == 0 => "`parallel_turns`: must be 1 or more",
            it if it.daily_usd.is_some_and(|cap| cap < 0.0) => "`daily_usd`: must be 0 or more",
            it if it.prices.values().any(|price| price.input.min(price.output) < 0.0) => {
                "`prices`: each must be 0 or more"
            }
            it if !it.hosts.iter().all(|host| host == "*" || valid_host(host)) => {
                "`hosts`: each must be `host:port`, `*.domain:port` or `*`"
            }
            it if !it.registries.iter().all(|host| valid_host(host)) => {
                "`registries`: each must be `host:port` or `*.domain:port`"
            }
            _ => return Ok(self),
        };
        Err(Error::bad_input(format!("{}: {fault}", path.display()), "correct it, then try again"))
    }

    /// The price of a run's tokens. A model that the node itself serves is free unless it is listed.
    pub(crate) fn price(&self, run: &Run) -> Option<Price> {
        let listed = run.process.runner.as_ref().and_then(|runner| self.prices.get(runner));
        let is_own = run.sandbox.services.get("model").is_some_and(|it| it.model.is_some());
        listed.copied().or(is_own.then(Price::default))
    }

    /// Whether a run uses a model that is not known to be free.
    pub(crate) fn may_cost(&self, run: &Run) -> bool {
        let usage = &run.process.output.usage;
        let has_model = run.sandbox.services.contains_key("model") || !usage.is_empty();
        usage.contains_key("cost_usd") || (has_model && self.price(run) != Some(Price::default()))
    }

    pub(crate) fn allows_program(&self, name: &str) -> bool {
        self.programs.iter().any(|it| it == "*" || it == name)
    }

    pub(crate) fn rank(&self, login: &Login) -> Rank {
        rank(&self.works_for, &login.name, Rights::of(login))
    }
}

/// How far a node with this `works_for` heeds a login that has these rights.
pub(crate) fn rank(works_for: &[String], login: &str, rights: Rights) -> Rank {
    let is_listed = |it: &String| it == login || (it == ADMINS && rights == Rights::Admin);
    match rights {
        Rights::Retired => Rank::Retired,
        _ if login == NODE_LOGIN => Rank::Trusted,
        Rights::Outsider => Rank::Outsider,
        _ if works_for.iter().any(is_listed) => Rank::Trusted,
        _ => Rank::Developer,
    }
}

pub(crate) fn refuse(field: &str, why: impl std::fmt::Display, rule: &str) -> Error {
    let hint = match rule {
        "" => "change the run".into(),
        rule => format!("change the run, or `{rule}` in the node's policy with `ocx2 node`"),
    };
    Error::refused(format!("`{field}`: {why}"), hint)
}

/// Fails unless the policy lets `host:port` be reached. `*` is the host's own network.
pub(crate) fn reach(policy: &Policy, field: &str, host: &str) -> Result<()> {
    let shown = if host == "*" { "the host's own network" } else { host };
    if policy.privacy == Privacy::Strict && !is_loopback(host) {
        return Err(refuse(field, format!("strict privacy lets nothing reach {shown}"), "privacy"));
    }
    if !policy.hosts.iter().any(|it| it == "*") && !host_allowed(&policy.hosts, host) {
        return Err(refuse(field, format!("{shown} is not allowed by the node's policy"), "hosts"));
    }
    Ok(())
}

/// What a login's capabilities come to, as far as steering agents goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rights {
    Retired,
    #[default]
    Outsider,
    CheckIn,
    Admin,
}

impl Rights {
    pub(crate) fn of(login: &Login) -> Self {
        match &login.capabilities {
            _ if login.retired => Self::Retired,
            letters if letters.is_admin() => Self::Admin,
            letters if letters.has('i') => Self::CheckIn,
            _ => Self::Outsider,
        }
    }
}
