//! The table of tools, and the one way that any of them is called.

use ocx2_protocol::escape;
use ocx2_protocol::message::Parts;
use serde_json::Value;

use super::arguments::PROSE_MARK;
use super::call::Call;
use super::row::{Effect, HelpGroup, Row, Surface};
use super::written;
use crate::base::error::{Error, Result};
use crate::node::Node;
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
        self.rows().find(|row| row.spec.name == name).ok_or_else(|| {
            let listed = self.rows().filter(|row| row.spec.group != HelpGroup::Plumbing);
            let names: Vec<_> = listed.map(|row| row.spec.name).collect();
            // Comparing takes long for a long word, and no tool's name is long.
            let typed = format!("{name:.40}").to_lowercase();
            let rated =
                names.iter().map(|it| (strsim::normalized_damerau_levenshtein(&typed, it), it));
            let nearest = rated.filter(|it| it.0 >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
            let nearest = nearest.map(|(_, name)| name);
            let guess = nearest.map(|it| format!("did you mean `ocx2 {it}`? ")).unwrap_or_default();
            let hint = format!("{guess}`ocx2 help --all` lists every tool");
            Error::bad_input(format!("there is no tool `{name}`"), hint)
        })
    }

    /// The tools that Fossil starts as extensions. `ext-NAME` answers at `/ext/NAME`.
    pub(crate) fn extensions(&self) -> Vec<&'static str> {
        self.rows().map(|row| row.spec.name).filter(|name| name.starts_with("ext-")).collect()
    }
}

impl GateTools for Table {
    fn has(&self, name: &str) -> bool {
        self.offered(Surface::Inside).iter().any(|row| row.spec.name == name)
    }

    fn for_helpers(&self) -> Vec<String> {
        self.rows().filter(|row| row.spec.is_for_helpers).map(|row| row.spec.name.into()).collect()
    }

    fn answer(&'static self, turn: &Turn, tool: &str, arguments: Value) -> Result<Answer> {
        Call::bound(self, turn).tool(tool, arguments)
    }
}

/// Takes the node's secrets out of the arguments that a person writes for others to read.
fn redact_prose(row: &Row, arguments: &mut Value) -> Result<()> {
    let (schema, given) = ((row.input)(), arguments.as_object_mut().into_iter().flatten());
    let is_prose = |name: &str| schema["properties"][name].get(PROSE_MARK).is_some();
    let prose: Vec<_> = given.filter(|(name, _)| is_prose(name)).collect();
    if !prose.is_empty() {
        let redactor = Node::open()?.redactor(Vec::new())?;
        prose.into_iter().for_each(|(_, value)| redactor.json(value));
    }
    Ok(())
}

impl Call<'_> {
    /// Checks the caller, decodes the arguments and runs a tool.
    pub(crate) fn tool(&self, name: &str, mut arguments: Value) -> Result<Answer> {
        let row = self.table.find(name)?;
        row.spec.require_on(self.surface)?;
        if self.surface == Surface::Inside && row.spec.surfaces.contains(&Surface::Gate) {
            return gate_socket::call(name, arguments);
        }
        self.allow(&row.spec)?;
        if row.spec.effect != Effect::Reads
            && !matches!(self.surface, Surface::Inside | Surface::Gate)
        {
            redact_prose(row, &mut arguments)?;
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
