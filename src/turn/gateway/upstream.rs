//! One plugin's MCP server: a sandbox of its own, and an MCP client on its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use ocx2_sandbox::Stream;
use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation, ProtocolVersion};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::base::error::{Error, Kind, Result};
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, describe};

const ANSWER_TIME: Duration = Duration::from_secs(120);
const LINE_BYTES: usize = 16 << 20;
const MOST_PAGES: usize = 100;

/// The server's sandbox, which another thread may end while a call waits on it.
pub(crate) struct Confined {
    sandbox: Arc<RunSandbox>,
    thread: JoinHandle<String>,
}

/// The client. Only a session that calls a server pays for an async runtime.
pub(crate) struct Upstream {
    runtime: Arc<Runtime>,
    server: Peer<RoleClient>,
    pub tools: Vec<Value>,
}

impl Confined {
    /// Returns once every process is gone, with how the server ended.
    pub(crate) fn end(self) -> String {
        self.sandbox.interrupt("the turn is over".into());
        self.thread.join().unwrap_or_default()
    }
}

/// Starts the sandbox's own process, with `home` as its HOME, and gives the socket that talks to it.
pub(crate) fn start(sandbox: RunSandbox, home: PathBuf) -> Result<(Confined, UnixStream)> {
    let (sandbox, (ours, theirs)) = (Arc::new(sandbox), UnixStream::pair()?);
    let own = sandbox.clone();
    let thread = std::thread::spawn(move || {
        let ending = serve(&own, &home, &theirs).unwrap_or_else(|it| it.message);
        let _ = theirs.shutdown(Shutdown::Both);
        ending
    });
    Ok((Confined { sandbox, thread }, ours))
}

fn serve(sandbox: &RunSandbox, home: &Path, mut client: &UnixStream) -> Result<String> {
    let (tree, run) = (sandbox.unit_folder.tree(), &sandbox.run);
    let mut sandboxed =
        SandboxCommand::new(&run.process.command, &tree, home, &run.sandbox.network);
    sandboxed.is_process = true;
    let mut requests = BufReader::new(client.try_clone()?).lines();
    let mut started = sandbox.start(sandboxed)?;
    if let Some(mut input) = started.process.input.take() {
        // A server that does not read must not hold up whoever calls it.
        std::thread::spawn(move || requests.try_for_each(|line| writeln!(input, "{}", line?)));
    }
    let mut errors = Log::default();
    let (ending, _) = started.wait(|stream, bytes| match stream {
        Stream::Err => errors.push(bytes),
        _ => client.write_all(bytes).unwrap_or_default(),
    })?;
    Ok(format!("it {}. {}", describe(&ending), errors.tail()).trim_end().into())
}

impl Upstream {
    /// Greets the server, and lists those of its tools that are `wanted`; with none named, all.
    pub(crate) fn connect(socket: UnixStream, wanted: &[String]) -> Result<Self> {
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let own = Implementation::new("ocx2", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(Default::default(), own)
            .with_protocol_version(ProtocolVersion::V_2025_06_18);
        socket.set_nonblocking(true)?;
        let client = in_time(&runtime, async {
            let (from, to) = tokio::net::UnixStream::from_std(socket)?.into_split();
            let transport = AsyncRwTransport::new_client(from, to).with_max_line_length(LINE_BYTES);
            rmcp::service::serve_client(config, transport).await.map_err(lost)
        })??;
        let (server, driver) = (client.peer().clone(), runtime.clone());
        // The client also reads between calls, so that a server that talks is never held up.
        std::thread::spawn(move || drop(driver.block_on(client.waiting())));
        let listed = in_time(&runtime, server.list_all_tools_with_max_pages(MOST_PAGES))?;
        let mut tools = listed.map_err(lost)?.items;
        tools.retain(|tool| wanted.is_empty() || wanted.iter().any(|name| *name == tool.name));
        Ok(Self { runtime, server, tools: tools.iter().map(|tool| json!(tool)).collect() })
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let asked = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(serde_json::from_value(arguments).unwrap_or_default());
        match in_time(&self.runtime, self.server.call_tool(asked))? {
            Ok(result) => Ok(json!(result)),
            Err(ServiceError::McpError(error)) => Err(Error::failed(
                format!("the server said: {:.2000}", error.message),
                "`gateway-describe` gives the tool's arguments",
            )),
            Err(error) => Err(lost(error)),
        }
    }
}

fn in_time<T>(runtime: &Runtime, work: impl Future<Output = T>) -> Result<T> {
    let done = runtime.block_on(async { tokio::time::timeout(ANSWER_TIME, work).await });
    done.map_err(|_| lost(format!("{} s have passed", ANSWER_TIME.as_secs())))
}

fn lost(why: impl ToString) -> Error {
    let message = format!("no answer came ({:.2000})", why.to_string());
    Error::unavailable(message, "call again, which starts the server anew")
}

/// Whether the error says that the server has ended, or has stopped answering.
pub(crate) fn is_lost(error: &Error) -> bool {
    error.kind == Kind::Unavailable
}
