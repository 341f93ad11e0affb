//! The one table of tools. The command line, the web pages, MCP and the gate only read it.

pub mod arguments;
mod call;
mod row;
pub mod written;

pub mod ask;
pub mod inside;
pub mod interactive;
pub mod knowledge;
pub mod moving;
pub mod nodes;
pub mod releases;
pub mod review;
pub mod see;
pub mod setup;
pub mod surfaces;
pub mod trust;
pub mod work;

use serde_json::Value;

pub use self::call::Call;
pub use self::row::{Answer, Effect, Job, Need, Row, Spec, Surface, Tool};
use crate::error::{Error, Result};
use crate::protocol::inert;
use crate::protocol::message::Parts;
use crate::turn::bound;

const GROUPS: [&[Row]; 13] = [
    setup::ROWS,
    nodes::ROWS,
    ask::ROWS,
    work::ROWS,
    interactive::ROWS,
    see::ROWS,
    review::ROWS,
    trust::ROWS,
    moving::ROWS,
    releases::ROWS,
    inside::ROWS,
    knowledge::ROWS,
    surfaces::ROWS,
];

pub fn table() -> impl Iterator<Item = &'static Row> {
    GROUPS.into_iter().flatten()
}

/// The tools that a surface lists, in the order of their jobs.
pub fn offered(surface: Surface) -> Vec<&'static Row> {
    let mut rows: Vec<_> =
        table().filter(|row| row.spec.job != Job::Plumbing && row.spec.is_on(surface)).collect();
    rows.sort_by_key(|row| row.spec.job);
    rows
}

pub fn find(name: &str) -> Result<&'static Row> {
    let unknown =
        || Error::bad_input(format!("there is no tool `{name}`"), "`ocx2 help` lists them");
    table().find(|row| row.spec.name == name).ok_or_else(unknown)
}

/// Checks the caller, decodes the arguments and runs a tool.
pub fn call(call: &Call, name: &str, mut arguments: Value) -> Result<Answer> {
    let row = find(name)?;
    row.spec.require_on(call.surface)?;
    if call.surface == Surface::Inside && row.spec.surfaces.contains(&Surface::Gate) {
        return bound::call(name, arguments);
    }
    call.allow(&row.spec)?;
    if row.spec.effect != Effect::Reads && !matches!(call.surface, Surface::Inside | Surface::Gate)
    {
        crate::trust::signing::redact_prose(&mut arguments)?;
    }
    if let Some(Value::String(text)) = arguments.get_mut("text")
        && call.surface == Surface::Mcp
        && row.spec.job == Job::Ask
    {
        // Whoever calls over MCP is an agent, even under a person's login.
        match Parts::of(text).json {
            Some(_) => call.require_person("post a message")?,
            None => *text = inert::markdown(text),
        }
    }
    written::telling(call, &row.spec, || (row.run)(call, arguments))
}
