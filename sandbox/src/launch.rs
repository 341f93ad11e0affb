//! Starts bubblewrap, and waits until the sandbox is ready.

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::channel::{self, Handles, MOST_LISTENERS, Order};
use crate::error::{ASK_DOCTOR, Attempt, Error, Result};
use crate::host_user::{Stage, host_owner};
use crate::layout::{Layout, or_default};
use crate::meter::Meter;
use crate::{Io, PROGRAM, Process, Sandbox, init, os};

/// Only a mount that hangs takes this long.
const LONGEST_START: Duration = Duration::from_secs(120);

const INSTALL: &str = "Install bubblewrap 0.8 or newer: `apt install bubblewrap`, `dnf install bubblewrap` or \
    `pacman -S bubblewrap`.";
const ALLOW_NAMESPACES: &str = "Allow unprivileged user namespaces. On Ubuntu, AppArmor blocks them while \
    kernel.apparmor_restrict_unprivileged_userns is 1: load the profile bwrap-userns-restrict, or any that grants \
    `userns` to bwrap. In a container, start it with `--security-opt seccomp=unconfined --security-opt \
    apparmor=unconfined --security-opt systempaths=unconfined`. Elsewhere, set user.max_user_namespaces above 0.";

/// Checks that bubblewrap is installed, without starting it.
pub fn require() -> Result<()> {
    bubblewrap().map(drop)
}

pub(crate) fn bubblewrap() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("bwrap"))
        .filter(|file| {
            fs::metadata(file).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
        })
        .find_map(|file| fs::canonicalize(file).ok())
        .ok_or_else(|| {
            Error::new("bwrap is not on PATH, and nothing runs without a sandbox", INSTALL)
        })
}

impl Sandbox {
    /// Starts `command`, whose first word is looked up on the `PATH` of [`Sandbox::env`].
    ///
    /// An error means that the sandbox could not be made. A program that cannot be started in it is an
    /// [`Ending`](crate::Ending).
    pub fn start(&self, command: &[String], io: Io) -> Result<Process> {
        self.check(command)?;
        let mut stage = Stage::new(host_owner());
        let mut bwrap = Command::new(stage.reach(&bubblewrap()?)?);
        let Layout { arguments, mut files, grants, scratch } = Layout::of(self, &mut stage)?;
        let (meter, cgroups) = Meter::new(self);
        let order = Order {
            command: command.to_vec(),
            env: self.env.clone(),
            workdir: or_default(&self.workdir, "/").into(),
            io,
            listen: self.listen.clone(),
            grants,
            scratch,
            cgroups: cgroups.iter().map(AsRawFd::as_raw_fd).collect(),
            most_tasks: meter.most_tasks(),
        };
        files.extend(cgroups);

        // No --die-with-parent: it follows one thread, and killing bubblewrap early strands its child. Instead init
        // starts nothing without an order, and leaves when the channel closes.
        let (channel, far_end) = UnixStream::pair().trying_to("make a socket pair")?;
        bwrap.args(arguments).args(["--", PROGRAM, init::FLAG]).env_clear().current_dir("/");
        bwrap.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::piped());
        os::detach(&mut bwrap);
        os::pass_on(&mut bwrap, files);
        self.overlays.iter().try_for_each(|overlays| overlays.enter_with(&mut bwrap))?;
        stage.enter_with(&mut bwrap);
        let child = bwrap.spawn().map_err(cannot_spawn)?;
        drop(bwrap);

        let mut running = Bubblewrap { child, channel };
        let handles = running.send_order(&order)?;
        Ok(Process::new(running, handles, io, self.limits, meter))
    }

    /// Plain bubblewrap with the same mounts and namespaces, for a benchmark to compare with. It is no safe sandbox.
    pub fn bare_command(&self, command: &[String]) -> Result<Command> {
        let layout = Layout::of(self, &mut Stage::new(None))?;
        let mut bwrap = Command::new(bubblewrap()?);
        bwrap.args(layout.arguments).arg("--").args(command).env_clear();
        os::pass_on(&mut bwrap, layout.files);
        Ok(bwrap)
    }

    fn check(&self, command: &[String]) -> Result<()> {
        if command.is_empty() {
            return Err(Error::new("the command is empty", "Name a program to run."));
        }
        if self.listen.len() > MOST_LISTENERS {
            let message = format!("a sandbox can be served on at most {MOST_LISTENERS} ports");
            return Err(Error::new(message, "Ask for fewer services."));
        }
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                let hint = "Give the variable a name with no `=`, and take out any NUL byte.";
                return Err(Error::new(format!("{name:?} cannot be put in an environment"), hint));
            }
        }
        Ok(())
    }
}

/// A running bubblewrap. Dropping it closes the channel, which ends the sandbox, and waits for that.
pub(crate) struct Bubblewrap {
    child: Child,
    pub channel: UnixStream,
}

impl Bubblewrap {
    fn send_order(&mut self, order: &Order) -> Result<Handles> {
        let reply = (|| {
            self.channel.set_read_timeout(Some(LONGEST_START))?;
            self.channel.set_write_timeout(Some(LONGEST_START))?;
            channel::send(&self.channel, order, &[])?;
            channel::receive::<Result<()>>(&self.channel)
        })();
        match reply {
            Ok((ready, list)) => {
                ready?;
                self.child.stderr = None;
                let handles = Handles::from_list(list, order).ok_or("some are missing");
                handles.trying_to("take the sandbox's descriptors")
            }
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
                let hint = "Check that every mounted path responds.";
                Err(Error::new("the sandbox did not start in time", hint))
            }
            Err(cause) => {
                let _ = self.channel.shutdown(Shutdown::Both);
                let mut said = Vec::new();
                let _ =
                    self.child.stderr.take().map(|errors| errors.take(4096).read_to_end(&mut said));
                match String::from_utf8_lossy(&said).trim() {
                    "" => Err(explain(&cause.to_string())),
                    said => Err(explain(said)),
                }
            }
        }
    }
}

impl Drop for Bubblewrap {
    fn drop(&mut self) {
        let _ = self.channel.shutdown(Shutdown::Both);
        let _ = self.child.wait();
    }
}

fn cannot_spawn(cause: std::io::Error) -> Error {
    match (host_owner(), cause.raw_os_error()) {
        (Some((uid, _)), Some(libc::EPERM | libc::EINVAL)) => Error::new(
            format!("cannot start bwrap as the unprivileged uid {uid}: {cause}"),
            format!("Run ocx2 as a plain user, or let root change to that uid. {ALLOW_NAMESPACES}"),
        ),
        _ => Error::new(format!("cannot start bwrap: {cause}"), ASK_DOCTOR),
    }
}

pub(crate) fn explain(complaint: &str) -> Error {
    const BLOCKED: &[&str] =
        &["namespace", "uid map", "gid map", "RTM_NEW", "mount proc", "make / slave"];
    let hint = if complaint.contains("Unknown option") {
        INSTALL
    } else if BLOCKED.iter().any(|sign| complaint.contains(sign)) {
        ALLOW_NAMESPACES
    } else if complaint.contains("Can't") {
        "Check that the sandbox's user may reach that path, and that a mount inside a read-only one has its place."
    } else {
        ASK_DOCTOR
    };
    Error::new(format!("the sandbox did not start: {complaint}"), hint)
}
