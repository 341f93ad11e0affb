//! Writes the user's own programs and mirrors into a run, so that a node adds nothing in silence.

pub(crate) mod mirrors;
pub(crate) mod named;
pub(crate) mod rules;

use std::collections::BTreeSet;

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::CI_TAG;
use serde_json::{Value, json};

use self::named::Named;
use super::{Options, RunRequest, Template, written_out};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::node::host::install::Install;
use crate::node::host::known::KNOWN;
use crate::node::host::{self, View, toolchains};

/// Adds to a run that is otherwise whole. It replaces nothing that the run already says.
pub(super) fn write_into(hub: &Hub, run: &mut Value, options: &Options) -> Result<()> {
    let steps = run["workspace"]["steps"].as_array().cloned().unwrap_or_default();
    let set_up: Vec<_> = steps.iter().filter_map(|step| step["command"].as_str()).collect();
    let others = run["closing"]["check"].as_str().into_iter().chain(options.program.as_deref());
    let lines: Vec<_> = set_up.iter().copied().chain(others).collect();
    if lines.is_empty() {
        return Ok(());
    }
    let nodes: Names = serde_json::from_value(run["node"].clone()).unwrap_or_default();
    let is_for_this_node = nodes.0.len() <= 1 && hub.is_addressed(&nodes);
    let tip = hub.repo.find_main_tip()?;
    let named = Named::by(&lines, &hub.repo, tip.as_deref());
    add_programs(hub, run, &named, is_for_this_node);
    if steps.iter().any(|step| step["network"].is_array() || step["network"] == "host") {
        mirrors::add_certificate_variables(run);
        // Mirrors are added only for this node, since another node's user has other ones. A run
        // that lists its own, or none, keeps to that.
        if is_for_this_node && run["workspace"]["mirrors"].is_null() {
            // Only the steps count, so that runs with other checks share one prepared tree.
            let named = Named::by(&set_up, &hub.repo, tip.as_deref());
            mirrors::add(hub, run, &named.mentioned, options.dry_run)?;
        }
    }
    Ok(())
}

fn add_programs(hub: &Hub, run: &mut Value, named: &Named, is_for_this_node: bool) {
    let is_users_own =
        |name: &str| host::which(name).is_some() && !host::installation(name).is_empty();
    // A program that is missing here may be installed later, and another node may have any of
    // them in its user's home.
    let may_be_later = |name: &str| !is_for_this_node || host::which(name).is_none();
    let mentioned = named.mentioned.iter().filter(|name| is_users_own(name));
    let started = named.started.iter().filter(|name| may_be_later(name));
    let names: BTreeSet<&str> = (mentioned.chain(started).map(String::as_str))
        .filter(|name| *name != "ocx2" && !name.contains('+'))
        .filter(|name| !is_for_this_node || hub.node.policy.allows_program(name))
        .collect();
    names.iter().for_each(|name| add_read_only(run, View::entry_for(name)));
    for name in Install::of(names).toolchains {
        let toolchain = &toolchains::ALL[name];
        if let Some(variable) = toolchain.variable.as_ref().filter(|_| toolchain.exported) {
            add_variable(run, variable, format!("$$toolchain.{name}$$"));
        }
    }
    for variable in KNOWN.variables.iter().filter(|_| is_for_this_node) {
        if let Ok(value) = std::env::var(variable) {
            add_variable(run, variable, value);
        }
    }
}

/// The field at `layer.name`, made as `empty` if it is absent. A run of the wrong shape has none,
/// and is refused when it is read back.
fn field<'a>(run: &'a mut Value, layer: &str, name: &str, empty: Value) -> Option<&'a mut Value> {
    let layer = run.as_object_mut()?.entry(layer).or_insert(json!({}));
    Some(layer.as_object_mut()?.entry(name).or_insert(empty))
}

fn add_read_only(run: &mut Value, entry: String) {
    let list = field(run, "sandbox", "read_only", json!([])).and_then(Value::as_array_mut);
    if let Some(list) = list.filter(|list| !list.iter().any(|it| *it == entry)) {
        list.push(entry.into());
    }
}

fn add_variable(run: &mut Value, name: &str, value: String) {
    if let Some(env) = field(run, "process", "env", json!({})).and_then(Value::as_object_mut) {
        env.entry(name).or_insert(value.into());
    }
}

/// Saves the credentials of the mirrors that the hub's check would use. The pages and the
/// dispatcher write runs too, and they are not given the variables that may hold those.
pub(crate) fn save_credentials(hub: &Hub) -> Result<()> {
    let (template, options) = (&Template::named(hub, CI_TAG)?, &Options::default());
    written_out(hub, &RunRequest { template, record: "", login: None, runner: None, options })
        .map(drop)
}
