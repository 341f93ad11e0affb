//! Starts this program again in the background, with only the environment that a node needs.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::process_folder::ProcessFolder;
use super::{Node, host};
use crate::base::error::{AtPath, Error, Result};
use crate::base::{fault, files};

/// The variables that say where programs and toolchains are, and how the network is reached. None
/// holds a key.
const KEPT_VARIABLES: [&str; 15] = [
    "PATH",
    "HOME",
    "USER",
    "TMPDIR",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "HF_ENDPOINT",
    "OCX2_LOG",
];

const LOG_BYTES: u64 = 1 << 20;

impl Node {
    /// The build that new processes run: the accepted release, or else this one.
    pub fn program(&self) -> Result<PathBuf> {
        if let Ok(accepted) = self.folder.join("releases/current/ocx2").canonicalize() {
            return Ok(accepted);
        }
        let running = env::current_exe()?;
        // The path ends so if an upgrade has replaced the running program's file.
        Ok(running
            .to_str()
            .and_then(|it| it.strip_suffix(" (deleted)"))
            .map_or(running.clone(), Into::into))
    }

    pub(crate) fn environment(&self) -> BTreeMap<String, OsString> {
        let kept = KEPT_VARIABLES.into_iter().chain(host::variables());
        let kept = kept.filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let mirrors =
            host::mirrors::variables_to_pass_on().map(|(name, value)| (name, value.into()));
        kept.chain(mirrors).chain([("OCX2_HOME".into(), self.folder.clone().into())]).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(self.program()?);
        command.args(arguments).env_clear().envs(self.environment()).current_dir("/");
        Ok(command)
    }
}

/// Starts a command that outlives its caller, with its output added to a log. Gives its pid.
pub(crate) fn detached(mut command: Command, log: &Path) -> Result<u32> {
    files::make_folder(log.parent().unwrap_or(log))?;
    if log.metadata().is_ok_and(|found| found.len() > LOG_BYTES) {
        fs::rename(log, log.with_extension("old")).at(log)?;
    }
    let log = File::options().append(true).create(true).open(log).at(log)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    ocx2_sandbox::detach(&mut command);
    let mut child = command.spawn().at(command.get_program())?;
    fault::point("started", "process");
    let pid = child.id();
    std::thread::Builder::new().stack_size(32 << 10).spawn(move || child.wait())?;
    Ok(pid)
}

/// Starts a command as a folder's process, in place of any other, and waits until it is there.
pub(crate) fn replace(process_folder: &ProcessFolder, command: Command, name: &str) -> Result<()> {
    process_folder.end();
    let pid = detached(command, &process_folder.log())?;
    let started = process_folder.await_process(Some(pid as i32), Duration::from_secs(20));
    let hint = format!("read {}", process_folder.log().display());
    started.map(drop).ok_or_else(|| Error::unavailable(format!("the {name} did not start"), hint))
}

pub(crate) fn shell_word(word: impl AsRef<Path>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
