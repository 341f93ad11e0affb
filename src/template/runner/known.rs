//! The runners that this node knows, and what each needs before a login can use it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use ocx2_protocol::text::clock_time;
use ocx2_runners::{Access, Runner, models};
use serde_json::Value;

use super::AUTO;
use crate::base::error::{AtPath, Error, Result};
use crate::base::{files, hosts};
use crate::confine::homes;
use crate::hub::Hub;
use crate::node::{host, policy};
use crate::proxy::valid_upstream;
use crate::secrets::vault::Use;

const ENDPOINT_WAIT: Duration = Duration::from_secs(5);

/// The built-in runners and the node's own, most preferred first. A file replaces its namesake.
pub(crate) fn all(hub: &Hub) -> Result<Vec<Runner>> {
    let listed = std::fs::read_dir(hub.node.folder.join("runners")).into_iter().flatten();
    let is_runner = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.ends_with(".json") && !name.starts_with('.')
    };
    let mut paths: Vec<_> = listed.flatten().map(|file| file.path()).collect();
    paths.retain(|path| is_runner(path));
    paths.sort();
    let mut runners = Runner::built_in();
    for path in paths {
        let own = read(&path).at(&path)?;
        runners.retain(|runner| runner.name != own.name);
        runners.insert(0, own);
    }
    runners.sort_by_key(|runner| runner.preference.unwrap_or(u32::MAX));
    Ok(runners)
}

fn read(path: &Path) -> Result<Runner> {
    let wrong = |why: String| Error::bad_input(why, "correct the file, or remove it");
    let runner = Runner::parse(&files::text(&std::fs::read(path)?)?).map_err(wrong)?;
    if runner.name == AUTO {
        return Err(wrong(format!("name: `{AUTO}` is reserved")));
    }
    runner.endpoint.as_deref().map(upstream).transpose()?;
    Ok(runner)
}

pub(crate) fn find(hub: &Hub, name: &str) -> Result<Runner> {
    let unknown = || {
        Error::bad_input(format!("there is no runner `{name}`"), "`ocx2 list runners` shows them")
    };
    all(hub)?.into_iter().find(|runner| runner.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
}

/// Whether its program is a model server for the node to start, and not the agent.
pub(super) fn serves_its_model(runner: &Runner) -> bool {
    runner.run["sandbox"]["services"]["model"]["model"].is_string()
}

/// The program that must be installed here, if one must.
pub(crate) fn program(runner: &Runner) -> Option<&str> {
    runner.program.as_deref().filter(|_| !serves_its_model(runner) || runner.endpoint.is_none())
}

pub(crate) fn require_installed(runner: &Runner) -> Result<()> {
    let own = program(runner).map(|program| (program, runner.install.as_ref()));
    let others = runner.needs.iter().map(|(program, line)| (program.as_str(), Some(line)));
    let mut programs = own.into_iter().chain(others);
    let Some((program, line)) = programs.find(|it| host::which(it.0).is_none()) else {
        return Ok(());
    };
    let how = line.map(|line| format!(" with `{line}`")).unwrap_or_default();
    let or = if serves_its_model(runner) { ", or name a server with `--endpoint URL`" } else { "" };
    Err(Error::unavailable(
        format!("the runner `{}` needs `{program}`, which is not on PATH", runner.name),
        format!("install {program}{how}{or}"),
    ))
}

/// Fails if the node is to serve the runner's model and has not fetched it.
pub(super) fn require_model(hub: &Hub, runner: &Runner, named: Option<&str>) -> Result<()> {
    if !serves_its_model(runner) || runner.endpoint.is_some() {
        return Ok(());
    }
    let model = named.or(runner.model.as_deref()).unwrap_or(models::DEFAULT);
    let word = if model == models::DEFAULT { String::new() } else { format!(" {model}") };
    let fetched = models::resolve(&hub.node.models(), model).map(drop);
    fetched.map_err(|why| Error::unavailable(why, format!("fetch it with `ocx2 model{word}`")))
}

/// A way to a runner's model, with the name of the secret that it uses.
pub(crate) type Way<'a> = (&'a Access, Option<String>);

/// The first way to its model that a login has; `None` if the runner needs none.
pub(crate) fn access<'a>(hub: &Hub, runner: &'a Runner, login: &str) -> Result<Option<Way<'a>>> {
    if runner.access.is_empty() || runner.endpoint.is_some() {
        return Ok(None);
    }
    let is_at_home = |file: &String| homes::read(&hub.login_folder(login), file).is_some();
    for way in &runner.access {
        for secret in way.secrets(login) {
            if hub.node.vault().has(&secret)? {
                return Ok(Some((way, Some(secret))));
            }
        }
        if way.home.iter().any(is_at_home) {
            return Ok(Some((way, None)));
        }
    }
    let message = format!("`{login}` is not signed in to `{}`", runner.name);
    Err(Error::unavailable(message, how_to_sign_in(runner, login)))
}

