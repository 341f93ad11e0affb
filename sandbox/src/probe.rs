//! What this host can enforce, found by trying it.

use std::process::{Command, Stdio};

use crate::error::{ASK_DOCTOR, Attempt, Error, Result};
use crate::{Ending, Io, Limits, Process, Sandbox, file_rules, launch};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub code: &'static str,
    pub ok: bool,
    pub detail: String,
    /// The next step; empty if all is well.
    pub fix: String,
}

/// Starts a few short sandboxes and says what works. It stops at the first failure that the rest
/// depend on.
pub fn probe() -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |code, result: Result<String>| {
        let ok = result.is_ok();
        let (detail, fix) = result
            .map_or_else(|error| (error.message, error.hint), |detail| (detail, String::new()));
        findings.push(Finding { code, ok, detail, fix });
        ok
    };
    if note("bwrap", bubblewrap())
        && note("user-namespaces", namespaces())
        && note("sandbox", confinement())
    {
        note("landlock", landlock());
        note("seccomp", seccomp());
        let unset = Limits::default();
        for (code, name, limits) in [
            ("limit-cpu", "cpu_seconds", Limits { cpu_seconds: Some(60), ..unset }),
            ("limit-memory", "memory_bytes", Limits { memory_bytes: Some(256 << 20), ..unset }),
            ("limit-processes", "processes", Limits { processes: Some(16), ..unset }),
        ] {
            note(code, measured(name, limits));
        }
        note("limit-output", output());
    }
    findings
}

fn bubblewrap() -> Result<String> {
    let path = launch::bubblewrap()?;
    let said = Command::new(&path).arg("--version").env_clear().output().trying_to("run bwrap")?;
    Ok(format!("{} at {}", String::from_utf8_lossy(&said.stdout).trim(), path.display()))
}

fn namespaces() -> Result<String> {
    let mut bwrap = Sandbox::default().bare_command(&["/bin/true".into()])?;
    let ran = bwrap.stdin(Stdio::null()).output().trying_to("run bwrap")?;
    if !ran.status.success() {
        return Err(launch::explain(String::from_utf8_lossy(&ran.stderr).trim()));
    }
    Ok("bwrap can make namespaces".into())
}

fn confinement() -> Result<String> {
    expect_status("^CapEff:.0*$", "a sandbox keeps capabilities")?;
    let uid = crate::host_owner().map_or_else(|| nix::unistd::geteuid().as_raw(), |(uid, _)| uid);
    Ok(format!("a sandbox starts, with no capabilities, as host uid {uid}"))
}

/// Says how much of Landlock this kernel has. It has some, since no sandbox starts without it.
fn landlock() -> Result<String> {
    let version = file_rules::version();
    let scopes = match version {
        ..6 => {
            "files only; with the host's network, its abstract sockets are in reach before Linux 6.12"
        }
        6..9 => "files, signals and abstract sockets",
        _ => "files, signals and all Unix sockets",
    };
    Ok(format!("version {version} was applied: {scopes}"))
}

fn seccomp() -> Result<String> {
    expect_status("^Seccomp:.2$", "a sandbox has no seccomp filter")?;
    Ok("the filter was applied".into())
}

fn measured(name: &str, limits: Limits) -> Result<String> {
    let process = start(limits, ":")?;
    let mechanism = process.meter.mechanism(name).unwrap_or_default();
    ends(process, Ending::Exited(0), &format!("{name} cannot be held by {mechanism}"))?;
    Ok(format!("{name} is held by {mechanism}"))
}

fn output() -> Result<String> {
    let process = start(Limits { output_bytes: Some(1), ..Limits::default() }, "echo 12")?;
    ends(process, Ending::OverLimit("output_bytes", 1), "output_bytes is not held")?;
    Ok("output_bytes, seconds, idle_seconds and disk_bytes are held by ocx2 itself".into())
}

/// Fails unless a line of a sandboxed process's status matches `pattern`.
fn expect_status(pattern: &str, otherwise: &str) -> Result<()> {
    let script = format!("grep -q '{pattern}' /proc/self/status");
    ends(start(Limits::default(), &script)?, Ending::Exited(0), otherwise)
}

fn start(limits: Limits, script: &str) -> Result<Process> {
    let command = ["/bin/sh", "-c", script].map(String::from);
    Sandbox { limits, ..Sandbox::default() }.start(&command, Io::Pipes)
}

fn ends(process: Process, expected: Ending, otherwise: &str) -> Result<()> {
    match process.wait(|_, _| ())? {
        ending if ending == expected => Ok(()),
        ending => Err(Error::new(format!("{otherwise} ({ending:?})"), ASK_DOCTOR)),
    }
}
