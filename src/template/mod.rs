//! Templates: from a name and a few wishes to a run that is written out in full.

mod project;
pub mod runner;
pub mod source;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::source::Template;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::protocol::fragment::{merge, set};
use crate::protocol::run::Run;
use crate::protocol::{MESSAGE_BYTES, VERSION, message, short, values};
use crate::turn::values::is_node_value;

/// What every tool that writes a run takes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The shell line that must pass before anything is committed. Default: the hub's.
    pub check: Option<String>,
    /// The model that the runner uses.
    pub model: Option<String>,
    /// The shell line that the runner `command` runs.
    pub program: Option<String>,
    /// The node that takes the run; several make a pool. Default: this one.
    pub node: Vec<String>,
    /// A record that must land or be closed first.
    pub after: Vec<String>,
    /// `NAME=TEXT`, for the template's `$$NAME$$`.
    pub value: Vec<String>,
    /// `FIELD=JSON`, as in `limits.seconds=60`.
    pub set: Vec<String>,
    /// Print the run and write nothing.
    pub dry_run: bool,
}

/// Who a run is for, and where it will be posted.
pub struct Wish<'a> {
    pub template: &'a Template,
    pub record: &'a str,
    /// Default: the template's own.
    pub login: Option<&'a str>,
    /// Default: the template's own, the hub's, or the first usable one.
    pub runner: Option<&'a str>,
    pub options: &'a Options,
}

/// A run as it will be posted, and as a node will read it.
pub struct Expanded {
    pub json: Value,
    pub run: Run,
}

pub fn expand(hub: &Hub, wish: &Wish) -> Result<Expanded> {
    let (Wish { template, options, .. }, settings) = (wish, hub.settings()?);
    let login = wish.login.or(template.login()).unwrap_or("agent");
    let mut json = json!({"ocx": "run", "v": VERSION, "node": hub.node.name(), "login": login, "template": template.name});
    merge(&mut json, &template.fragment);
    let login = wish.login.or(json["login"].as_str()).unwrap_or(login).to_owned();
    if template.builds() {
        project::fragments(hub)?.iter().for_each(|fragment| merge(&mut json, fragment));
    }
    if json["process"]["command"].is_null() {
        let implied = options.program.as_ref().map(|_| runner::PROGRAM);
        let named = wish.runner.or(implied).or(template.runner()).or(settings.runner.as_deref());
        merge(&mut json, &runner::fragment(hub, named, &login, &template.name, options)?);
    } else if let Some(runner) = wish.runner {
        let message = format!(
            "the template `{}` has its own command, so `{runner}` would not run",
            template.name
        );
        return Err(Error::bad_input(message, "name no runner"));
    }
    merge(&mut json, &settings.run.into());
    json["login"] = login.as_str().into();

    let mut known = BTreeMap::from([
        ("login", json!(login)),
        ("record", json!(short(wish.record))),
        ("main", json!(hub.repo.main_branch()?)),
        ("check", json!(options.check.as_ref().or(settings.check.as_ref()))),
    ]);
    known.extend(template.defaults());
    known.extend(options.program.iter().map(|program| ("program", json!(program))));
    known.extend(options.model.iter().map(|model| ("model", json!(model))));
    for assignment in &options.value {
        let wrong =
            || Error::bad_input(format!("`--value {assignment}` is not NAME=TEXT"), "correct it");
        known.extend([assignment
            .split_once('=')
            .map(|(name, text)| (name, json!(text)))
            .ok_or_else(wrong)?]);
    }
    values::fill(&mut json, &mut |name| match known.get(name) {
        None if !is_node_value(name) => Err(missing(&template.name, name)),
        value => Ok(value.cloned()),
    })?;
    if let Some(check) = &options.check {
        merge(&mut json, &json!({"closing": {"check": check}}));
    }
    if !options.node.is_empty() {
        json["node"] = json!(options.node);
    }
    for record in &options.after {
        merge(&mut json, &json!({"after": [hub.record(record)?.hash]}));
    }
    for assignment in &options.set {
        set(&mut json, assignment)
            .map_err(|why| Error::bad_input(why, "write it as `--set FIELD=JSON`"))?;
    }
    finish(json)
}

fn missing(template: &str, name: &str) -> Error {
    let option = if ["program", "model"].contains(&name) {
        format!("--{name} …")
    } else {
        format!("--value {name}=…")
    };
    Error::bad_input(
        format!("the template `{template}` needs the value `{name}`"),
        format!("give it with `{option}`"),
    )
}

/// Reads a run back as a node will, so that a mistake is caught before anything is posted.
pub fn finish(json: Value) -> Result<Expanded> {
    let hint = "correct it; `ocx2 help protocol` lists the fields";
    if json.to_string().len() > MESSAGE_BYTES {
        return Err(Error::bad_input("the run is larger than 1 MiB", "make it smaller"));
    }
    if let Some(Err(why)) = message::Parts::of(&message::entry("", &json)).json {
        return Err(Error::bad_input(why, hint));
    }
    let run = message::read_run(&json).map_err(|why| Error::bad_input(why, hint))?;
    Ok(Expanded { json, run })
}
