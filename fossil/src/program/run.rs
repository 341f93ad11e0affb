//! Runs `fossil` once, with a time limit and without the user's environment, home or checkout.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Error, Result};

/// The time allowed to a command that uses no network.
pub(crate) const QUICK: Duration = Duration::from_secs(300);

pub(crate) struct Run {
    command: Command,
    _home: Option<TempDir>,
}

impl Run {
    pub fn new(arguments: &[&str]) -> Result<Self> {
        let home = tempfile::Builder::new().prefix("ocx2-").tempdir()?;
        let mut command = Self::homeless(arguments)?.command;
        command.env("FOSSIL_HOME", home.path());
        Ok(Self { command, _home: Some(home) })
    }

    /// A run with no home folder, for the commands that never open Fossil's global settings.
    pub fn homeless(arguments: &[&str]) -> Result<Self> {
        let mut command = command(&find()?);
        command.args(arguments).arg("--nocgi");
        Ok(Self { command, _home: None })
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Passes these environment variables on to Fossil, if they are set.
    pub fn inherit(mut self, names: &[&str]) -> Self {
        self.command.envs(names.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        self
    }

    pub fn output(mut self, input: &[&[u8]], limit: Duration) -> Result<Output> {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = PathBuf::from(self.command.get_program());
        let mut child = self.command.spawn().map_err(|error| Error::from(error).at(&program))?;
        let pid = Pid::from_raw(child.id() as i32);
        let (finished, watched) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                watched.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout)
                    && kill(pid, Signal::SIGKILL).is_ok()
            });
            if let Some(mut pipe) = child.stdin.take() {
                // If Fossil stops reading, its output says why.
                let _ = input.iter().try_for_each(|part| pipe.write_all(part));
            }
            let output = child.wait_with_output();
            drop(finished);
            if watchdog.join().unwrap_or(false) {
                let message = format!("fossil did not finish in {} s", limit.as_secs());
                return Err(Error::unavailable(
                    message,
                    "check the hub and the disk, then try again",
                ));
            }
            Ok(output?)
        })
    }

    /// Gives what Fossil printed, or an error unless it exits with 0.
    pub fn succeed(self, input: &[&[u8]], limit: Duration) -> Result<String> {
        let Output { status, stdout, stderr } = self.output(input, limit)?;
        let said = String::from_utf8_lossy(&[stderr, stdout].concat()).into_owned();
        if status.success() {
            return Ok(said);
        }
        Err(Error::diagnose(&format!("fossil failed ({status}): {said}")))
    }
}

pub(super) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    // Hooks are shell lines, and they need a PATH.
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
    command
}

pub(super) fn find() -> Result<PathBuf> {
    // A CGI program is given no PATH.
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let runs = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join("fossil")).find(runs).ok_or_else(|| {
        Error::unavailable(
            "the program `fossil` is not on PATH",
            "install Fossil 2.21 or later, for example with `sudo apt-get install fossil`",
        )
    })
}
