//! A sandbox and its limits in, a confined process out.
//!
//! The sequence is fixed, and the modules are its steps:
//!
//! 1. `layout` and `system` say what the sandbox sees, as arguments for bubblewrap.
//! 2. `launch` starts bubblewrap with no environment and no stray descriptor, after `host_user` has given up root.
//! 3. `init` is this same program again, as the sandbox's process 1. It applies `file_rules` and `call_filter` and
//!    starts the command. It leaves when its `channel` to the caller closes, and the kernel then ends all the rest.
//! 4. `process` pumps the output and holds the limits, which `meter` reads from `cgroup`, `sample` and `disk`.

mod call_filter;
mod cgroup;
mod channel;
mod disk;
mod error;
mod file_rules;
mod host_user;
mod init;
mod launch;
mod layout;
mod meter;
mod os;
mod overlay;
mod probe;
mod process;
mod sample;
mod system;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use cgroup::{divide_own_cgroup, is_in_divided_cgroup};
pub use error::{Error, Result};
pub use host_user::host_owner;
pub use launch::require;
pub use os::{detach, has_unread_keys, terminal_size, trim_memory, unread_bytes};
pub use overlay::{Layers, Overlays};
pub use probe::{Finding, probe};
pub use process::{Control, Ending, Process, Stream};

/// Where every sandbox finds the running executable.
pub const PROGRAM: &str = "/run/ocx2/bin/ocx2";

/// Call this first in `main`. In a process that was started to help a sandbox it never returns; anywhere else it
/// returns at once.
pub fn enter_if_helper() {
    overlay::enter_if_helper();
    init::enter_if_helper();
}

/// All that a command may see and use, beyond a read-only base system.
#[derive(Clone, Default)]
pub struct Sandbox {
    pub mounts: Vec<Mount>,
    /// Symbolic links to make, each with its target. One that a mount meets is left out.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// A mount of a folder that one of these covers shows the overlay.
    pub overlays: Option<Arc<Overlays>>,
    /// Share the host's network. Otherwise the sandbox has only a loopback of its own.
    pub host_network: bool,
    /// Ports on the sandbox's 127.0.0.1 that the caller serves, through [`Process::listeners`].
    pub listen: Vec<u16>,
    pub limits: Limits,
    /// Where the command starts; `/` if empty.
    pub workdir: PathBuf,
    /// The command's whole environment. Values may be secret.
    pub env: BTreeMap<String, String>,
    /// The name of uid 1000; `agent` if empty.
    pub user: String,
    /// That user's home; `/tmp` if empty. Unless a mount holds it, it is an empty folder in memory.
    pub home: PathBuf,
}

/// A folder, file or Unix socket of the host, and where it appears.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
    Device,
}

/// Bounds on the whole process tree. One that is not set costs nothing. These are only those of a
/// run's limits that a sandbox enforces, so that none can be given here and then ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub seconds: Option<u64>,
    /// Time with no output and no [`Control::touch`].
    pub idle_seconds: Option<u64>,
    pub cpu_seconds: Option<u64>,
    pub memory_bytes: Option<u64>,
    /// Processes and threads at one time.
    pub processes: Option<u64>,
    pub output_bytes: Option<u64>,
    /// Growth of the read-write mounts.
    pub disk_bytes: Option<u64>,
}

/// What the command's standard streams are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Io {
    Pipes,
    Terminal { rows: u16, columns: u16 },
}
