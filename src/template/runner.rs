//! A runner's part of a run, and which runners this node can use for a login.

use std::convert::Infallible;

use ocx2_runners::{Access, Runner};
use serde_json::{Value, json};

use super::Options;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::node::host;
use crate::protocol::fragment::merge;
use crate::protocol::values;
use crate::turn::homes;

/// The runner that `--program` implies.
pub const PROGRAM: &str = "command";

pub fn all(_hub: &Hub) -> Result<Vec<Runner>> {
    Ok(Runner::built_in())
}

pub fn find(hub: &Hub, name: &str) -> Result<Runner> {
    let unknown = || {
        Error::bad_input(format!("there is no runner `{name}`"), "`ocx2 list runners` shows them")
    };
    all(hub)?.into_iter().find(|runner| runner.name == name).ok_or_else(unknown)
}

pub fn require_installed(runner: &Runner) -> Result<()> {
    match runner.program.as_ref().filter(|program| host::which(program).is_none()) {
        Some(program) => Err(Error::unavailable(
            format!("the runner `{}` needs `{program}`, which is not on PATH", runner.name),
            runner
                .install
                .as_ref()
                .map_or("install it".into(), |line| format!("install it with `{line}`")),
        )),
        None => Ok(()),
    }
}

/// The first way to its model that a login has; `None` if the runner needs none.
fn access<'a>(hub: &Hub, runner: &'a Runner, login: &str) -> Result<Option<&'a Access>> {
    for way in &runner.access {
        let has_secret =
            way.secret.as_ref().map_or(Ok(false), |secret| hub.node.vault().has(secret))?;
        if has_secret
            || way
                .home
                .as_ref()
                .is_some_and(|file| homes::read(&hub.login_folder(login), file).is_some())
        {
            return Ok(Some(way));
        }
    }
    if runner.access.is_empty() {
        return Ok(None);
    }
    let signin =
        runner.signin.as_ref().map(|_| format!("run `ocx2 signin {login} {}`", runner.name));
    let secrets = runner
        .access
        .iter()
        .flat_map(|way| &way.secret)
        .map(|name| format!("save a key with `ocx2 secret set {name}`"));
    let hint = signin.into_iter().chain(secrets).collect::<Vec<_>>().join(", or ");
    Err(Error::unavailable(format!("`{login}` is not signed in to `{}`", runner.name), hint))
}

/// Fails with what is missing before `login` could take a turn with this runner here.
pub fn require_usable(hub: &Hub, runner: &Runner, login: &str) -> Result<()> {
    require_installed(runner)?;
    access(hub, runner, login)?;
    if let Some(model) = &runner.model {
        let fetched = ocx2_runners::models::resolve(&hub.node.folder.join("models"), model);
        fetched.map_err(|why| {
            Error::unavailable(why, "`ocx2 list runners` shows this node's models")
        })?;
    }
    Ok(())
}

fn first_usable(hub: &Hub, login: &str) -> Result<Runner> {
    let mut ranked = all(hub)?.into_iter().filter(|runner| runner.preference.is_some());
    ranked.find(|runner| require_usable(hub, runner, login).is_ok()).ok_or_else(|| {
        Error::unavailable(
            format!("no runner is ready for `{login}`"),
            "`ocx2 list runners` says what each one needs; `--program LINE` makes any script the agent",
        )
    })
}

pub fn fragment(
    hub: &Hub,
    named: Option<&str>,
    login: &str,
    _template: &str,
    options: &Options,
) -> Result<Value> {
    let runner = named.map_or_else(|| first_usable(hub, login), |name| find(hub, name))?;
    let runs_here = !options.dry_run && options.node.iter().all(|node| node == hub.node.name());
    let brings_access = options
        .set
        .iter()
        .any(|it| it.starts_with("process.env") || it.starts_with("sandbox.services"));
    if runs_here {
        require_installed(&runner)?;
    }
    let way = match access(hub, &runner, login) {
        Err(_) if brings_access => None,
        Err(_) if !runs_here => runner.access.last(),
        way => way?,
    };
    let mut fragment = runner.run.clone();
    way.iter().for_each(|way| merge(&mut fragment, &way.run));
    if options.model.is_some() {
        merge(&mut fragment, &runner.with_model);
    }
    Ok(with_program(&runner, fragment, options.model.as_ref()))
}

/// Leaves finding the runner's program to the node that will run it.
pub fn with_program(runner: &Runner, mut fragment: Value, model: Option<&String>) -> Value {
    let program = runner.program.as_deref().unwrap_or_default();
    let mut is_run = false;
    let Ok(()) = values::fill::<Infallible>(&mut fragment, &mut |name| {
        is_run |= name == "runner.program";
        Ok(match name {
            "runner.program" => Some(json!(format!("$$which.{program}$$"))),
            "model" => model.or(runner.model.as_ref()).map(|model| json!(model)),
            _ => None,
        })
    });
    if is_run {
        merge(
            &mut fragment,
            &json!({"sandbox": {"read_only": [format!("$$install.{program}$$")]}}),
        );
    }
    fragment
}
