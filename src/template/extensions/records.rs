//! What a plugin and a component say.

use std::collections::BTreeMap;

use ocx2_protocol::fragment::merge;
use ocx2_protocol::run::{Network, Run, Step};
use ocx2_protocol::{VERSION, message, validate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pages::{Paged, check_name};
use crate::confine::admit::admit;
use crate::hub::Hub;

/// The name under which runners know ocx2's own MCP server.
const CORE_SERVER: &str = "ocx2";

/// A plugin only adds; it has no field that replaces or removes anything.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Plugin {
    pub about: String,
    /// Only runs on these components get it. Default: every run.
    pub components: Vec<String>,
    /// Text for the prompt.
    pub briefing: String,
    /// Folders on the main branch, each with a `SKILL.md`.
    pub skills: Vec<String>,
    /// Set-up steps, as in a run.
    pub steps: Vec<Step>,
    /// Dependency folders that the steps fill, as in a run.
    pub caches: Vec<String>,
    /// Dependency folders on the host, shown read-only.
    pub folders: Vec<String>,
    /// MCP servers by name.
    pub servers: BTreeMap<String, Server>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    /// A program that speaks MCP on standard input and output, and its arguments.
    pub command: Vec<String>,
    /// May hold `$$secret.NAME$$`, which the agent's own sandbox never sees.
    pub env: BTreeMap<String, String>,
    /// The server's own network.
    pub network: Network,
    /// The only tools that it offers. Default: all that it lists.
    pub tools: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Component {
    pub about: String,
    /// The only paths or globs that a turn on it may change.
    pub paths: Vec<String>,
    /// In place of the hub's check.
    pub check: Option<String>,
    /// Text for the prompt.
    pub instructions: String,
}

/// Reads a fragment as a node would read it in a run, so that one bad page cannot break every run.
fn as_run(fragment: &Value) -> Result<Run, String> {
    let process = json!({"command": ["true"]});
    let mut run = json!({"ocx": "run", "v": VERSION, "login": "ocx2-trial", "process": process});
    merge(&mut run, fragment);
    message::read_run(&run)
}

fn is_free(name: &str, what: &str) -> Result<(), String> {
    let name = name.to_lowercase();
    match name == CORE_SERVER {
        true => Err(format!("the {what} `{name}` clashes with a core name")),
        false => Ok(()),
    }
}

impl Plugin {
    /// What it adds to a run that builds the project.
    pub(crate) fn fragment(&self) -> Value {
        let workspace = json!({"steps": self.steps, "caches": self.caches});
        json!({"workspace": workspace, "sandbox": {"read_only": self.folders}})
    }

    /// The names of its servers, and of the tools that it narrows them to.
    pub(crate) fn inner_names(&self) -> impl Iterator<Item = &String> {
        self.servers.iter().flat_map(|(name, server)| [name].into_iter().chain(&server.tools))
    }

    /// Why this node would refuse every run that has it, if it would.
    pub(crate) fn refusal(&self, hub: &Hub) -> Option<String> {
        let refusal = admit(hub, "", &as_run(&self.fragment()).ok()?).err()?;
        Some(format!("this node refuses it: {}", refusal.message))
    }
}

impl Paged for Plugin {
    const WORD: &str = "plugin";

    fn check(&self, name: &str) -> Result<(), String> {
        is_free(name, "plugin")?;
        as_run(&self.fragment())?;
        if let Some(folder) = self.folders.iter().find(|it| !it.starts_with('/')) {
            return Err(format!("`folders`: `{folder}` is not an absolute path"));
        }
        for (name, server) in &self.servers {
            check_name(name).and_then(|()| is_free(name, "server"))?;
            server.tools.iter().try_for_each(|tool| is_free(tool, "tool"))?;

            if server.command.is_empty() {
                return Err(format!("`servers.{name}.command` names no program"));
            }
            as_run(
                &json!({"sandbox": {"network": server.network}, "process": {"env": server.env}}),
            )?;
        }
        Ok(())
    }
}

impl Paged for Component {
    const WORD: &str = "component";

    fn check(&self, _name: &str) -> Result<(), String> {
        if self.paths.is_empty() {
            return Err("`paths` names nothing".into());
        }
        validate::paths(&self.paths).map_err(|why| format!("`paths`: {why}"))?;
        as_run(&json!({"closing": {"check": self.check}})).map(drop)
    }
}
