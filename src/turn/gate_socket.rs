//! A socket from a sandbox to its gate. Whoever holds it is that unit and no other. One line of
//! JSON each way: `{"tool", "args"}`, then `{"ok"}` or `{"error"}`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use ocx2_protocol::run::Run;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Turn;
use crate::base::error::{AtPath, Error, Kind, Result};
use crate::base::threads::locked;
use crate::confine::live;
use crate::secrets::calls;

pub const SOCKET: &str = "gate.sock";
pub(super) const INSIDE: &str = "/run/ocx2/gate";
const REQUEST_BYTES: u64 = 8 << 20;
const TOOL_NAME_BYTES: usize = 200;
const CALLS_AT_ONCE: usize = 16;

/// The tools that a sandbox can call. They stand in a higher layer, so whoever starts a turn passes them.
pub(crate) trait GateTools: Sync {
    fn has(&self, name: &str) -> bool;
    /// What a helper may call when its `process.tools` names nothing.
    fn for_helpers(&self) -> Vec<String>;
    fn answer(&'static self, turn: &Turn, tool: &str, arguments: Value) -> Result<Answer>;
}

/// Fails if the run grants a tool that does not exist.
pub(crate) fn require_known_tools(tools: &dyn GateTools, run: &Run) -> Result<()> {
    let others = run.escalate.iter().chain(run.handoff.values()).map(|it| &it.process);
    let mut granted = others.chain([&run.process]).flat_map(|it| it.tools.iter().flatten());
    let Some(name) = granted.find(|name| !tools.has(name)) else { return Ok(()) };
    let message = format!("`process.tools`: a sandbox has no tool `{name}`");
    Err(Error::bad_input(message, "correct it; `ocx2 help` lists the tools"))
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    tool: String,
    args: Value,
}

impl Request {
    pub fn decode(line: &[u8]) -> Result<Self> {
        let request: Self = serde_json::from_slice(line)?;
        if request.tool.len() > TOOL_NAME_BYTES {
            return Err(Error::bad_input("there is no such tool", "`ocx2 help` lists them"));
        }
        Ok(request)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Ok(Answer),
    Error(Error),
}

/// Whether this process is in a turn's sandbox.
pub(crate) fn is_inside() -> bool {
    Path::new(INSIDE).exists()
}

/// From inside a sandbox: calls a tool at the gate.
pub(crate) fn call(tool: &str, args: Value) -> Result<Answer> {
    let mut gate = UnixStream::connect(INSIDE).at(INSIDE)?;
    let request = serde_json::to_string(&Request { tool: tool.into(), args })?;
    if request.len() as u64 >= REQUEST_BYTES {
        let message = format!("a call may hold {} MiB", REQUEST_BYTES >> 20);
        return Err(Error::bad_input(message, "send less"));
    }
    writeln!(gate, "{request}")?;
    let mut line = String::new();
    BufReader::new(gate).read_line(&mut line)?;
    match serde_json::from_str(&line) {
        Ok(Reply::Ok(value)) => Ok(value),
        Ok(Reply::Error(error)) => Err(error),
        Err(_) => {
            Err(Error::unavailable("the turn's session did not answer the call", "try again"))
        }
    }
}

pub(crate) fn serve(turn: &Turn, listener: &UnixListener) {
    let at_work = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for caller in live::callers(listener) {
            if at_work.fetch_add(1, Ordering::SeqCst) >= CALLS_AT_ONCE {
                at_work.fetch_sub(1, Ordering::SeqCst);
                continue;
            }
            scope.spawn(move || {
                let reply = answer(turn, &caller).map_or_else(Reply::Error, Reply::Ok);
                let reply = turn.sandbox.redactor().text(&json!(reply).to_string());
                at_work.fetch_sub(1, Ordering::SeqCst);
                let _ = (&caller).write_all(format!("{reply}\n").as_bytes());
            });
        }
    });
}

fn answer(turn: &Turn, caller: &UnixStream) -> Result<Answer> {
    let mut line = Vec::new();
    BufReader::new(caller.take(REQUEST_BYTES)).read_until(b'\n', &mut line)?;
    let mut request = Request::decode(&line)?;
    turn.sandbox.touch();
    // Whatever a tool then stores or posts is free of secrets, a lent sign-in's included.
    turn.sandbox.redactor().json(&mut request.args);
    calls::add(locked(&turn.calls).get_or_insert_default(), &request.tool, &request.args)?;
    turn.tools.answer(turn, &request.tool, request.args)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub json: Value,
    /// The answer as text. `None` leaves the layout to the surface.
    pub text: Option<String>,
    pub failure: Option<Kind>,
}
