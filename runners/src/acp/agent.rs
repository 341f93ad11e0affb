//! An agent's process, and the JSON-RPC messages on its standard input and output.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{decode, head};

const LINE_BYTES: u64 = 32 << 20;
const SHOWN_BYTES: usize = 200;
/// How often a silent agent is looked at. Its output can stay open after it has exited.
const POLL: Duration = Duration::from_millis(500);
/// The time that an agent has to save its conversation and exit, once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

pub struct Agent {
    child: Child,
    outgoing: Option<Sender<String>>,
    incoming: Receiver<Result<Value, String>>,
}

impl Agent {
    /// Each pipe has a thread, so that an agent that stops reading blocks nothing.
    pub fn start(program: &str, arguments: &[String]) -> io::Result<Self> {
        let ((stdin, mut input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let child = Command::new(program).args(arguments).stdin(stdin).stdout(stdout).spawn()?;
        let (outgoing, lines) = mpsc::channel::<String>();
        thread::spawn(move || lines.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        let (messages, incoming) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            std::iter::from_fn(|| read(&mut output)).try_for_each(|it| messages.send(it)).ok();
        });
        Ok(Self { child, outgoing: Some(outgoing), incoming })
    }

    /// An agent that has gone is noticed by the next `receive`.
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if let Some(outgoing) = &self.outgoing {
            outgoing.send(format!("{message}\n")).ok();
        }
    }

    /// The next message, or `None` if there is none just now. An error says what the agent did.
    pub fn receive(&mut self) -> Result<Option<Value>, String> {
        match self.incoming.recv_timeout(POLL) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) if matches!(self.child.try_wait(), Ok(None)) => Ok(None),
            // Its last line may have come since that wait.
            Err(_) => match self.incoming.recv_timeout(POLL) {
                Ok(message) => message.map(Some),
                Err(_) => Err(match self.await_exit() {
                    Some(status) => format!("ended ({status})"),
                    None => "closed its output".into(),
                }),
            },
        }
    }

    /// Gives it `GRACE` to exit.
    fn await_exit(&mut self) -> Option<ExitStatus> {
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(20));
        }
        self.child.try_wait().ok()?
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.outgoing = None;
        self.await_exit();
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// The next line that is not blank, or `None` at the end.
fn read(output: &mut impl BufRead) -> Option<Result<Value, String>> {
    loop {
        let mut line = Vec::new();
        let length = output.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        if length == 0 {
            return None;
        }
        if length as u64 == LINE_BYTES {
            return Some(Err(format!("printed a line of more than {} MiB", LINE_BYTES >> 20)));
        }
        let line = decode(&line);
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        let is_message = |it: &Value| {
            it["method"].is_string() || it.get("result").is_some() || it["error"].is_object()
        };
        let shown = head(line, SHOWN_BYTES);
        let other = || format!("printed {shown:?}, which is not the Agent Client Protocol");
        return Some(serde_json::from_str(line).ok().filter(is_message).ok_or_else(other));
    }
}
