//! The table of tools over MCP.

mod http;
mod listing;
pub(super) mod serve;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::tools::common::call::Call;
use crate::tools::common::row::{Row, Surface};
use crate::tools::common::table::Table;
use crate::tools::inside::granted;
use crate::turn::gate_socket::Answer;
use crate::turn::gateway;

/// Rows in an answer when the caller names no `limit`.
const SHORT: u32 = 20;

#[derive(Clone)]
pub(crate) struct Server {
    table: &'static Table,
    surface: Surface,
    repository: Option<String>,
    user: Option<String>,
    lists_all: bool,
}

impl Server {
    /// Serves whoever made `call`, and nobody else.
    pub(crate) fn of(call: &Call, lists_all: bool) -> Self {
        Self {
            table: call.table,
            surface: if call.surface == Surface::Inside { Surface::Inside } else { Surface::Mcp },
            repository: call.repository.clone(),
            user: call.user.clone(),
            lists_all,
        }
    }

    /// Makes a new call each time, so that it sees the hub and the caller's capabilities as they
    /// are now.
    fn caller(&self) -> Call<'static> {
        Call::new(self.table, self.surface, self.repository.clone(), self.user.clone())
    }

    fn tools(&self) -> Vec<rmcp::model::Tool> {
        let mut rows = self.table.offered(self.surface);
        rows.retain(|row| row.spec.name != "mcp");
        let is_default = |row: &Row| self.lists_all || row.spec.is_everyday;
        if self.surface == Surface::Inside {
            let granted = granted::ask().map(|granted| granted.tools).unwrap_or_default();
            let has_gateway = gateway::is_offered();
            rows.retain(|row| match row.spec.name.starts_with(gateway::PREFIX) {
                true => has_gateway,
                false => is_default(row) && granted.iter().any(|name| name == row.spec.name),
            });
        } else {
            // A hub that cannot be opened hides no tool: calling one then says what is wrong.
            let call = self.caller();
            let is_bounded = call.hub().is_ok();
            let is_allowed = |row: &Row| !is_bounded || call.require_need(row.spec.need).is_ok();
            rows.retain(|row| is_default(row) && is_allowed(row));
        }
        rows.into_iter().map(|row| listing::tool(row, self.surface)).collect()
    }

    fn answer(&self, row: &Row, mut arguments: Map<String, Value>) -> Result<Answer> {
        if (row.input)()["properties"].get("limit").is_some() {
            arguments.entry("limit").or_insert(SHORT.into());
        }
        self.caller().tool(row.spec.name, arguments.into())
    }

    /// Serves until the client closes standard input.
    fn serve_standard_streams(self) -> Result<()> {
        block_on(async {
            match self.serve(rmcp::transport::stdio()).await {
                Ok(running) => running.waiting().await.map(drop).map_err(broken),
                Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(broken(error)),
            }
        })
    }
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("MCP: {error}"), "let an MCP client start `ocx2 mcp`")
}

pub(super) fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A call that nobody waits for any more must not keep the process.
    runtime.shutdown_background();
    result
}

/// Runs work on a thread of its own, since tools block on the hub or at the gate.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ErrorData> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn result(answer: Result<Answer>) -> CallToolResult {
    match answer {
        Ok(Answer { json, text, .. }) => {
            let text = text.unwrap_or_else(|| json.to_string());
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = Some(json);
            result
        }
        Err(error) => {
            CallToolResult::error(vec![ContentBlock::text(json!({"error": error}).to_string())])
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ocx2", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let server = self.clone();
        off_thread(move || ListToolsResult::with_all_items(server.tools())).await
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = |error: Error| ErrorData::invalid_params(error.explained(), None);
        let (server, row) = (self.clone(), self.table.find(&request.name).map_err(unknown)?);
        let arguments = request.arguments.unwrap_or_default();
        // Inside a sandbox the command line has this tool too, but a server cannot serve itself.
        if row.spec.name == "mcp" {
            return Err(unknown(Error::refused("`mcp` is already running", "call another tool")));
        }
        off_thread(move || result(server.answer(row, arguments)).into()).await
    }
}
