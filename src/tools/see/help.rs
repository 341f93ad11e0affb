//! The tools that need no hub.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::protocol::reference;
use crate::tools::{self, Call, Effect, Job, Need, Row, Spec, Surface, Tool};
use crate::turn::values::NODE_VALUES;

const ANYWHERE: &[Surface] = &[Surface::Terminal, Surface::Web, Surface::Mcp, Surface::Inside];

#[derive(Serialize, JsonSchema)]
pub struct ToolView {
    pub name: &'static str,
    pub job: Job,
    pub about: String,
    pub surfaces: &'static [Surface],
}

impl ToolView {
    fn of(row: &Row) -> Self {
        Self {
            name: row.spec.name,
            job: row.spec.job,
            about: row.about(),
            surfaces: row.spec.surfaces,
        }
    }
}

pub fn offered(surface: Surface) -> Vec<ToolView> {
    tools::offered(surface).into_iter().map(ToolView::of).collect()
}

/// Lists the tools, or explains one.
#[derive(Deserialize, JsonSchema)]
pub struct Help {
    /// A tool's name, or `protocol` for the messages; with `--json`, their JSON Schema.
    pub tool: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Helped {
    #[serde(flatten)]
    json: Map<String, Value>,
    #[serde(skip)]
    text: String,
}

fn overview(tools: &[ToolView]) -> String {
    let mut text = format!(
        "{}.\n\nUsage: ocx2 TOOL [-R FILE|URL] [--user LOGIN] [--json] …\n",
        env!("CARGO_PKG_DESCRIPTION")
    );
    for group in tools.chunk_by(|one, other| one.job == other.job) {
        text +=
            &format!("\n{}\n", json!(group[0].job).as_str().unwrap_or_default().replace('-', " "));
        text.extend(group.iter().map(|tool| format!("  {:<11} {}\n", tool.name, tool.about)));
    }
    text + "\n`ocx2 help TOOL` explains one, and `ocx2 help protocol` the messages."
}

impl Tool for Help {
    const SPEC: Spec =
        Spec::new("help", Job::See, Need::Nothing, Effect::Reads).on(ANYWHERE).words(&["tool"]);
    type Output = Helped;

    fn run(self, call: &Call) -> Result<Helped> {
        let (json, text) = match self.tool.as_deref() {
            None => {
                let tools = offered(call.surface);
                (json!({"tools": tools}), overview(&tools))
            }
            Some("protocol") => (reference::schema(), reference::page(&NODE_VALUES)),
            Some(name) => {
                let row = tools::find(name)?;
                let mut json = json!(ToolView::of(row));
                (json["input"], json["output"]) = (row.input_on(call.surface), (row.output)());
                (json, crate::cli::parser::command(row).render_long_help().to_string())
            }
        };
        Ok(Helped { json: serde_json::from_value(json)?, text })
    }

    fn show(helped: &Helped) -> Option<String> {
        Some(helped.text.clone())
    }
}

/// Gives your text back, to try a surface.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Echo {
    /// Any text.
    #[serde(default)]
    pub text: String,
}

impl Tool for Echo {
    const SPEC: Spec =
        Spec::new("echo", Job::See, Need::Nothing, Effect::Reads).on(ANYWHERE).words(&["text"]);
    type Output = Self;

    fn run(self, _: &Call) -> Result<Self> {
        Ok(self)
    }

    fn show(echo: &Self) -> Option<String> {
        Some(echo.text.clone())
    }
}