fn how_to_sign_in(runner: &Runner, login: &str) -> String {
    let signin =
        runner.signin.as_ref().map(|_| format!("run `ocx2 signin {login} {}`", runner.name));
    let keys = runner.access.iter().filter(|way| way.token.is_none());
    let secrets = keys.flat_map(|way| &way.secret).map(|name| save(name));
    signin.into_iter().chain(secrets).collect::<Vec<_>>().join(", or ")
}

/// Fails if the provider refused the last turn that went this way, and nothing was saved since.
pub(super) fn require_not_lapsed(hub: &Hub, runner: &Runner, login: &str, way: &Way) -> Result<()> {
    let (way, secret) = way;
    let account = way.run["process"]["account"].as_str().unwrap_or_default();
    let account = account
        .replace("$$login$$", login)
        .replace("$$runner.secret$$", secret.as_deref().unwrap_or_default());
    let Some(refused) = hub.refused_at(&account)? else { return Ok(()) };
    let saved = match (secret, &way.home) {
        (Some(name), _) => {
            let listed = hub.node.vault().list()?.into_iter().find(|it| it.name == *name);
            listed.and_then(|it| it.changed.parse::<Timestamp>().ok()).map(|it| it.as_second())
        }
        (_, file) => file.as_ref().and_then(|file| homes::saved_at(&hub.login_folder(login), file)),
    };
    if saved > Some(refused) {
        return Ok(());
    }
    let mend = match secret.as_ref().filter(|_| way.token.is_none()) {
        Some(key) => save(key),
        None => how_to_sign_in(runner, login),
    };
    let hint = format!("the provider refused it at {}; {mend}", clock_time(refused));
    Err(Error::unavailable("the sign-in has lapsed", hint))
}

/// The way that `signin` gives a login, for a node whose vault and homes cannot be seen from here.
pub(super) fn access_by_signin<'a>(runner: &'a Runner, login: &str) -> Option<Way<'a>> {
    let way = runner.access.iter().find(|way| way.token.is_some()).or(runner.access.last())?;
    Some((way, way.secrets(login).into_iter().next()))
}

fn save(secret: &str) -> String {
    format!("save a key with `ocx2 secret set {secret}`")
}

/// A server's address as a service takes it. Each runner adds the `/v1` itself.
pub(crate) fn upstream(endpoint: &str) -> Result<String> {
    let url = endpoint.trim().trim_end_matches('/');
    let url = url.trim_end_matches("/chat/completions").trim_end_matches("/v1");
    if valid_upstream(url) {
        return Ok(url.into());
    }
    let message = format!("the endpoint `{endpoint}` is not a plain HTTP URL");
    Err(Error::bad_input(message, "write it as http://HOST:PORT, with no password or query"))
}

/// The models that a runner's own endpoint says it serves.
pub(super) fn served(hub: &Hub, runner: &Runner, login: &str) -> Result<Vec<String>> {
    let Some(endpoint) = &runner.endpoint else { return Ok(Vec::new()) };
    policy::reach(&hub.node.policy, "endpoint", &hosts::authority(endpoint))?;
    let mut request = ocx2_fossil::http_agent().get(format!("{}/v1/models", upstream(endpoint)?));
    if let Some(secret) = &runner.secret {
        if !hub.node.vault().has(secret)? {
            return Err(Error::unavailable(format!("there is no secret `{secret}`"), save(secret)));
        }
        let key = hub.node.vault().get(secret, &Use { record: "", login, purpose: "models" })?;
        request = request.header("Authorization", format!("Bearer {}", key.trim()));
    }
    let request = request.config().max_redirects(0).timeout_global(Some(ENDPOINT_WAIT)).build();
    let mut answer = request
        .call()
        .map_err(|why| Error::unavailable(why, format!("start the model server at {endpoint}")))?;
    if answer.status() == 401 {
        let name = runner.secret.as_deref().unwrap_or("NAME");
        let hint = format!("{}, and name it as the runner's `secret`", save(name));
        return Err(Error::unavailable(format!("{endpoint} needs a good key"), hint));
    }
    let page = answer.body_mut().read_to_vec().unwrap_or_default();
    let page: Value = serde_json::from_slice(&page).unwrap_or_default();
    let listed = page["data"].as_array().into_iter().flatten();
    Ok(listed.filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect())
}

/// Fails with what is missing before `login` could take a turn with this runner here.
fn require_usable(hub: &Hub, runner: &Runner, login: &str) -> Result<()> {
    require_installed(runner)?;
    access(hub, runner, login)?;
    require_model(hub, runner, None)?;
    served(hub, runner, login).map(drop)
}

/// The runners that may be taken when none is named, most preferred first. The list is never empty.
pub(super) fn usable(hub: &Hub, login: &str) -> Result<Vec<Runner>> {
    let mut runners = all(hub)?;
    runners.retain(|it| it.preference.is_some() && require_usable(hub, it, login).is_ok());
    if runners.is_empty() {
        return Err(Error::unavailable(
            format!("no runner is ready for `{login}`"),
            "`ocx2 list runners` says what each one needs; `--program LINE` makes any script the agent",
        ));
    }
    Ok(runners)
}
