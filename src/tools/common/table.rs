//! The table of tools, and the one way that any of them is called.

use ocx2_protocol::escape;
use ocx2_protocol::message::Parts;
use serde_json::Value;

use super::call::Call;
use super::row::{Effect, HelpGroup, Row, Surface};
use super::written;
use crate::base::error::{Error, Result};
use crate::hub::signing;
use crate::turn::Turn;
use crate::turn::gate_socket::{self, Answer, GateTools};

/// Every tool, in groups. The command line, the web pages, MCP and the gate only read it.
pub struct Table(pub &'static [&'static [Row]]);

impl Table {
    pub fn rows(&self) -> impl Iterator<Item = &'static Row> + use<> {
        self.0.iter().copied().flatten()
    }

    /// The tools that a surface lists, in the order of `ocx2 help`.
    pub fn offered(&self, surface: Surface) -> Vec<&'static Row> {
        let is_listed =
            |row: &&Row| row.spec.group != HelpGroup::Plumbing && row.spec.is_on(surface);
        let mut rows: Vec<_> = self.rows().filter(is_listed).collect();
        rows.sort_by_key(|row| row.spec.group);
        rows
    }

    pub fn find(&self, name: &str) -> Result<&'static Row> {
        let unknown =
            || Error::bad_input(format!("there is no tool `{name}`"), "`ocx2 help` lists them");
        self.rows().find(|row| row.spec.name == name).ok_or_else(unknown)
    }

    /// The tools that Fossil starts as extensions. `ext-NAME` answers at `/ext/NAME`.
    pub fn extensions(&self) -> Vec<&'static str> {
        self.rows().map(|row| row.spec.name).filter(|name| name.starts_with("ext-")).collect()
    }
}

impl GateTools for Table {
    fn has(&self, name: &str) -> bool {
        self.offered(Surface::Inside).iter().any(|row| row.spec.name == name)
    }

    fn answer(&'static self, turn: &Turn, tool: &str, arguments: Value) -> Result<Answer> {
        Call::bound(self, turn).tool(tool, arguments)
    }
}

impl Call<'_> {
    /// Checks the caller, decodes the arguments and runs a tool.
    pub fn tool(&self, name: &str, mut arguments: Value) -> Result<Answer> {
        let row = self.table.find(name)?;
        row.spec.require_on(self.surface)?;
        if self.surface == Surface::Inside && row.spec.surfaces.contains(&Surface::Gate) {
            return gate_socket::call(name, arguments);
        }
        self.allow(&row.spec)?;
        if row.spec.effect != Effect::Reads
            && !matches!(self.surface, Surface::Inside | Surface::Gate)
        {
            signing::redact_prose(&mut arguments)?;
        }
        if let Some(Value::String(text)) = arguments.get_mut("text")
            && self.surface == Surface::Mcp
            && row.spec.group == HelpGroup::Ask
        {
            // Whoever calls over MCP is an agent, even under a person's login.
            match Parts::of(text).json {
                Some(_) => self.require_person("post a message")?,
                None => *text = escape::markdown(text),
            }
        }
        written::telling(self, &row.spec, || (row.run)(self, arguments))
    }
}
