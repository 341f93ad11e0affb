//! The hub's server: the door, which guards stock Fossil and adds the live feed.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use schemars::JsonSchema;
use serde::Deserialize;

use super::up::Nothing;
use crate::error::{Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::node::presence::{Presence, wait_until};
use crate::node::spawn;
use crate::surfaces::door::Door;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

const PORT_TRIES: u32 = 3;
const USUAL_PORTS: std::ops::Range<u16> = 8080..8180;

impl Hub {
    pub fn server(&self) -> Presence {
        Presence(self.folder.join("server"))
    }

    pub(super) fn last_port(&self) -> Option<u16> {
        files::read_hint(&self.server().0.join("port.json"))
    }

    fn port(&self) -> Option<u16> {
        self.last_port().filter(|_| self.server().is_there())
    }

    /// Where `up` serves the hub, while it does.
    pub fn url(&self) -> Option<String> {
        self.port().map(|port| format!("http://127.0.0.1:{port}"))
    }

    pub fn url_of(&self, record: &Record) -> Option<String> {
        self.url().map(|url| url + &record.page())
    }
}

pub fn start(hub: &Hub, wanted: Option<u16>) -> Result<()> {
    hub.write_extensions()?;
    // The door starts Fossil only for a request, which is too late to say that it is missing.
    ocx2_fossil::program::version()?;
    let served = hub.port().filter(|port| wanted.is_none_or(|it| it == 0 || it == *port));
    if served.is_some() && runs_the_current_program(hub)? {
        return Ok(());
    }
    let wanted = served.or(wanted);
    if served.is_some() {
        end(hub);
    }
    // Another program may take a free port before the server does.
    let tries = if wanted.is_some_and(|port| port != 0) { 1 } else { PORT_TRIES };
    for _ in 0..tries {
        if start_on(hub, free_port(wanted)?)? {
            return Ok(());
        }
    }
    let hint = format!("read {}", hub.server().log().display());
    Err(Error::unavailable("the hub's server did not start", hint))
}

/// The server is the hub's guard, so one from before an upgrade must not stay.
fn runs_the_current_program(hub: &Hub) -> Result<bool> {
    let file = |path: PathBuf| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let pid = hub.server().card().and_then(|card| card.pid);
    Ok(pid.and_then(|pid| file(format!("/proc/{pid}/exe").into())) == file(hub.node.program()?))
}

fn free_port(wanted: Option<u16>) -> Result<u16> {
    let free =
        |port| TcpListener::bind(("127.0.0.1", port)).and_then(|listener| listener.local_addr());
    let found = match wanted {
        Some(port) => free(port),
        None => {
            USUAL_PORTS.into_iter().find_map(|port| free(port).ok()).map_or_else(|| free(0), Ok)
        }
    };
    let busy = |error| {
        Error::unavailable(
            format!("port {}: {error}", wanted.unwrap_or(0)),
            "name another with `--port`, or 0 for any",
        )
    };
    Ok(found.map_err(busy)?.port())
}

/// Says whether the server came up.
fn start_on(hub: &Hub, port: u16) -> Result<bool> {
    let server = hub.server();
    end(hub);
    files::remove(&server.0.join("port.json"))?;
    let pid = spawn::detached(
        hub.command("keep-server", &["--port", &port.to_string()])?,
        &server.log(),
    )?;
    let is_up = || hub.port() == Some(port) && TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_until(Duration::from_secs(20), || {
        is_up() || !std::path::Path::new(&format!("/proc/{pid}")).exists()
    });
    Ok(is_up())
}

/// Ends the server and the requests that it is answering, and says whether there was one.
pub fn end(hub: &Hub) -> bool {
    let (server, port) = (hub.server(), hub.port());
    let Some(pid) = server.card().and_then(|card| card.pid) else { return false };
    let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
    server.end();
    wait_until(Duration::from_secs(5), || {
        port.is_none_or(|port| TcpStream::connect(("127.0.0.1", port)).is_err())
    });
    true
}

/// Is the hub's server.
#[derive(Deserialize, JsonSchema)]
pub struct KeepServer {
    pub port: u16,
}

impl Tool for KeepServer {
    const SPEC: Spec = Spec::new("keep-server", Job::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let hub = call.open_hub()?;
        let Some(_held) = hub.server().take()? else { return Ok(Nothing {}) };
        let listener = TcpListener::bind(("127.0.0.1", self.port))?;
        let door = Door { repository: hub.repo.path().into(), extensions: hub.extension_folder() };
        files::write_hint(&hub.server().0.join("port.json"), &self.port)?;
        drop(hub);
        door.serve(listener);
        Ok(Nothing {})
    }
}
