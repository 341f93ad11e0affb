//! Starts and ends the hub's server.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::threads::wait_until;
use crate::hub::Hub;
use crate::node::process_folder::has_ended;
use crate::node::spawn;

const PORT_TRIES: u32 = 3;
const USUAL_PORTS: std::ops::Range<u16> = 8080..8180;

pub(crate) fn start(hub: &Hub, wanted: Option<u16>) -> Result<()> {
    // Fossil is tried now. The front server starts it only for a request, which is too late to say
    // that it is missing.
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

/// Whether the server runs the current build. It guards the hub, so one from before an upgrade must
/// not stay.
fn runs_the_current_program(hub: &Hub) -> Result<bool> {
    let file = |path: PathBuf| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let pid = hub.server().info().and_then(|info| info.pid);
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
    let command = hub.command("keep-server", &["--port", &port.to_string()])?;
    let pid = spawn::detached(command, &server.log())?;
    let is_up = || hub.port() == Some(port) && TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_until(Duration::from_secs(20), || is_up() || has_ended(pid));
    Ok(is_up())
}

/// Ends the server and the requests that it is answering, and says whether there was one.
pub(crate) fn end(hub: &Hub) -> bool {
    let (server, port) = (hub.server(), hub.port());
    let Some(pid) = server.info().and_then(|info| info.pid) else { return false };
    let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
    server.end();
    wait_until(Duration::from_secs(5), || {
        port.is_none_or(|port| TcpStream::connect(("127.0.0.1", port)).is_err())
    });
    true
}
