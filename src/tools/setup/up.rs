//! Starting and ending a hub's processes.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use ocx2_protocol::NODE_LOGIN;

use crate::base::files;
use crate::dispatcher::dispatch;
use crate::hub::link::Role;
use crate::node::Node;
use crate::setup::keeper::{self, LOCK, WANTED};
use crate::setup::processes::{Ended, end_all, start_dispatcher};
use crate::setup::{install, protect, server, strays, systemd};
use crate::template::own;
use crate::tools::common::prelude::*;

/// Serves the hub on this host's loopback, and wakes agents as entries arrive.
///
/// On a joined node it opens no port, and only follows the hub.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Up {
    /// 0 picks a free port. Default: the last one, or else the first free one from 8080.
    pub port: Option<u16>,
    /// Start no server, since your own serves the hub; only watch it and wake agents.
    no_server: bool,
    /// Also write and enable a systemd user unit, so that all this comes back after a reboot.
    pub systemd: bool,
    /// Stay in the foreground until `down`, and restart any process that dies. For a service manager or a container.
    pub foreground: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Running {
    pub url: Option<String>,
    /// The dispatcher's process.
    pub pid: Option<i32>,
    pub node: String,
    /// The systemd unit that was written.
    pub unit: Option<PathBuf>,
    /// What hands the processes over to that unit, and keeps it running while you are logged out.
    pub next: Option<String>,
    /// In a project from git: the command that brings the hub's work to your clone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull: Option<String>,
}

impl Tool for Up {
    const SPEC: Spec =
        Spec::new("up", HelpGroup::SetUp, Need::Nothing, Effect::Writes).on_first_page();
    type Output = Running;

    fn run(self, call: &Call) -> Result<Running> {
        let hub = operated_hub(call)?;
        hub.require_senders()?;
        // This comes first, since the cgroup can be divided only while this is its one process.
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
            protect::protect_again(hub)?
                .iter()
                .for_each(|change| tracing::warn!("in the hub: {change}"));
            hub.care_for(NODE_LOGIN)?;
            install::write_extensions(hub, &call.table.extensions())?;
            hub.way_back()?.inspect(|way_back| tracing::warn!("{way_back}"));
        }
        if serves {
            // The last port is used again if it is free, since joined nodes and bookmarks know the
            // hub by it.
            let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
            let last = hub.last_port().filter(|_| hub.url().is_none()).filter(is_free);
            server::start(hub, self.port.or(last))?;
        }
        if let Err(error) = own::save_credentials(hub) {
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
            pid: hub.dispatcher().info().and_then(|info| info.pid),
            node: hub.node.name().into(),
            next: unit.as_deref().map(systemd::next_step),
            unit,
            pull: crate::git::clone::pull_line(hub)?,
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

/// Stops the hub's server and all agents on this node. Their work goes on at the next `up`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Down {
    /// Also remove the unit that `up --systemd` wrote.
    pub systemd: bool,
}

impl Tool for Down {
    const SPEC: Spec =
        Spec::new("down", HelpGroup::SetUp, Need::Nothing, Effect::Writes).slow().on_first_page();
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
    /// Ends the processes when the hub is away or cannot be read, since they would go on waiting
    /// for it. Gives `None` if there were none.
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

/// A path with its links resolved, as far as it still exists.
fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((folder, name)) => canonical(folder).join(name),
        None => path.into(),
    })
}

/// Runs the node's dispatcher for a hub.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Dispatch {
    /// Also watch the repository's file.
    #[serde(default)]
    pub watch: bool,
}

impl Tool for Dispatch {
    const SPEC: Spec = Spec::new("dispatch", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        dispatch::run(call.open_hub()?, self.watch).map(|()| Nothing {})
    }
}

/// Runs the keeper, which starts the hub's server and dispatcher again if they die.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Keep {
    /// The server's port. Without one, only the dispatcher is kept.
    pub port: Option<u16>,
}

impl Tool for Keep {
    const SPEC: Spec = Spec::new("keep", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let hub = call.open_hub()?;
        let Some(_held) = hub.keeper().take()? else { return Ok(Nothing {}) };
        keeper::keep(hub, self.port).map(|()| Nothing {})
    }
}
