//! Plugins' MCP servers, behind five tools at the gate. A server starts when it is first needed,
//! in a sandbox of its own that shares only the tree with the agent, and ends with the process.

mod upstream;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;

use ocx2_fossil::Artifact;
use ocx2_protocol::run::{Limits, Process, Run, Sandbox};
use ocx2_protocol::values::{self, HOME};
use serde_json::Value;

use self::upstream::{Confined, Upstream};
use super::Turn;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::threads::{locked, meanwhile};
use crate::confine::admit::admit;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::node::host;
use crate::template::extensions::records::{Plugin, Server};
use crate::template::extensions::{PLUGINS, pages};

/// What the names of the gateway's tools begin with.
pub(crate) const PREFIX: &str = "gateway-";
/// Long results that are kept for `gateway-fetch`; older ones are dropped.
const KEPT_RESULTS: usize = 8;

/// Inside a sandbox: whether this turn has servers, so that the five tools are worth listing.
pub(crate) fn is_offered() -> bool {
    let folder = Path::new(HOME).join(PLUGINS.trim_start_matches("~/"));
    folder.read_dir().is_ok_and(|mut plugins| plugins.next().is_some())
}

#[derive(Default)]
pub(crate) struct Gateway {
    /// The servers' sandboxes. `None` unless the process is running, and nothing may start then.
    sandboxes: Mutex<Option<BTreeMap<String, Confined>>>,
    upstreams: Mutex<BTreeMap<String, Upstream>>,
    results: Mutex<BTreeMap<usize, String>>,
}

fn over() -> Error {
    Error::refused("the turn's process has ended", "call it while the process runs")
}

/// The servers of the plugins that a run pins, by name.
pub(crate) fn declared(hub: &Hub, run: &Run) -> Result<BTreeMap<String, Server>> {
    let mut servers = BTreeMap::new();
    for (path, hash) in &run.workspace.files {
        let Some(name) = path.strip_prefix(PLUGINS) else { continue };
        if let Some(Artifact::Wiki(page)) = hub.repo.artifact(hash)? {
            servers.extend(pages::parse::<Plugin>(name, &page.text)?.servers);
        }
    }
    Ok(servers)
}

/// The run of a server: the turn's tree and limits, with none of its secrets, services or network.
fn run_of(own: &Run, server: &Server) -> Run {
    let is_private = |name: &str| name.starts_with("secret.") || name.starts_with("service.");
    let mut env = own.process.env.clone();
    env.retain(|_, value| {
        values::names(value).next().is_some() && !values::names(value).any(is_private)
    });
    env.insert("LANG".into(), "C.UTF-8".into());
    env.extend(server.env.clone());
    let mut read_only = own.sandbox.read_only.clone();
    let mut command = server.command.clone();
    // A program outside the system's folders is run by its real path, with its package shown.
    if let Some(program) = command.first_mut().filter(|it| !host::installation(it).is_empty()) {
        read_only.push(format!("$$install.{program}$$"));
        *program = format!("$$which.{program}$$");
    }
    Run {
        sandbox: Sandbox { network: server.network.clone(), read_only, ..Sandbox::default() },
        process: Process { command, env, ..Process::default() },
        limits: Limits {
            idle_seconds: None,
            output_bytes: None,
            tokens: None,
            ..own.limits.clone()
        },
        escalate: None,
        handoff: BTreeMap::new(),
        ..own.clone()
    }
}

impl Gateway {
    pub(crate) fn of(turn: &Turn) -> Result<&Self> {
        locked(&turn.gateway.sandboxes).is_some().then_some(&*turn.gateway).ok_or_else(over)
    }

    /// Lets servers start, for a process that is about to run.
    pub(super) fn open(&self) {
        locked(&self.upstreams).clear();
        *locked(&self.sandboxes) = Some(BTreeMap::new());
    }

    /// Returns once every server's sandbox is gone.
    pub(super) fn end(&self) {
        let sandboxes = locked(&self.sandboxes).take();
        sandboxes.into_iter().flatten().for_each(|(_, sandbox)| drop(sandbox.end()));
    }

