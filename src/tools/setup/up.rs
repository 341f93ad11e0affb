//! Starting and ending a hub's processes.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keeper::{self, LOCK, WANTED};
use super::server;
use crate::error::{Error, Kind, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::node::place::Place;
use crate::node::{Node, dispatch, session, spawn, strays};
use crate::protocol::NODE_LOGIN;
use crate::releases::systemd;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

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
    /// Stay until `down`, as the process that starts again whatever dies. For a service manager or a container.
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
        // First, since the group can be divided only while this is its one process.
        if self.foreground
            && let Err(error) = ocx2_sandbox::divide_own_cgroup()
        {
            tracing::info!(
                "limits are held by sampling, since the cgroup cannot be divided: {error}"
            );
        }
        ocx2_sandbox::require()?;
        let one_at_a_time = files::lock(&hub.folder.join(LOCK))?;
        let serves = hub.link.role() == Role::Hub && !self.no_server;
        if !serves && self.port.is_some() {
            let message = "a joined node, or `--no-server`, opens no port";
            return Err(Error::bad_input(message, "leave out `--port`"));
        }
        strays::end_homeless(&hub.node.folder, hub.repo.path(), &hub.folder);
        if hub.link.role() == Role::Hub {
            hub.require_node_login()?;
            hub.protect()?.iter().for_each(|change| tracing::warn!("in the hub: {change}"));
            hub.care_for(NODE_LOGIN)?;
            hub.write_extensions()?;
            hub.way_back()?.inspect(|way_back| tracing::warn!("{way_back}"));
        }
        if serves {
            // Joined nodes and bookmarks know the hub by its port.
            let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
            let last = hub.last_port().filter(|_| hub.url().is_none()).filter(is_free);
            server::start(hub, self.port.or(last))?;
        }
        if let Err(error) = crate::template::own::save_credentials(hub) {
            tracing::debug!("no mirror's token was saved: {error}");
        }
        start_dispatcher(hub)?;
        let port = hub.last_port().filter(|_| serves);
        if self.foreground {
            hub.keeper().end();
            files::write(&hub.folder.join(WANTED), b"")?;
        } else {
            keeper::start(hub, port)?;
        }
        drop(one_at_a_time);
        if let Err(error) = hub.announce() {
            tracing::warn!("{error}; the node works on, and catches up when the hub is back");
        }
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
            keeper::keep(hub.reopen()?, port)?;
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
    spawn::replace(&hub.dispatcher(), hub.command("dispatch", &["--watch"])?, "dispatcher")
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
        let hub = match operated_hub(call) {
            Err(error) if error.kind == Kind::Unavailable => {
                return self.end_without_hub(call)?.ok_or(error);
            }
            hub => hub?,
        };
        if self.systemd {
            systemd::remove(&hub.folder)?;
        }
        end_all(hub)
    }
}

impl Down {
    /// The processes wait for a hub that is away or cannot be read, and must still be endable.
    /// Gives `None` if there were none.
    fn end_without_hub(&self, call: &Call) -> Result<Option<Ended>> {
        let node = Node::open()?;
        let repository = canonical(&std::path::absolute(call.repository_path(&node)?)?);
        if let Some(folder) = node.folder_noted_for(&repository) {
            files::remove(&folder.join(WANTED))?;
            if self.systemd {
                systemd::remove(&folder)?;
            }
        }
        let ended = strays::end_all(&node.folder, &repository);
        Ok((!ended.is_empty()).then(|| Ended::among(&ended)))
    }
}

impl Ended {
    fn among(processes: &[strays::Background]) -> Self {
        let count = |tool| processes.iter().filter(|process| process.tool == tool).count();
        Self { server: count("keep-server") > 0, sessions: count("serve") }
    }
}

/// A path with its links resolved, as far as it still exists.
fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((folder, name)) => canonical(folder).join(name),
        None => path.into(),
    })
}

pub fn end_all(hub: &Hub) -> Result<Ended> {
    // On a full disk there may be no lock to be had, and everything must end all the same.
    let _one_at_a_time = files::lock(&hub.folder.join(LOCK));
    files::remove(&hub.folder.join(WANTED))?;
    hub.keeper().end();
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
    let sessions: usize = Place::all(hub).iter().map(end).sum();
    let rest = Ended::among(&strays::end_all(&hub.node.folder, hub.repo.path()));
    // A model serves all of the node's hubs, and stops by itself once it is idle.
    if hub.node.processes().iter().all(|process| process.0.starts_with(&hub.folder)) {
        ocx2_runners::models::stop(&hub.node.folder.join("models"));
    }
    Ok(Ended { server: server || rest.server, sessions: sessions + rest.sessions })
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
