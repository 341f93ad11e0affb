//! The native runner's process: the loop of `ocx2_runners::native`, over the bound tools.

use std::io::Read;

use ocx2_protocol::values::TREE;
use ocx2_runners::native::{self, Options, ToolSpec, Tools};
use serde_json::{Value, json};

use super::granted::{self, Grants};
use crate::tools::common::prelude::*;
use crate::tools::common::row::Row;

const KEY: &str = "OCX2_MODEL_KEY";

/// Takes a turn as the agent of the runner `local`: a prompt in, JSON lines out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Agent {
    /// The model server's address.
    pub endpoint: String,
    pub model: String,
    /// The most tokens that the turn may use. Empty: no limit.
    pub tokens: Option<String>,
    /// A file of what earlier turns printed.
    pub history: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ended {
    pub answered: bool,
}

impl Tool for Agent {
    const SPEC: Spec = Spec::new("agent", HelpGroup::Plumbing, Need::Nothing, Effect::Writes)
        .on(&[Surface::Inside]);
    type Output = Ended;

    fn run(self, call: &Call) -> Result<Ended> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let tokens = given(self.tokens).map(|text| text.parse()).transpose();
        let options = Options {
            endpoint: self.endpoint,
            model: self.model,
            key: std::env::var(KEY).ok(),
            tokens: tokens
                .map_err(|_| Error::bad_input("`tokens` is not a number", "correct it"))?,
            history: given(self.history).map(Into::into),
            root: TREE.into(),
        };
        let mut prompt = Vec::new();
        std::io::stdin().read_to_end(&mut prompt)?;
        let prompt = String::from_utf8_lossy(&prompt);
        let mut bound = Bound { call, grants: granted::ask()? };
        let code = native::run(options, &prompt, &mut bound, &mut std::io::stdout());
        Ok(Ended { answered: code == 0 })
    }

    fn show(_: &Ended) -> Option<String> {
        Some(String::new())
    }

    fn failure(ended: &Ended) -> Option<Kind> {
        (!ended.answered).then_some(Kind::Failed)
    }
}

struct Bound<'a> {
    call: &'a Call<'a>,
    grants: Grants,
}

impl Tools for Bound<'_> {
    fn list(&self) -> Vec<ToolSpec> {
        let is_granted = |row: &&Row| self.grants.tools.iter().any(|it| it == row.spec.name);
        let offered = self.call.table.rows().filter(|row| row.spec.is_for_small_models);
        let mut rows: Vec<_> = offered.filter(is_granted).collect();
        // The tools that work on the tree come first, since work begins with them.
        rows.sort_by_key(|row| row.spec.is_on(Surface::Gate));
        let spec = |row: &Row| {
            let mut schema = plain(&row.input_on(Surface::Inside));
            if row.spec.name == "handoff" {
                schema["properties"]["to"]["enum"] = json!(self.grants.helpers);
            }
            ToolSpec { name: row.spec.name.into(), about: row.about(), schema }
        };
        rows.into_iter().map(spec).collect()
    }

    fn call(&mut self, name: &str, args: Value) -> Result<Value, String> {
        self.call.tool(name, args).map(|answer| answer.json).map_err(|error| error.message)
    }
}

/// A schema with one type to a field, which is all that some chat templates can show.
fn plain(schema: &Value) -> Value {
    let field = |(name, field): (&String, &Value)| {
        let kind = field["type"].get(0).unwrap_or(&field["type"]);
        (name.clone(), json!({"type": kind, "description": field["description"]}))
    };
    let fields = schema["properties"].as_object().into_iter().flatten().map(field);
    let required = schema.get("required").cloned().unwrap_or(json!([]));
    json!({"type": "object", "properties": Value::from_iter(fields), "required": required})
}