    fn start(&self, hub: &Hub, turn: &Turn, name: &str, server: &Server) -> Result<UnixStream> {
        let (sandbox, run) = (&turn.sandbox, run_of(&turn.sandbox.run, server));
        admit(hub, &sandbox.record, &run)?;
        let own = RunSandbox::new(hub, sandbox.unit_folder.clone(), &sandbox.record, run)?;
        let mut sandboxes = locked(&self.sandboxes);
        let sandboxes = sandboxes.as_mut().ok_or_else(over)?;
        let homes = sandbox.unit_folder.0.join("servers");
        files::make_folder(&homes)?;
        let (sandbox, socket) = upstream::start(own, homes.join(name))?;
        sandboxes.insert(name.into(), sandbox);
        Ok(socket)
    }

    /// Works with a server, starting it if need be. One that is lost is ended, and says why.
    fn with<T>(
        &self,
        hub: &Hub,
        turn: &Turn,
        name: &str,
        work: impl FnOnce(&Upstream) -> Result<T>,
    ) -> Result<T> {
        let hint = "`gateway-search` names tools as SERVER.TOOL";
        let unknown = || Error::bad_input(format!("there is no server `{name}`"), hint);
        let server = declared(hub, &turn.sandbox.run)?.remove(name).ok_or_else(unknown)?;
        let mut upstreams = locked(&self.upstreams);
        let is_new = !upstreams.contains_key(name);
        let socket = is_new.then(|| self.start(hub, turn, name, &server)).transpose()?;
        let connect_and_work = || {
            if let Some(socket) = socket {
                upstreams.insert(name.into(), Upstream::connect(socket, &server.tools)?);
            }
            work(&upstreams[name])
        };
        // The turn is not idle while it waits for a slow server.
        let done = meanwhile(|| turn.sandbox.touch(), connect_and_work);
        if upstreams.contains_key(name) && !done.as_ref().is_err_and(upstream::is_lost) {
            return done;
        }
        upstreams.remove(name);
        let sandbox = locked(&self.sandboxes).as_mut().and_then(|sandboxes| sandboxes.remove(name));
        let ending = sandbox.map(Confined::end).unwrap_or_default();
        done.map_err(|error| Error {
            message: format!("the server `{name}`: {}; {ending}", error.message),
            ..error
        })
    }

    /// A server's tools as it describes them, each named `SERVER.TOOL`.
    pub(crate) fn tools(&self, hub: &Hub, turn: &Turn, server: &str) -> Result<Vec<Value>> {
        let mut tools = self.with(hub, turn, server, |upstream| Ok(upstream.tools.clone()))?;
        for tool in &mut tools {
            tool["name"] = format!("{server}.{}", tool["name"].as_str().unwrap_or_default()).into();
        }
        Ok(tools)
    }

    pub(crate) fn tool(&self, hub: &Hub, turn: &Turn, name: &str) -> Result<Value> {
        let tools = self.tools(hub, turn, name.split('.').next().unwrap_or(name))?;
        let unknown = || {
            Error::bad_input(format!("there is no tool `{name}`"), "`gateway-search` finds them")
        };
        tools.into_iter().find(|tool| tool["name"] == name).ok_or_else(unknown)
    }

    pub(crate) fn call(
        &self,
        hub: &Hub,
        turn: &Turn,
        name: &str,
        arguments: Value,
    ) -> Result<Value> {
        self.tool(hub, turn, name)?;
        let (server, tool) = name.split_once('.').unwrap_or_default();
        self.with(hub, turn, server, |it| it.call(tool, arguments))
    }

    /// Keeps a long result, and gives its number.
    pub(crate) fn keep(&self, text: String) -> usize {
        let mut results = locked(&self.results);
        let number = results.keys().next_back().map_or(1, |last| last + 1);
        results.insert(number, text);
        results.retain(|kept, _| kept + KEPT_RESULTS > number);
        number
    }

    pub(crate) fn kept(&self, number: usize) -> Result<String> {
        let message =
            format!("there is no result {number}; a turn keeps its last {KEPT_RESULTS} long ones");
        let result = locked(&self.results).get(&number).cloned();
        result.ok_or_else(|| Error::bad_input(message, "call the tool again"))
    }
}
