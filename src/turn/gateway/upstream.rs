//! One plugin's MCP server: a sandbox of its own, and JSON-RPC over its standard input and output.

use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ocx2_sandbox::Stream;
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, describe};

const PROTOCOL: &str = "2025-06-18";
const ANSWER_TIME: Duration = Duration::from_secs(120);
const LINE_BYTES: usize = 16 << 20;
const MOST_PAGES: usize = 100;
/// Messages that wait to be read. What a server says beyond that between calls is dropped.
const WAITING_MESSAGES: usize = 256;

/// The server's sandbox, which another thread may end while a call waits on it.
pub struct Confined {
    sandbox: Arc<RunSandbox>,
    thread: JoinHandle<String>,
}

pub struct Upstream {
    requests: Sender<String>,
    messages: Receiver<Value>,
    last_id: u64,
    /// It has ended, or stopped answering.
    pub is_lost: bool,
    pub tools: Vec<Value>,
}

impl Confined {
    /// Returns once every process is gone, with how the server ended.
    pub fn end(self) -> String {
        self.sandbox.interrupt("the turn is over".into());
        self.thread.join().unwrap_or_default()
    }
}

/// Starts the sandbox's own process, with `home` as its HOME.
pub fn start(sandbox: RunSandbox, home: std::path::PathBuf) -> (Confined, Upstream) {
    let sandbox = Arc::new(sandbox);
    let ((requests, to_write), (heard, messages)) =
        (mpsc::channel(), mpsc::sync_channel(WAITING_MESSAGES));
    let own = sandbox.clone();
    let thread = std::thread::spawn(move || {
        serve(&own, &home, to_write, &heard).unwrap_or_else(|it| it.message)
    });
    (
        Confined { sandbox, thread },
        Upstream { requests, messages, last_id: 0, is_lost: false, tools: Vec::new() },
    )
}

fn serve(
    sandbox: &RunSandbox,
    home: &std::path::Path,
    to_write: Receiver<String>,
    heard: &SyncSender<Value>,
) -> Result<String> {
    let tree = sandbox.unit_folder.tree();
    let mut job = SandboxCommand::new(
        &sandbox.run.process.command,
        &tree,
        home,
        &sandbox.run.sandbox.network,
    );
    job.is_process = true;
    let mut started = sandbox.start(job)?;
    if let Some(mut input) = started.process.input.take() {
        // A server that does not read must not hold up whoever calls it.
        std::thread::spawn(move || {
            to_write.iter().try_for_each(|line| input.write_all(line.as_bytes()))
        });
    }
    let (mut line, mut errors) = (Vec::new(), Log::default());
    let (ending, _) = started.wait(|stream, bytes| {
        if stream == Stream::Err {
            return errors.push(bytes);
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            if line.len() > LINE_BYTES {
                errors.push(format!("\nA message is over {} MiB.", LINE_BYTES >> 20).as_bytes());
                sandbox.interrupt("its message is too long".into());
                line.clear();
            } else if piece.ends_with(b"\n") {
                let message = serde_json::from_slice::<Value>(&std::mem::take(&mut line));
                // Notifications have no id, and nothing here waits for one.
                if let Some(message) = message.ok().filter(|it| it.get("id").is_some()) {
                    let _ = heard.try_send(message);
                }
            }
        }
    })?;
    Ok(format!("it {}. {}", describe(&ending), errors.tail()).trim_end().into())
}

impl Upstream {
    pub fn greet(&mut self) -> Result<()> {
        let client = json!({"name": "ocx2", "version": env!("CARGO_PKG_VERSION")});
        self.ask(
            "initialize",
            json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client}),
        )?;
        self.send(json!({"method": "notifications/initialized"}));
        let mut from = json!({});
        for _ in 0..MOST_PAGES {
            let page = self.ask("tools/list", from)?;
            self.tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            let Some(cursor) = page["nextCursor"].as_str() else { break };
            from = json!({"cursor": cursor});
        }
        Ok(())
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // A server that is gone shows as an answer that never comes.
        let _ = self.requests.send(format!("{message}\n"));
    }

    pub fn ask(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": parameters}));
        let deadline = Instant::now() + ANSWER_TIME;
        loop {
            let next =
                self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let mut message = next.map_err(|why| {
                self.is_lost = true;
                let why = match why {
                    RecvTimeoutError::Timeout => {
                        format!("no answer came in {} s", ANSWER_TIME.as_secs())
                    }
                    RecvTimeoutError::Disconnected => "no answer came".into(),
                };
                Error::unavailable(why, "call again, which starts the server anew")
            })?;
            match (message["method"].as_str(), message.get("error")) {
                (Some("ping"), _) => self.send(json!({"id": message["id"], "result": {}})),
                (Some(_), _) => {
                    let error = json!({"code": -32601, "message": "the gateway only calls tools"});
                    self.send(json!({"id": message["id"], "error": error}));
                }
                _ if message["id"] != self.last_id => {}
                (None, Some(error)) => {
                    let said = format!(
                        "the server said: {:.2000}",
                        error["message"].as_str().unwrap_or_default()
                    );
                    return Err(Error::failed(
                        said,
                        "`gateway-describe` gives the tool's arguments",
                    ));
                }
                (None, None) => return Ok(message["result"].take()),
            }
        }
    }
}
