//! The tools that need no hub.

use ocx2_protocol::reference;
use ocx2_protocol::values::NODE_VALUES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cli::parser;
use crate::base::error::Result;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Surface, Tool};
use crate::tools::common::views::{ToolView, tools_on};

const ANYWHERE: &[Surface] = &[Surface::Terminal, Surface::Web, Surface::Mcp, Surface::Inside];

/// Lists the tools, or explains one.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Help {
    /// A tool's name, or `protocol` for the messages; with `--json`, their JSON Schema.
    pub tool: Option<String>,
    /// List every tool, not just those of daily use.
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Helped {
    #[serde(flatten)]
    json: Map<String, Value>,
    #[serde(skip)]
    text: String,
}

fn overview(call: &Call, is_short: bool) -> String {
    let mut rows = call.table.offered(call.surface);
    let more = format!("`ocx2 help --all` lists all {} tools.\n", rows.len());
    rows.retain(|row| row.spec.is_on_first_page || !is_short);
    let tools: Vec<_> = rows.into_iter().map(ToolView::of).collect();
    let about = env!("CARGO_PKG_DESCRIPTION");
    let mut text =
        format!("{about}.\n\nUsage: ocx2 TOOL [-R FILE|URL] [--user LOGIN] [--json] …\n");
    for group in tools.chunk_by(|one, other| one.job == other.job) {
        text +=
            &format!("\n{}\n", json!(group[0].job).as_str().unwrap_or_default().replace('-', " "));
        text.extend(group.iter().map(|tool| format!("  {:<11} {}\n", tool.name, tool.about)));
    }
    let more = if is_short { more.as_str() } else { "" };
    format!(
        "{text}\n{more}`ocx2 help TOOL` explains one tool, and `ocx2 help protocol` the messages."
    )
}

impl Tool for Help {
    const SPEC: Spec = Spec::new("help", HelpGroup::See, Need::Nothing, Effect::Reads)
        .on(ANYWHERE)
        .words(&["tool"])
        .terminal_only(&["all"]);
    type Output = Helped;

    fn run(self, call: &Call) -> Result<Helped> {
        let (json, text) = match self.tool.as_deref() {
            None => {
                let is_short = call.surface == Surface::Terminal && !self.all;
                (json!({"tools": tools_on(call)}), overview(call, is_short))
            }
            Some("protocol") => (reference::schema(), reference::page(&NODE_VALUES)),
            Some(name) => {
                let row = call.table.find(name)?;
                let mut json = json!(ToolView::of(row));
                (json["input"], json["output"]) = (row.input_on(call.surface), (row.output)());
                (json, parser::command(row).render_long_help().to_string())
            }
        };
        Ok(Helped { json: serde_json::from_value(json)?, text })
    }

    fn show(helped: &Helped) -> Option<String> {
        Some(helped.text.clone())
    }
}

/// Gives your text back, to test the command line, the web or MCP.
#[derive(Deserialize, Serialize, JsonSchema)]
pub(crate) struct Echo {
    /// Any text.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
}

impl Tool for Echo {
    const SPEC: Spec = Spec::new("echo", HelpGroup::See, Need::Nothing, Effect::Reads)
        .on(ANYWHERE)
        .words(&["text"]);
    type Output = Self;

    fn run(self, _: &Call) -> Result<Self> {
        Ok(self)
    }

    fn show(echo: &Self) -> Option<String> {
        Some(echo.text.clone())
    }
}
