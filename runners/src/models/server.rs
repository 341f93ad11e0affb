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

use super::{Result, Size, at, resolve, split, weights, working, working_file};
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
    /// Defaults, which the node's own environment overrides.
    env: BTreeMap<String, String>,
    /// More of them for a build without vector instructions. Its cache holds 32-bit numbers, since it
    /// converts 16-bit ones in software, which slows a long context tenfold.
    plain_env: BTreeMap<String, String>,
    /// Arguments with which the program lists the instructions that it uses, and ends.
    describe: Vec<String>,
}

impl Setup {
    pub fn read() -> Self {
        serde_json::from_str(include_str!("../../model-server.json")).expect("it is built in")
    }
}

/// How the server on PATH was built.
pub struct Build {
    pub program: String,
    /// The instruction sets and other features that it says it uses.
    pub features: Vec<String>,
}

impl Build {
    /// `None` if there is no server on PATH, or it does not say.
    pub fn installed() -> Option<Self> {
        let Setup { program, describe, .. } = Setup::read();
        let mut command = Command::new("timeout");
        let ran = command.args(["-sKILL", "20", &program]).args(describe).output().ok()?;
        let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
        let listed = said.lines().find_map(|line| Some(line.split_once("| CPU : ")?.1))?;
        let features = listed.split('|').filter_map(|it| it.trim().strip_suffix(" = 1"));
        Some(Self { program, features: features.map(Into::into).collect() })
    }

    /// Whether this processor has wide vector instructions that the build does not use.
    pub fn is_plain(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        let has_vectors = is_x86_feature_detected!("avx2");
        #[cfg(not(target_arch = "x86_64"))]
        let has_vectors = false;
        has_vectors && !self.features.iter().any(|it| it == "AVX2")
    }

    /// The width of the numbers in the server's cache.
    pub(super) fn bytes_a_number(build: Option<&Self>) -> u64 {
        if build.is_some_and(Self::is_plain) { 4 } else { 2 }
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

/// Runs the server until no lease has been held for five minutes. It is sized to `room` bytes of memory.
pub fn keep(folder: &Path, name: &str, room: u64) -> Result<()> {
    keep_for(folder, name, room, IDLE)
}

pub fn keep_for(folder: &Path, name: &str, room: u64, idle: Duration) -> Result<()> {
    let name = &resolve(folder, name)?;
    // The locks are declared in this order so that the server ends first, and waiting turns go on
    // last.
    let leases = working_file(folder, name, "leases")?;
    let alive = working_file(folder, name, "keeper")?;
    alive.lock().map_err(at(folder))?;
    let mut server = Server::start(folder, name, room)?;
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
    fn start(folder: &Path, name: &str, room: u64) -> Result<Self> {
        let (weights, build) = (weights(folder, name), Build::installed());
        let first = split::files(&weights).swap_remove(0);
        let size = Size::of(&first, split::bytes(&weights).unwrap_or(0));
        let plan = size.plan(room, Build::bytes_a_number(build.as_ref()));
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
            "$$weights$$" => first.clone().into_os_string(),
            plain => plain.into(),
        }));
        let plain_env =
            setup.plain_env.iter().filter(|_| build.as_ref().is_some_and(Build::is_plain));
        for (name, value) in setup.env.iter().chain(plain_env) {
            let value = match value.as_str() {
                "$$context$$" => plan.context.to_string(),
                "$$old_prompts_mib$$" => plan.old_prompts_mib.to_string(),
                fixed => fixed.into(),
            };
            command.env(name, std::env::var_os(name).unwrap_or(value.into()));
        }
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
