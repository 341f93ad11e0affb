//! A runner's part of a run.

mod auto;
pub(super) mod known;
pub(crate) mod survey;

use std::convert::Infallible;

use ocx2_protocol::fragment::merge;
use ocx2_protocol::values;
use ocx2_runners::Runner;
use serde_json::{Value, json};

pub(crate) use self::known::{all, find, require_installed};
pub(crate) use self::survey::{RunnerView, survey};
use super::Options;
use crate::base::error::{Error, Result};
use crate::hub::Hub;

/// The runner that `--program` implies.
pub(crate) const PROGRAM: &str = "command";
const AUTO: &str = "auto";

/// The part of a run for `RUNNER`, `RUNNER:MODEL`, `command:LINE` or `auto`; with no name, for the
/// first usable runner.
pub(crate) fn fragment(
    hub: &Hub,
    named: Option<&str>,
    login: &str,
    template: &str,
    options: &Options,
) -> Result<Value> {
    let split = named.and_then(|named| named.split_once(':'));
    let (name, detail) = (split.map(|it| it.0).or(named), split.map(|it| it.1));
    let (mut runner, chosen) = match name {
        None => (known::usable(hub, login)?.swap_remove(0), None),
        Some(AUTO) => auto::choose(hub, template, login).map(|it| (it.0, Some(it.1)))?,
        Some(name) => (find(hub, name)?, None),
    };
    if let Some(endpoint) = &options.endpoint {
        // A key that was saved for one server never goes to another.
        (runner.endpoint, runner.secret) = (Some(endpoint.clone()), None);
    }
    let model = detail.map(String::from).or(options.model.clone());
    // An endpoint may serve a model of any name, and the program needs some way to reach it.
    let whole = runner.access.clone();
    if let Some(model) = model.clone().or(runner.model.clone()) {
        runner.keep_ways_to(&model);
    }
    if runner.endpoint.is_some() && runner.access.iter().all(|way| way.secret.is_none()) {
        runner.access = whole;
    }
    let mut part = runner.run.clone();
    reach_model(hub, &runner, login, model.as_deref(), options, &mut part)?;
    if model.is_some() || runner.model.is_some() {
        merge(&mut part, &runner.with_model);
    }
    part["process"]["runner"] = runner.name.as_str().into();
    if let Some(why) = chosen {
        part["process"]["chosen"] = why.into();
    }
    fill(&mut part, |name| detail.filter(|_| name == "program").map(Into::into));
    Ok(with_program(&runner, part, model.as_ref()))
}

/// Adds the way to the runner's model, and fails if this node is to run it and cannot.
fn reach_model(
    hub: &Hub,
    runner: &Runner,
    login: &str,
    model: Option<&str>,
    options: &Options,
    part: &mut Value,
) -> Result<()> {
    let runs_here = !options.dry_run && options.node.iter().all(|node| node == hub.node.name());
    let sets = |field: &str| options.set.iter().any(|it| it.starts_with(field));
    let brings_access = sets("process.env") || sets("sandbox.services");
    let is_served_elsewhere = known::serves_its_model(runner) && sets("sandbox.services");
    if is_served_elsewhere && sets("sandbox.services.model.upstream") {
        part["sandbox"]["services"]["model"] = json!({});
    }
    if runs_here && !is_served_elsewhere {
        require_installed(runner)?;
        known::require_model(hub, runner, model)?;
    }
    let Some(endpoint) = &runner.endpoint else {
        let way = match known::access(hub, runner, login) {
            Err(_) if brings_access => None,
            Err(_) if !runs_here => known::access_by_signin(runner, login),
            way => way?,
        };
        if let Some((way, secret)) = way {
            merge(part, &way.run);
            fill(part, |name| secret.clone().filter(|_| name == "runner.secret"));
        }
        return Ok(());
    };
    let has_service = |run: &Value| run["sandbox"]["services"]["model"].is_object();
    let by_service = runner.access.iter().rfind(|way| way.token.is_none() && has_service(&way.run));
    by_service.iter().for_each(|way| merge(part, &way.run));
    if !has_service(part) {
        let message = format!("the runner `{}` has no service `model` to redirect", runner.name);
        return Err(Error::bad_input(message, "leave out the endpoint, or use the runner `local`"));
    }
    let upstream = known::upstream(endpoint)?;
    let service = &mut part["sandbox"]["services"]["model"];
    *service = json!({"upstream": upstream});
    if let Some(secret) = &runner.secret {
        service["secret"] = secret.as_str().into();
    }
    part["process"]["account"] = upstream.into();
    Ok(())
}

/// Leaves finding the runner's program to the node that will run it.
pub(crate) fn with_program(runner: &Runner, mut fragment: Value, model: Option<&String>) -> Value {
    let program = runner.program.as_deref().unwrap_or_default();
    let (model, mut is_run) = (model.or(runner.model.as_ref()), false);
    let halves = model.map(|model| model.split_once('/').unwrap_or(("", model)));
    fill(&mut fragment, |name| {
        is_run |= name == "runner.program";
        match name {
            "runner.program" => Some(format!("$$which.{program}$$")),
            "model" => model.cloned(),
            "model.provider" => halves.map(|(provider, _)| provider.into()),
            "model.name" => halves.map(|(_, name)| name.into()),
            _ => None,
        }
    });
    if is_run {
        let programs = [program].into_iter().chain(runner.needs.keys().map(String::as_str));
        let shown: Vec<_> = programs.map(|name| format!("$$install.{name}$$")).collect();
        merge(&mut fragment, &json!({"sandbox": {"read_only": shown}}));
    }
    fragment
}

fn fill(fragment: &mut Value, mut value_of: impl FnMut(&str) -> Option<String>) {
    let Ok(()) =
        values::fill::<Infallible>(fragment, &mut |name| Ok(value_of(name).map(Value::from)));
}
