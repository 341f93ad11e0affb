//! One shell line for an agent that has no shell of its own. It runs inside the agent's sandbox.

use std::io::{PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use ocx2_protocol::values::TREE;

use super::granted;
use crate::base::threads::{locked, wait_until};
use crate::tools::common::prelude::*;

const USUAL_SECONDS: u64 = 120;
/// Below the templates' `limits.idle_seconds`, so that a silent command does not end the turn.
const MOST_SECONDS: u64 = 600;
const FIRST_BYTES: usize = 4000;
const LAST_BYTES: usize = 12_000;

/// Runs a shell command in the project's folder, such as one test or a formatter.
///
/// The command gets no input. Whatever it starts in the background is stopped when it ends. Of a
/// long output, the first 4,000 and the last 12,000 bytes are kept.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Shell {
    /// A line for `sh`.
    pub command: String,
    /// The time limit. Default: 120. At most 600.
    pub seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Finished {
    /// Null if the command was stopped.
    pub exit_code: Option<i32>,
    /// What it wrote to standard output and standard error.
    pub text: String,
}

impl Tool for Shell {
    const SPEC: Spec = Spec::new("sh", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(&[Surface::Inside])
        .for_small_models()
        .words(&["command"]);
    type Output = Finished;

    fn run(self, _: &Call) -> Result<Finished> {
        granted::require(Self::SPEC.name)?;
        let seconds = self.seconds.unwrap_or(USUAL_SECONDS);
        if !(1..=MOST_SECONDS).contains(&seconds) {
            let message = format!("`seconds` must be from 1 to {MOST_SECONDS}");
            return Err(Error::bad_input(message, "correct the call"));
        }
        let (pipe, writer) = std::io::pipe()?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", &self.command])
            .current_dir(TREE)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let output = Arc::new(Mutex::new(Output::default()));
        let filled = output.clone();
        let reader = std::thread::spawn(move || Output::fill(&filled, pipe));
        let has_ended =
            wait_until(Duration::from_secs(seconds), || !matches!(child.try_wait(), Ok(None)));
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        let status = child.wait()?;
        // A process that left the group may hold the pipe open until the turn ends.
        wait_until(Duration::from_secs(2), || reader.is_finished());
        let mut text = locked(&output).text();
        if !has_ended {
            text += &format!("\n[stopped at the time limit of {seconds} s]");
        } else if status.code().is_none() {
            text += &format!("\n[ended by {status}]");
        }
        Ok(Finished { exit_code: status.code(), text })
    }

    fn show(finished: &Finished) -> Option<String> {
        Some(finished.text.clone())
    }

    fn failure(finished: &Finished) -> Option<Kind> {
        (finished.exit_code != Some(0)).then_some(Kind::Failed)
    }
}

/// The start and the end of an output of any length.
#[derive(Default)]
struct Output {
    kept: Vec<u8>,
    left_out: usize,
}

impl Output {
    fn fill(output: &Mutex<Self>, mut pipe: PipeReader) {
        let mut block = vec![0; 64 << 10];
        while let Ok(read @ 1..) = pipe.read(&mut block) {
            let mut output = locked(output);
            output.kept.extend_from_slice(&block[..read]);
            let excess = output.kept.len().saturating_sub(FIRST_BYTES + LAST_BYTES);
            if excess > 0 {
                output.kept.drain(FIRST_BYTES..FIRST_BYTES + excess);
                output.left_out += excess;
            }
        }
    }

    fn text(&self) -> String {
        let text = String::from_utf8_lossy;
        if self.left_out == 0 {
            return text(&self.kept).into_owned();
        }
        let (first, last) = self.kept.split_at(FIRST_BYTES);
        format!("{}\n[{} bytes left out]\n{}", text(first), self.left_out, text(last))
    }
}
