//! One server for each model in use, shared between processes through file locks.
//!
//! A turn holds `leases` shared. The keeper holds `keeper` for as long as it lives, and stops the
//! server only with `leases` held alone. The kernel drops a dead process's locks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;

use super::{Result, at, resolve, weights, working, working_file};
use crate::{direct, tail};

const IDLE: Duration = Duration::from_secs(300);
const LOADING: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(100);

/// Where models come from, and how one is served.
#[derive(Deserialize)]
pub(super) struct Setup {
    pub hub: String,
    program: String,
    arguments: Vec<String>,
    key_variable: String,
    /// Defaults, which the node's own environment overrides. The cache holds 32-bit numbers, since a
    /// build for any processor converts 16-bit ones in software, which slows a long context tenfold.
    env: BTreeMap<String, String>,
}

impl Setup {
    pub fn read() -> Self {
        serde_json::from_str(include_str!("../../model-server.json")).expect("it is built in")
    }
}

/// The server runs at least until this is dropped.
pub struct Lease {
    url: String,
    key: String,
    held: File,
}

impl Lease {
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn key(&self) -> &str {
        &self.key
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.held.set_modified(SystemTime::now());
    }
}

/// Waits until the model is served. `keeper` makes a command that calls [`keep`] with these
/// same arguments; it is started only if none is running, and should detach from the terminal.
pub fn serve(folder: &Path, name: &str, keeper: impl FnOnce() -> Command) -> Result<Lease> {
    let name = &resolve(folder, name)?;
    let held = working_file(folder, name, "leases")?;
    held.lock_shared().map_err(at(folder))?;
    let starting = working_file(folder, name, "starting")?;
    starting.lock().map_err(at(folder))?;
    let (address, log) = (working(folder, name, "address"), working(folder, name, "log"));
    let (mut keeper, mut started) = (Some(keeper), None);
    let deadline = Instant::now() + LOADING;
    while Instant::now() < deadline {
        if is_kept(folder, name) {
            let text = fs::read_to_string(&address).unwrap_or_default();
            if let Some((url, key)) = text.split_once(' ') {
                return Ok(Lease { url: url.into(), key: key.into(), held });
            }
        } else if let Some(keeper) = keeper.take() {
            let _ = (fs::remove_file(&address), fs::remove_file(&log));
            let mut command = keeper();
            command.stdin(Stdio::null()).stdout(Stdio::null());
            let child = command.stderr(working_file(folder, name, "log")?).spawn();
            let mut child = child.map_err(|error| format!("cannot start the keeper: {error}"))?;
            started = Some(spawn(move || child.wait()));
        } else if started.as_ref().is_some_and(|keeper| keeper.is_finished()) {
            break;
        }
        sleep(POLL);
    }
    let said = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
    let program = Setup::read().program;
    Err(format!("{program} did not come up with {name}:\n{}", tail(said.trim(), 600)))
}

/// Runs the server until no lease has been held for five minutes.
pub fn keep(folder: &Path, name: &str) -> Result<()> {
    keep_for(folder, name, IDLE)
}

pub fn keep_for(folder: &Path, name: &str, idle: Duration) -> Result<()> {
    let name = &resolve(folder, name)?;
    // The locks are declared in this order so that the server ends first, and waiting turns go on
    // last.
    let leases = working_file(folder, name, "leases")?;
    let alive = working_file(folder, name, "keeper")?;
    alive.lock().map_err(at(folder))?;
    let mut server = Server::start(folder, name)?;
    let address = working(folder, name, "address");
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(at(folder))?;
    write!(draft, "{} {}", server.url, server.key).map_err(at(folder))?;
    draft.persist(&address).map_err(|error| at(&address)(error.error))?;
    while address.exists() {
        server.check_running()?;
        if leases.try_lock().is_ok() {
            let used = leases.metadata().and_then(|file| file.modified()).map_err(at(folder))?;
            if used.elapsed().is_ok_and(|unused| unused >= idle) {
                return fs::remove_file(&address).map_err(at(&address));
            }
            leases.unlock().map_err(at(folder))?;
        }
        sleep(5 * POLL);
    }
    Ok(())
}

/// Stops every server of the folder now, and waits for that for up to half a minute.
pub fn stop(folder: &Path) {
    let deadline = Instant::now() + Duration::from_secs(30);
    for model in super::list(folder) {
        while is_kept(folder, &model.name) && Instant::now() < deadline {
            let _ = fs::remove_file(working(folder, &model.name, "address"));
            sleep(POLL);
        }
    }
}

pub(super) fn is_kept(folder: &Path, name: &str) -> bool {
    File::open(working(folder, name, "keeper")).is_ok_and(|file| file.try_lock_shared().is_err())
}

struct Server {
    child: Child,
    url: String,
    key: String,
}

impl Server {
    fn start(folder: &Path, name: &str) -> Result<Self> {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.map_err(|error| format!("no free port: {error}"))?.port().to_string();
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(|error| error.to_string())?;
        let key = hex::encode(key);
        // Under bwrap the server writes nothing, and ends with its keeper however that ends.
        let (mut command, setup) = (Command::new("bwrap"), Setup::read());
        command.args(["--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--proc", "/proc"]);
        command.args(["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL", &setup.program]);
        command.args(setup.arguments.iter().map(|argument| match argument.as_str() {
            "$$port$$" => port.clone().into(),
            "$$name$$" => name.into(),
            "$$weights$$" => weights(folder, name).into_os_string(),
            plain => plain.into(),
        }));
        command.envs(setup.env.iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        let child = command.env(&setup.key_variable, &key).stdin(Stdio::null()).spawn();
        let child = child.map_err(|error| format!("cannot start bwrap: {error}"))?;
        let mut server = Self { child, url: format!("http://127.0.0.1:{port}"), key };
        let (health, deadline) = (format!("{}/health", server.url), Instant::now() + LOADING);
        while !direct(5).get(&health).call().is_ok_and(|answer| answer.status().is_success()) {
            server.check_running()?;
            if Instant::now() > deadline {
                return Err(format!("{name} did not load in {} seconds", LOADING.as_secs()));
            }
            sleep(POLL);
        }
        Ok(server)
    }

    fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait() {
            Ok(None) => Ok(()),
            Ok(Some(status)) => Err(format!("{} ended ({status})", Setup::read().program)),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
