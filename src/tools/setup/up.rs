//! Starting and ending a hub's processes.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::server;
use crate::error::{Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::node::place::Place;
use crate::node::presence::wait_until;
use crate::node::{dispatch, session, spawn};
use crate::protocol::NODE_LOGIN;
use crate::releases::systemd;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

const LOCK: &str = "up.lock";
/// There from `up` until `down`.
const WANTED: &str = "is-up";
/// How often `--foreground` looks for a process that has died.
const PATROL: Duration = Duration::from_secs(2);

/// Serves the hub on this host's loopback, and wakes agents as entries arrive.
///
/// On a joined node it opens no port, and only follows the hub.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Up {
    /// 0 picks a free port. Default: the last one, or else the first free one from 8080.
    pub port: Option<u16>,
    /// Start no server, since your own serves the hub; only watch it and wake agents.
    pub no_server: bool,
    /// Also write and enable a systemd user unit, so that all this comes back after a reboot.
    pub systemd: bool,
    /// Stay until `down`, and start again whatever dies. For a service manager or a container.
    pub foreground: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Running {
    pub url: Option<String>,
    /// The dispatcher's process.
    pub pid: Option<i32>,
    pub node: String,
    /// The systemd unit that was written.
    pub unit: Option<PathBuf>,
    /// What hands the processes over to that unit, and keeps it running while you are logged out.
    pub next: Option<String>,
}

impl Tool for Up {
    const SPEC: Spec = Spec::new("up", Job::SetUp, Need::Nothing, Effect::Writes);
    type Output = Running;

    fn run(self, call: &Call) -> Result<Running> {
        let hub = operated_hub(call)?;
        hub.require_senders()?;
        ocx2_sandbox::require()?;
        let one_at_a_time = files::lock(&hub.folder.join(LOCK))?;
        let serves = hub.link.role() == Role::Hub && !self.no_server;
        if !serves && self.port.is_some() {
            let message = "a joined node, or `--no-server`, opens no port";
            return Err(Error::bad_input(message, "leave out `--port`"));
        }
        if hub.link.role() == Role::Hub {
            hub.require_node_login()?;
            hub.protect()?.iter().for_each(|change| tracing::warn!("in the hub: {change}"));
            hub.care_for(NODE_LOGIN)?;
            hub.write_extensions()?;
        }
        if serves {
            // Joined nodes and bookmarks know the hub by its port.
            let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
            let last = hub.last_port().filter(|_| hub.url().is_none()).filter(is_free);
            server::start(hub, self.port.or(last))?;
        }
        start_dispatcher(hub)?;
        files::write(&hub.folder.join(WANTED), b"")?;
        drop(one_at_a_time);
        if let Err(error) = hub.announce() {
            tracing::warn!("{error}; the node works on, and catches up when the hub is back");
        }
        let port = hub.last_port().filter(|_| serves);
        let unit = self.systemd.then(|| systemd::enable(hub, &call.user()?, port));
        let unit = unit.transpose()?;
        let running = Running {
            url: hub.address(),
            pid: hub.dispatcher().card().and_then(|card| card.pid),
            node: hub.node.name().into(),
            next: unit.as_deref().map(systemd::next_step),
            unit,
        };
        if self.foreground {
            call.progress(&format!("Up: {}", running.url.as_ref().unwrap_or(&running.node)));
            keep_up(hub, port)?;
        }
        Ok(running)
    }
}

/// A joined node is run by whoever holds its folder, who need be nobody special on the hub.
fn operated_hub<'a>(call: &'a Call) -> Result<&'a Hub> {
    let hub = call.hub()?;
    if hub.link.role() != Role::Joined {
        call.require_need(Need::Trusted)?;
    }
    Ok(hub)
}

pub fn start_dispatcher(hub: &Hub) -> Result<()> {
    // One that the hook started does not watch, and an old one has an old PATH.
    let dispatcher = hub.dispatcher();
    dispatcher.end();
    spawn::detached(hub.command("dispatch", &["--watch"])?, &dispatcher.log())?;
    if wait_until(Duration::from_secs(20), || dispatcher.is_there()) {
        return Ok(());
    }
    let hint = format!("read {}", dispatcher.log().display());
    Err(Error::unavailable("the dispatcher did not start", hint))
}

fn keep_up(hub: &Hub, port: Option<u16>) -> Result<()> {
    loop {
        std::thread::sleep(PATROL);
        let _one_at_a_time = files::lock(&hub.folder.join(LOCK))?;
        if !hub.folder.join(WANTED).exists() {
            return Ok(());
        }
        if port.is_some() && !hub.server().is_there() {
            server::start(hub, port)?;
        }
        if !hub.dispatcher().is_there() {
            start_dispatcher(hub)?;
        }
    }
}

/// Ends the server, the dispatcher and every session. `up` takes their inputs again.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Down {
    /// Also remove the unit that `up --systemd` wrote.
    pub systemd: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Ended {
    /// Whether a server was running.
    pub server: bool,
    /// How many sessions were ended.
    pub sessions: usize,
}

impl Tool for Down {
    const SPEC: Spec = Spec::new("down", Job::SetUp, Need::Nothing, Effect::Writes);
    type Output = Ended;

    fn run(self, call: &Call) -> Result<Ended> {
        let hub = operated_hub(call)?;
        if self.systemd {
            systemd::remove(&hub.folder)?;
        }
        end_all(hub)
    }
}

pub fn end_all(hub: &Hub) -> Result<Ended> {
    // On a full disk there may be no lock to be had, and everything must end all the same.
    let _one_at_a_time = files::lock(&hub.folder.join(LOCK));
    files::remove(&hub.folder.join(WANTED))?;
    let server = server::end(hub);
    hub.dispatcher().end();
    let _ = hub.mark_down();
    hub.lander().end();
    let end = |(record, login): &(String, String)| {
        let was_there = Place::of(hub, record, login).session().is_there();
        if let Err(error) = session::end(hub, record, login) {
            tracing::warn!("{error}; the next `up` closes the turn that was cut off");
        }
        usize::from(was_there)
    };
    let sessions = Place::all(hub).iter().map(end).sum();
    // A model serves all of the node's hubs, and stops by itself once it is idle.
    if hub.node.processes().iter().all(|process| process.0.starts_with(&hub.folder)) {
        ocx2_runners::models::stop(&hub.node.folder.join("models"));
    }
    Ok(Ended { server, sessions })
}

/// Is the node's dispatcher for a hub.
#[derive(Deserialize, JsonSchema)]
pub struct Dispatch {
    /// Also watch the repository's file.
    #[serde(default)]
    pub watch: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Nothing {}

impl Tool for Dispatch {
    const SPEC: Spec = Spec::new("dispatch", Job::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        dispatch::run(call.open_hub()?, self.watch).map(|()| Nothing {})
    }
}
