//! Runs commands in the sandbox of one run. Every confined command of ocx2 is started here.

pub(crate) mod refusals;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ocx2_protocol::run::{Network, Run};
use ocx2_protocol::values::{CERTIFICATES, HOME, TREE, fill_text, is_node_value};
use ocx2_sandbox::{Access, Control, Ending, Io, Limits, Mount, Process, Sandbox, Stream};
use serde_json::{Value, json};

use self::refusals::{List, Refused};
use super::live::Live;
use super::log::Log;
use super::network::ProxyPorts;
use super::node_files;
use crate::base::error::{AtPath, Result};
use crate::base::threads::locked;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::node::host::View;
use crate::node::{Node, values};
use crate::proxy::Traffic;
use crate::secrets::redact::Redactor;
use crate::secrets::vault::Use;
use crate::workspace::no_links::Folder;
use crate::workspace::working::overlays_on;

pub struct RunSandbox {
    pub node: Node,
    pub repository: PathBuf,
    pub unit_folder: UnitFolder,
    pub record: String,
    pub run: Run,
    pub live: Live,
    pub redactor: Mutex<Redactor>,
    /// The secrets in the files that come from the node.
    given_secrets: Vec<(String, String)>,
    pub refused: Mutex<Refused>,
    running: Mutex<Running>,
    /// Lets one check run at a time, since all of them use the same tree.
    pub checking: Mutex<()>,
    /// A check also records the versions of its tools.
    pub notes_tools: bool,
    /// A check goes on from no earlier build.
    pub builds_anew: bool,
}

#[derive(Default)]
struct Running {
    controls: Vec<Control>,
    /// Why nothing more may start.
    interrupted: Option<String>,
}

/// One command to run in a run's sandbox.
pub(crate) struct SandboxCommand<'a> {
    pub command: &'a [String],
    pub tree: &'a Path,
    pub home: &'a Path,
    pub network: &'a Network,
    /// It is the run's own process, which alone gets its services, secrets, devices and writable
    /// paths.
    pub is_process: bool,
    pub mounts: Vec<Mount>,
    /// Values beside the node's usual ones.
    pub values: BTreeMap<&'static str, String>,
    /// Variables beside the run's own.
    pub env: BTreeMap<String, String>,
    /// Of the hosts in `network`, it may reach only these.
    pub only_hosts: Option<Vec<String>>,
    pub io: Io,
}

pub(crate) struct Started<'a> {
    pub process: Process,
    sandbox: &'a RunSandbox,
    ports: ProxyPorts,
    list: List,
}

pub(crate) fn shell(line: &str) -> Vec<String> {
    vec!["sh".into(), "-c".into(), line.into()]
}

pub(crate) fn mount(host: impl Into<PathBuf>, inside: impl Into<PathBuf>, access: Access) -> Mount {
    Mount { host: host.into(), inside: inside.into(), access }
}

impl<'a> SandboxCommand<'a> {
    pub(crate) fn new(
        command: &'a [String],
        tree: &'a Path,
        home: &'a Path,
        network: &'a Network,
    ) -> Self {
        let (mounts, values, env, only_hosts) = Default::default();
        let (is_process, io) = (false, Io::Pipes);
        Self { command, tree, home, network, is_process, mounts, values, env, only_hosts, io }
    }
}

impl RunSandbox {
    pub(crate) fn new(hub: &Hub, unit_folder: UnitFolder, record: &str, run: Run) -> Result<Self> {
        let given_secrets = node_files::secrets(hub, &run)?;
        let redactor = Mutex::new(hub.node.redactor(given_secrets.clone())?);
        let (live, refused, running, checking) = Default::default();
        let (node, repository, record) = (hub.node.clone(), hub.repo.path().into(), record.into());
        Ok(Self {
            node,
            repository,
            unit_folder,
            record,
            run,
            live,
            redactor,
            given_secrets,
            refused,
            running,
            checking,
            notes_tools: false,
            builds_anew: false,
        })
    }

