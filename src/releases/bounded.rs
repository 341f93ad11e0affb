//! Runs a program that may be broken in any way. It gets a time limit, and no pipe on which it
//! could hang.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::base::error::{AtPath, Error, Result};
use crate::base::threads::wait_until;

pub(super) const LIMIT: Duration = Duration::from_secs(120);
const OUTPUT_BYTES: u64 = 4 << 20;

pub(crate) struct Ran {
    /// The exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Result<Ran> {
    let (mut given, out, err) =
        (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    given.write_all(input).and_then(|()| given.rewind())?;
    command.stdin(given).stdout(out.try_clone()?).stderr(err.try_clone()?).process_group(0);
    let mut child = command.spawn().at(command.get_program())?;
    if !wait_until(LIMIT, || !matches!(child.try_wait(), Ok(None))) {
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        child.wait()?;
        let program = command.get_program().display();
        let message = format!("{program} did not end in {} s", LIMIT.as_secs());
        return Err(Error::unavailable(message, "run it by hand to see where it stops"));
    }
    let text = |mut file: std::fs::File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Ran { code: child.wait()?.code(), out: text(out)?, err: text(err)? })
}

/// What an ocx2 at this path says its version is.
pub(super) fn version_of(program: &std::path::Path) -> Option<String> {
    let ran = run(Command::new(program).arg("--version").env_clear(), b"").ok()?;
    ran.out.trim().strip_prefix("ocx2 ").filter(|_| ran.code == Some(0)).map(Into::into)
}
