//! The tool `mcp`, which starts the MCP server.

use std::net::TcpListener;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Server;
use crate::base::error::{Error, Result};
use crate::surfaces::web;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Surface, Tool};
use crate::tools::common::views::Nothing;

/// Serves the tools to an agent over MCP.
///
/// Outside a sandbox they are the caller's own. Inside one they are those that the turn's run grants.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Mcp {
    /// List every tool, not just the everyday ones.
    pub all: bool,
    /// Serve streamable HTTP on this port of 127.0.0.1, and print its URL and bearer token.
    /// 0 picks a port.
    pub port: Option<u16>,
}

impl Tool for Mcp {
    const SPEC: Spec = Spec::new("mcp", HelpGroup::SetUp, Need::Nothing, Effect::Reads)
        .on(&[Surface::Terminal, Surface::Inside])
        .terminal_only(&["port"]);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let server = Server::of(call, self.all);
        let Some(port) = self.port else {
            return server.serve_standard_streams().map(|()| Nothing {});
        };
        let listener = TcpListener::bind(("127.0.0.1", port)).map_err(|error| {
            Error::unavailable(format!("port {port}: {error}"), "name another, or 0 for any")
        })?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        // The token is the same at each start, so that a client is set up once.
        let token = web::token_signer(call.hub()?)?.lasting(&["mcp", &call.user()?]);
        match call.is_json {
            true => println!("{}", json!({"url": url, "token": token})),
            false => println!("url: {url}\ntoken: {token}"),
        }
        server.serve_http(listener, &token).map(|()| Nothing {})
    }
}
