use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::surfaces::mcp::Server;
use crate::tools::setup::up::Nothing;
use crate::tools::{Call, Effect, Job, Need, Spec, Surface, Tool};

/// Serves the tools to an agent over MCP.
///
/// Outside a sandbox they are the caller's own. Inside one they are the bound tools of that turn.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mcp {
    /// List every tool, not just the everyday ones.
    pub all: bool,
}

impl Tool for Mcp {
    const SPEC: Spec = Spec::new("mcp", Job::SetUp, Need::Nothing, Effect::Reads)
        .on(&[Surface::Terminal, Surface::Inside]);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        Server::of(call, self.all).serve_standard_streams().map(|()| Nothing {})
    }
}