    /// A handle on the hub for the calling thread.
    pub(crate) fn open_hub(&self) -> Result<Hub> {
        Hub::open(self.node.clone(), &self.repository)
    }

    pub(crate) fn redactor(&self) -> Redactor {
        locked(&self.redactor).clone()
    }

    /// Reads the vault again, and also keeps `more` secret from now on.
    pub(super) fn renew_redactor(&self, more: Vec<(String, String)>) -> Result<()> {
        *locked(&self.redactor) =
            self.node.redactor([self.given_secrets.clone(), more].concat())?;
        Ok(())
    }

    /// Ends the command that is running, and keeps any other from starting.
    pub(crate) fn interrupt(&self, why: String) {
        locked(&self.running).interrupted.get_or_insert(why);
        self.end_all();
    }

    pub(crate) fn end_all(&self) {
        locked(&self.running).controls.drain(..).for_each(|control| control.end());
    }

    /// False once the process has ended, and with it all that it had asked for.
    pub(crate) fn is_running(&self) -> bool {
        !locked(&self.running).controls.is_empty()
    }

    pub(crate) fn interruption(&self) -> Option<String> {
        locked(&self.running).interrupted.clone()
    }

    /// Says that the turn is not idle.
    pub(crate) fn touch(&self) {
        locked(&self.running).controls.iter().for_each(Control::touch);
    }

    /// The paths in the tree that count as ignored, beside those that the project ignores.
    pub(crate) fn tree_caches(&self) -> Vec<String> {
        self.run.workspace.ignored()
    }

    pub(crate) fn secret(&self, name: &str, purpose: &str) -> Result<zeroize::Zeroizing<String>> {
        self.node.vault().get(name, &Use { record: &self.record, login: &self.run.login, purpose })
    }

    fn mounts(&self, sandboxed: &SandboxCommand, shown: Vec<Mount>) -> Result<Vec<Mount>> {
        Folder::make(sandboxed.tree).at(sandboxed.tree)?;
        Folder::make(sandboxed.home).at(sandboxed.home)?;
        let only_reads = sandboxed.is_process && self.run.workspace.read_only;
        let tree_access = if only_reads { Access::ReadOnly } else { Access::ReadWrite };
        let mut mounts = vec![
            mount(sandboxed.tree, TREE, tree_access),
            mount(sandboxed.home, HOME, Access::ReadWrite),
        ];
        mounts.extend(shown);
        if sandboxed.is_process {
            mounts.extend(self.covers(sandboxed)?);
            let confined = &self.run.sandbox;
            for (paths, access) in
                [(&confined.read_write, Access::ReadWrite), (&confined.devices, Access::Device)]
            {
                mounts.extend(values::host_paths(paths)?.iter().map(|it| mount(it, it, access)));
            }
        }
        mounts.extend(sandboxed.mounts.iter().cloned());
        Ok(mounts)
    }

