//! Starts this program again in the background, with only the environment that a node needs.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::presence::{Presence, wait_until};
use super::{Node, host};
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::trust::keys::random_hex;

/// Where programs and toolchains are, and how the network is reached. Never a key.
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
/// A mark that each `down` changes: its file, and the variable that a new process gets it in.
const DOWN_MARK: (&str, &str) = ("down.json", "OCX2_DOWN_MARK");

impl Node {
    /// The build that new processes run: the accepted release, or else this one.
    pub fn program(&self) -> Result<PathBuf> {
        if let Ok(accepted) = self.folder.join("releases/current/ocx2").canonicalize() {
            return Ok(accepted);
        }
        let running = env::current_exe()?;
        // An upgrade has put a new file in this one's place.
        Ok(running
            .to_str()
            .and_then(|it| it.strip_suffix(" (deleted)"))
            .map_or(running.clone(), Into::into))
    }

    fn environment(&self) -> BTreeMap<String, OsString> {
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
pub fn detached(mut command: Command, log: &Path) -> Result<u32> {
    files::make_folder(log.parent().unwrap_or(log))?;
    if log.metadata().is_ok_and(|found| found.len() > LOG_BYTES) {
        fs::rename(log, log.with_extension("old")).at(log)?;
    }
    let log = File::options().append(true).create(true).open(log).at(log)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    ocx2_sandbox::detach(&mut command);
    let mut child = command.spawn().at(command.get_program())?;
    crate::fault::point("started", "process");
    let pid = child.id();
    std::thread::Builder::new().stack_size(32 << 10).spawn(move || child.wait())?;
    Ok(pid)
}

/// Starts a command as a folder's process, in place of any other, and waits until it is there.
pub fn replace(presence: &Presence, command: Command, name: &str) -> Result<()> {
    presence.end();
    let pid = detached(command, &presence.log())?;
    let is_gone = || !Path::new(&format!("/proc/{pid}")).exists();
    wait_until(Duration::from_secs(20), || presence.is_there() || is_gone());
    let hint = format!("read {}", presence.log().display());
    let failure = || Error::unavailable(format!("the {name} did not start"), hint);
    presence.is_there().then_some(()).ok_or_else(failure)
}

pub fn shell_word(word: impl AsRef<Path>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

impl Hub {
    /// One of our own commands on this hub.
    pub fn command(&self, tool: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = self.node.command(&[tool])?;
        command.arg("-R").arg(self.repo.path()).args(arguments).env(DOWN_MARK.1, self.down_mark());
        Ok(command)
    }

    fn down_mark(&self) -> String {
        files::read_hint(&self.folder.join(DOWN_MARK.0)).unwrap_or_default()
    }

    /// `down` finds a process by its lock. One that has yet to take it is told by this.
    pub fn mark_down(&self) -> Result<()> {
        files::write_hint(&self.folder.join(DOWN_MARK.0), &random_hex(8))
    }

    /// Whether `down` has run since this process was started in the background.
    pub fn has_gone_down(&self) -> bool {
        env::var(DOWN_MARK.1).is_ok_and(|mark| mark != self.down_mark())
    }

    pub fn dispatcher(&self) -> Presence {
        Presence(self.folder.join("dispatcher"))
    }

    /// Writes a script that runs one of our commands as this node. Fossil starts its hook and its
    /// extensions with none of the user's environment.
    pub fn write_script(&self, name: &str, arguments: &[&str]) -> Result<PathBuf> {
        let export = |(name, value)| format!("export {name}={}\n", shell_word(value));
        let exports: String = self.node.environment().into_iter().map(export).collect();
        let words: Vec<_> = arguments.iter().map(shell_word).collect();
        let script = format!(
            "#!/bin/sh\n# Written by ocx2.\n{exports}program=\"$OCX2_HOME/releases/current/ocx2\"\n\
             [ -x \"$program\" ] || program={}\nexec \"$program\" {}\n",
            shell_word(self.node.program()?),
            words.join(" ")
        );
        let path = self.folder.join(name);
        files::write(&path, script.as_bytes())?;
        fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).at(&path)?;
        Ok(path)
    }
}
