//! A runner: one data file that describes one agent program.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Reading;

const BUILT_IN: &[&str] = include!(concat!(env!("OUT_DIR"), "/data.rs"));
/// The start of the run of each runner that has `acp`.
const ACP: &str = include_str!("../acp.json");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runner {
    /// The file format's version: 1.
    pub v: Option<u32>,
    pub name: String,
    pub about: String,
    /// `launch` takes the usable runner with the lowest number, and never one that has none.
    pub preference: Option<u32>,
    /// The executable that must be on PATH.
    pub program: Option<String>,
    /// How to install it.
    pub install: Option<String>,
    /// Other executables that it needs on PATH, each with how to install it.
    pub needs: BTreeMap<String, String>,
    /// The command that prints its version.
    pub version: Vec<String>,
    pub signin: Option<Signin>,
    /// The `~/` folder where it looks for skills.
    pub skills: Option<String>,
    /// The default for `$$model$$`.
    pub model: Option<String>,
    /// A model server of one's own, in place of the service `model`.
    pub endpoint: Option<String>,
    /// The secret that `endpoint` takes as its key.
    pub secret: Option<String>,
    /// The command that starts it as an agent of the Agent Client Protocol. `run` then needs none.
    pub acp: Vec<String>,
    /// Its fragment of a run.
    pub run: Value,
    /// Ways to reach the model. The first usable one is merged into the run. The list is empty if
    /// none is needed.
    pub access: Vec<Access>,
    /// A fragment that is merged into the run when a model is named.
    pub with_model: Value,
}

/// The vendor's own sign-in, run on a terminal with the login's own HOME.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signin {
    pub command: Vec<String>,
    pub network: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// Usable when the vault has this secret.
    pub secret: Option<String>,
    /// With `secret`: the secret is a token that `signin` prints, and this is how it begins.
    pub token: Option<String>,
    /// Usable when the login's home has this `~/` file.
    pub home: Option<String>,
    /// If a model is named, this way serves it only if its name begins so.
    pub models: Option<String>,
    /// The fragment that uses it.
    pub run: Value,
}

impl Access {
    /// The names in the vault that would make this way usable for `login`, the preferred one first.
    /// `signin` saves a token as `SECRET.LOGIN`, so that each login can have its own account.
    pub fn secrets(&self, login: &str) -> Vec<String> {
        let own = self.secret.iter().filter(|_| self.token.is_some());
        own.map(|secret| format!("{secret}.{login}")).chain(self.secret.clone()).collect()
    }
}

impl Runner {
    /// The runners that ship with ocx2, most preferred first.
    pub fn built_in() -> Vec<Runner> {
        let parse = |text: &&str| Self::parse(text).expect("a test parses every built-in runner");
        let mut runners: Vec<_> = BUILT_IN.iter().map(parse).collect();
        runners.sort_by_key(|runner| runner.preference.unwrap_or(u32::MAX));
        runners
    }

    /// Drops the ways that lead to another provider than this model's.
    pub fn keep_ways_to(&mut self, model: &str) {
        let serves = |way: &Access| way.models.iter().all(|start| model.starts_with(start));
        if self.access.iter().any(serves) {
            self.access.retain(serves);
        }
    }

    /// Reads a runner's file. One that `extends` a built-in runner states only what differs.
    pub fn parse(text: &str) -> Result<Runner, String> {
        let json = extended(serde_json::from_str(text).map_err(|error| error.to_string())?)?;
        let mut runner: Runner =
            serde_path_to_error::deserialize(json).map_err(|error| error.to_string())?;
        if let Some(v) = runner.v.filter(|&v| v != 1) {
            return Err(format!("v: this release reads version 1, not {v}"));
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if runner.name.is_empty() || !runner.name.chars().all(plain) {
            return Err("name: give one made of letters, digits, `-`, `_` and `.`".into());
        }
        if !runner.acp.is_empty() {
            let mut run = serde_json::from_str(ACP).map_err(|error| error.to_string())?;
            merge(&mut run, &json!({"process": {"command": runner.acp, "resume": runner.acp}}));
            if !runner.run.is_null() {
                merge(&mut run, &runner.run);
            }
            runner.run = run;
        }
        if runner.run["process"]["command"].as_array().is_none_or(Vec::is_empty) {
            return Err("run.process.command: give the program and its arguments as a list".into());
        }
        if let Some(output) = runner.run["process"].get("output") {
            Reading::deserialize(output).map_err(|error| format!("run.process.output: {error}"))?;
        }
        if runner.access.iter().any(|way| way.secret.is_some() == way.home.is_some()) {
            return Err("access: each way names exactly one of `secret` and `home`".into());
        }
        let has_bad_token =
            |way: &Access| way.token.iter().any(|it| it.is_empty() || way.secret.is_none());
        if runner.access.iter().any(has_bad_token) {
            return Err("access.token: give the token's first letters, beside a `secret`".into());
        }
        let fragments = runner.access.iter_mut().map(|way| ("access.run", &mut way.run));
        for (field, fragment) in fragments.chain([("with_model", &mut runner.with_model)]) {
            match fragment {
                // Merging null would replace the run.
                Value::Null => *fragment = Value::Object(Default::default()),
                Value::Object(_) => {}
                _ => return Err(format!("{field}: give an object, a fragment of a run")),
            }
        }
        Ok(runner)
    }
}

fn extended(mut own: Value) -> Result<Value, String> {
    let Some(parent) = own.as_object_mut().and_then(|fields| fields.remove("extends")) else {
        return Ok(own);
    };
    let mut built_in = BUILT_IN.iter().filter_map(|text| serde_json::from_str::<Value>(text).ok());
    let mut whole = built_in
        .find(|runner| runner["name"] == parent)
        .ok_or(format!("extends: there is no built-in runner {parent}"))?;
    whole["name"] = "".into();
    for (field, value) in own.as_object().into_iter().flatten() {
        match field.as_str() {
            "run" | "with_model" => merge(&mut whole[field], value),
            _ => whole[field] = value.clone(),
        }
    }
    Ok(whole)
}

/// Merges a fragment into a run: objects by key, lists appended, anything else replaced.
pub fn merge(run: &mut Value, fragment: &Value) {
    match (run, fragment) {
        (Value::Object(run), Value::Object(fragment)) => {
            for (key, value) in fragment {
                merge(run.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(run), Value::Array(more)) => run.extend(more.iter().cloned()),
        (run, value) => *run = value.clone(),
    }
}