    pub(crate) fn start(&self, sandboxed: SandboxCommand) -> Result<Started<'_>> {
        let view = View::of(&self.run.sandbox.read_only)?;
        let list = List::of(&self.run, &sandboxed);
        let mut ports = ProxyPorts::plan(self, &sandboxed, list.has_mirrors(&self.run))?;
        let mut lookup = |name: &str| -> Result<Option<Value>> {
            Ok(Some(match (name, name.strip_prefix("secret.")) {
                ("home", _) => json!(HOME),
                ("tree", _) => json!(TREE),
                ("path", _) => json!(view.search_path()),
                ("certificates", _) => json!(CERTIFICATES),
                ("limits.tokens", _) => json!(self.run.limits.tokens),
                (_, Some(secret)) if sandboxed.is_process => json!(*self.secret(secret, "value")?),
                _ => match sandboxed.values.get(name).or(ports.values.get(name)) {
                    Some(value) => json!(value),
                    None if is_node_value(name) => values::installed(name)?.unwrap_or_default(),
                    None => return values::installed(name),
                },
            }))
        };
        let words = sandboxed.command.iter().map(|word| fill_text(word, &mut lookup));
        let command = words.collect::<Result<Vec<_>>>()?;
        let limits = &self.run.limits;
        let mut env = values::environment(&self.run.process.env, &mut lookup)?;
        env.extend(sandboxed.env.clone());
        let share = Limits::share_of_host(&self.node.folder);
        let confined = Sandbox {
            env,
            overlays: overlays_on(sandboxed.tree),
            mounts: self.mounts(&sandboxed, self.shown(&view, ports.authority())?)?,
            links: view.links,
            host_network: sandboxed.network.is_host(),
            listen: ports.ports_inside(),
            workdir: TREE.into(),
            user: self.run.login.clone(),
            home: HOME.into(),
            limits: Limits {
                seconds: limits.seconds,
                idle_seconds: limits.idle_seconds.filter(|_| sandboxed.is_process),
                cpu_seconds: limits.cpu_seconds,
                memory_bytes: limits.memory_bytes.or(share.memory_bytes),
                processes: limits.processes.or(share.processes),
                output_bytes: limits.output_bytes,
                disk_bytes: limits.disk_bytes.or(share.disk_bytes),
            },
        };
        let mut process = confined.start(&command, sandboxed.io)?;
        ports.connect(self, &mut process);
        let mut running = locked(&self.running);
        if running.interrupted.is_some() {
            process.control().end();
        }
        running.controls.push(process.control());
        Ok(Started { process, sandbox: self, ports, list })
    }

    /// Runs a command with no input, and gives all that it printed as one log.
    pub(crate) fn run(&self, sandboxed: SandboxCommand) -> Result<(Ending, Log)> {
        self.run_metered(sandboxed).map(|(ending, log, _)| (ending, log))
    }

    /// Like `run`, and also says what passed through the proxy.
    pub(crate) fn run_metered(&self, sandboxed: SandboxCommand) -> Result<(Ending, Log, Traffic)> {
        let mut started = self.start(sandboxed)?;
        started.process.input = None;
        let mut log = Log::default();
        let (ending, traffic) = started.wait(|_, bytes| {
            log.push(bytes);
            self.live.push(bytes);
        })?;
        Ok((ending, log, traffic))
    }
}

impl Started<'_> {
    /// Waits until every process is gone. `output` never sees a secret.
    pub(crate) fn wait(self, mut output: impl FnMut(Stream, &[u8])) -> Result<(Ending, Traffic)> {
        let redactor = self.sandbox.redactor();
        let (mut out, mut err) = (redactor.stream(), redactor.stream());
        let ending = self.process.wait(|stream, bytes| {
            output(stream, &if stream == Stream::Out { out.feed(bytes) } else { err.feed(bytes) });
        });
        output(Stream::Out, &out.finish());
        output(Stream::Err, &err.finish());
        let traffic = self.ports.finish();
        for host in &traffic.refused_hosts {
            locked(&self.sandbox.refused).entry(self.list).or_default().insert(host.clone());
        }
        // A secret may have been saved meanwhile. If a sign-in is lent, taking it back renews the
        // redactor instead.
        if self.sandbox.run.sandbox.homes.is_empty() {
            self.sandbox.renew_redactor(Vec::new())?;
        }
        Ok((ending?, traffic))
    }
}

/// How a command ended, in words that follow its name in a sentence.
pub(crate) fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("exited with {code}"),
        Ending::NotStarted(why) => format!("could not be started ({why})"),
        Ending::Ended => "was ended".into(),
        Ending::OverLimit(limit, most) => {
            let (excess, other_cause) = match *limit {
                "seconds" => ("ran longer", ""),
                "idle_seconds" => ("was silent for longer", ""),
                "cpu_seconds" => ("used more processor time", ""),
                "memory_bytes" => ("used more memory", ", or the host ran short of memory"),
                "processes" => ("had more processes and threads", ""),
                "output_bytes" => ("printed more", ""),
                "disk_bytes" => {
                    ("wrote more", ", or the disk has too little room left for the hub")
                }
                _ => ("used more", ""),
            };
            format!("was stopped: it {excess} than `limits.{limit}` ({most}){other_cause}")
        }
    }
}
