//! Whether this node will take a run. Each refusal names the field and the rule.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use ocx2_protocol::REGISTRIES;
use ocx2_protocol::run::{Network, Run};
use ocx2_protocol::values::{self, is_node_value};
use serde_json::Value;

use super::node_files;
use crate::base::error::{AtPath, Error, Result};
use crate::base::hosts::{authority, is_loopback};
use crate::hub::Hub;
use crate::node::Node;
use crate::node::host::{self, View, mirrors};
use crate::node::membership::HUB_SECRETS;
use crate::node::policy::{Policy, Privacy, reach, refuse};
use crate::node::values::host_paths;
use crate::proxy::{host_allowed, valid_host, valid_upstream};
use crate::secrets::vault;

/// The kernel's own views, and the sockets of the host's services.
const NEVER_SHOWN: [&str; 5] = ["/proc", "/sys", "/run", "/dev", "/ocx2"];

pub(crate) fn admit(hub: &Hub, record: &str, run: &Run) -> Result<()> {
    hub.check_agent_login(&run.login)?;
    if run.workspace.branch.as_ref() == Some(&hub.repo.main_branch()?) {
        return Err(refuse("workspace.branch", "only `land` writes to the main branch", ""));
    }
    waits_in_no_circle(hub, record, run)?;
    run.handoff.keys().try_for_each(|login| hub.check_agent_login(login))?;
    let has_own_helper = run.template.is_none() && !run.handoff.is_empty();
    names_nothing_missing(hub, run, has_own_helper)?;
    let runners =
        run.escalate.iter().chain(run.handoff.values()).map(|runner| run.with_runner(runner));
    let runs: Vec<Run> = [run.clone()].into_iter().chain(runners).collect();
    caps(&hub.node.policy, run.limits.record_usd, &runs)?;
    runs.into_iter().try_for_each(|run| {
        paths(hub, &run)?;
        network(&hub.node.policy, &run)?;
        tokens(&run)?;
        secrets(&hub.node, &run)
    })
}

fn waits_in_no_circle(hub: &Hub, record: &str, run: &Run) -> Result<()> {
    let (mut ahead, mut seen) = (run.after.0.clone(), Vec::new());
    while let Some(next) = ahead.pop() {
        if next == record {
            return Err(refuse("after", "the records wait for each other in a cycle", ""));
        }
        let found = hub.record(&next).map_err(|error| refuse("after", error.message, ""))?;
        if !seen.contains(&next) && !hub.is_done(&found.hash)? {
            let units = hub.units_on(&next)?;
            ahead.extend(units.iter().flat_map(|it| it.run()).flat_map(|run| run.after.0.clone()));
            seen.push(next);
        }
    }
    Ok(())
}

fn paths(hub: &Hub, run: &Run) -> Result<()> {
    let (sandbox, policy) = (&run.sandbox, &hub.node.policy);
    let mut programs = sandbox.read_only.iter().filter_map(|entry| View::program_in(entry));
    if let Some(name) = programs.find(|name| !policy.allows_program(name)) {
        let why = format!("the node's policy does not allow the program `{name}`");
        return Err(refuse("sandbox.read_only", why, "programs"));
    }
    let node_files = node_files::listed(run).map(|(_, source)| source.clone()).collect();
    for (name, field, asked, allowed_paths) in [
        ("sandbox.read_only", "read_only", &sandbox.read_only, &policy.read_only),
        ("sandbox.read_write", "read_write", &sandbox.read_write, &policy.read_write),
        ("sandbox.devices", "devices", &sandbox.devices, &policy.devices),
        ("workspace.node_files", "read_only", &node_files, &policy.read_only),
    ] {
        for written in asked {
            let is_installed = field == "read_only" && View::names_installed_software(written);
            for path in host_paths(std::slice::from_ref(written))? {
                let real = path.canonicalize().unwrap_or(path.clone());
                let climbs = path.components().any(|it| it == Component::ParentDir);
                let why = if !path.is_absolute() || climbs {
                    "is not a plain absolute path"
                } else if holds_credentials(hub, &real) {
                    "holds the hub's file or the node's keys"
                } else if is_installed {
                    continue;
                } else if !allowed_paths.iter().any(|allowed| real.starts_with(allowed)) {
                    "is not allowed by the node's policy"
                } else if field != "devices" && is_private(&real, allowed_paths) {
                    "is private to this host unless the policy lists it"
                } else {
                    continue;
                };
                return Err(refuse(name, format_args!("{} {why}", path.display()), field));
            }
        }
    }
    Ok(())
}

/// Whether a run may list this folder in `sandbox.read_only`.
pub(crate) fn may_show(hub: &Hub, folder: &Path) -> bool {
    let mut run = Run::default();
    run.sandbox.read_only.push(folder.to_string_lossy().into());
    paths(hub, &run).is_ok()
}

fn holds_credentials(hub: &Hub, path: &Path) -> bool {
    let node = hub.node.folder.canonicalize().unwrap_or(hub.node.folder.clone());
    // SQLite keeps parts of the hub in files whose names begin with its own.
    let beside_hub =
        path.as_os_str().as_bytes().starts_with(hub.repo.path().as_os_str().as_bytes());
    let master_key = hub.node.vault().key_path().canonicalize();
    node.starts_with(path)
        || master_key.is_ok_and(|key| key.starts_with(path))
        || path.starts_with(&node)
        || hub.repo.path().starts_with(path)
        || beside_hub
}

/// Whether a path is private: the policy allows it only by listing it closely, and not by listing a
/// wide folder above it.
fn is_private(path: &Path, allowed_paths: &[PathBuf]) -> bool {
    let hidden_in = |home: &PathBuf| match path.strip_prefix(home).map(|rest| rest.iter().next()) {
        Ok(Some(first)) => first.as_encoded_bytes().starts_with(b".").then(|| home.join(first)),
        _ => home.starts_with(path).then(|| path.into()),
    };
    let system = NEVER_SHOWN.iter().find(|it| path.starts_with(it)).map(PathBuf::from);
    let socket = path.metadata().is_ok_and(|it| it.file_type().is_socket()).then(|| path.into());
    let private = host::homes().iter().find_map(hidden_in).or(system).or(socket);
    let is_listed = |private: PathBuf| {
        allowed_paths.iter().any(|it| it.starts_with(&private) && path.starts_with(it))
    };
    private.is_some_and(|private| !is_listed(private))
        && !host::toolchains().iter().any(|it| path.starts_with(it))
}

pub(crate) fn network(policy: &Policy, run: &Run) -> Result<()> {
    let steps =
        run.workspace.steps.iter().map(|step| ("workspace.steps.network", step.network.clone()));
    let upstreams = || run.sandbox.services.values().flat_map(|service| &service.upstream);
    let asked = [
        ("sandbox.network", run.sandbox.network.clone()),
        ("closing.network", run.closing.network.clone()),
        ("sandbox.services", Network::Hosts(upstreams().map(|url| authority(url)).collect())),
    ];
    for (field, network) in asked.into_iter().chain(steps) {
        if network.is_host() {
            reach(policy, field, "*")?;
        }
        for host in &hosts_of(policy, &network) {
            if !valid_host(host) {
                return Err(refuse(field, format_args!("`{host}` is not `host:port`"), ""));
            }
            reach(policy, field, host)?;
        }
    }
    if upstreams().any(|url| !valid_upstream(url)) {
        return Err(refuse("sandbox.services", "an upstream may have no password or query", ""));
    }
    if run.workspace.mirrors.iter().any(|mirror| !valid_upstream(&mirror.url)) {
        return Err(refuse("workspace.mirrors", "needs HTTP URLs with no password or query", ""));
    }
    let is_direct = |host: &String| !is_loopback(host);
    let network = &run.sandbox.network;
    let goes_direct = network.is_host() || hosts_of(policy, network).iter().any(is_direct);
    if policy.privacy == Privacy::Standard && goes_direct {
        let why = "standard privacy can replace personal details only on the way to a service";
        return Err(refuse("sandbox.network", why, "privacy"));
    }
    Ok(())
}

/// A list of hosts, with `$$registries$$` replaced by the node's registries.
pub(crate) fn hosts_of(policy: &Policy, network: &Network) -> Vec<String> {
    let (named, mut hosts): (Vec<_>, Vec<_>) =
        network.hosts().iter().cloned().partition(|host| host == REGISTRIES);
    // If a registry is a wider pattern than the policy's `hosts`, only the policy's own hosts
    // within it are allowed.
    let narrower = policy.hosts.iter().filter(|host| host_allowed(&policy.registries, host));
    let candidates = policy.registries.iter().chain(narrower);
    let allowed = candidates.filter(|host| reach(policy, "", host).is_ok());
    hosts.extend(allowed.filter(|_| !named.is_empty()).cloned());
    hosts
}

/// Whether the policy lets set-up reach a mirror at `host:port`.
pub(super) fn reach_registry(policy: &Policy, host: &str) -> bool {
    let takes_any = policy.registries.iter().any(|it| it == "*:443");
    (takes_any || host_allowed(&policy.registries, host)) && reach(policy, "", host).is_ok()
}

/// Refuses a limit on tokens unless they can be counted, by a service's proxy or from the runner's
/// own output.
fn tokens(run: &Run) -> Result<()> {
    let network = &run.sandbox.network;
    let may_spend = network.is_host() || !network.hosts().is_empty();
    let is_counted = !run.sandbox.services.is_empty() || !run.process.output.usage.is_empty();
    if run.limits.tokens.is_some() && may_spend && !is_counted {
        let why =
            "nothing in this run can count tokens; reach the model through `sandbox.services`";
        return Err(refuse("limits.tokens", why, ""));
    }
    Ok(())
}

/// Refuses a cap in money unless the cost of each of a run's runners can be known.
fn caps(policy: &Policy, record_usd: Option<f64>, runs: &[Run]) -> Result<()> {
    let field = match (record_usd, policy.daily_usd) {
        (Some(..=0.0), _) => return Err(refuse("limits.record_usd", "must be more than 0", "")),
        (Some(_), _) => "limits.record_usd",
        (None, Some(_)) => "daily_usd",
        (None, None) => return Ok(()),
    };
    let is_metered = |run: &Run| {
        let usage = &run.process.output.usage;
        let has_tokens = !run.sandbox.services.is_empty() || !usage.is_empty();
        usage.contains_key("cost_usd") || (has_tokens && policy.price(run).is_some())
    };
    if let Some(run) = runs.iter().find(|run| policy.may_cost(run) && !is_metered(run)) {
        let runner = run.process.runner.as_deref().unwrap_or("RUNNER");
        return Err(Error::refused(
            format!(
                "`{field}`: the runner `{runner}` states no cost, and the node has no price for it"
            ),
            format!(
                "give its dollars for a million tokens, as in `ocx2 node --set 'prices.{runner}={{\"input\":2,\"output\":10}}'`"
            ),
        ));
    }
    if record_usd.is_some() && !runs.iter().any(is_metered) {
        return Err(refuse(field, "nothing in the run states a cost or counts tokens", ""));
    }
    Ok(())
}

/// The names of the values in the fields that a node fills.
fn value_names(run: &Run) -> Vec<String> {
    let process = &run.process;
    let lines = run.workspace.steps.iter().map(|step| &step.command).chain(&run.closing.check);
    let texts =
        process.command.iter().chain(&process.resume).chain(process.env.values()).chain(lines);
    texts.flat_map(|text| values::names(text)).map(Into::into).collect()
}

fn secrets(node: &Node, run: &Run) -> Result<()> {
    let names = value_names(run);
    if let Some(name) = names.iter().find(|name| !is_node_value(name)) {
        return Err(refuse("process", format_args!("this node has no value `$${name}$$`"), ""));
    }
    let as_values = names.iter().filter_map(|name| name.strip_prefix("secret.").map(String::from));
    let for_services = run.sandbox.services.values().flat_map(|service| service.secret.clone());
    let mut asked: Vec<_> = as_values.chain(for_services).collect();
    let mut is_misused = asked.iter().any(|name| name.starts_with(mirrors::SECRETS));
    for mirror in &run.workspace.mirrors {
        let own = mirrors::secret_name(&mirror.url);
        is_misused |= mirror.secret.iter().any(|it| it.starts_with(mirrors::SECRETS) && *it != own);
        asked.extend(mirror.secret.clone());
    }
    if is_misused {
        let why = "a mirror's token goes only to the mirror that it was saved for";
        return Err(refuse("secret", why, ""));
    }
    for name in asked {
        let is_listed = node.policy.secrets.iter().any(|it| it == "*" || *it == name);
        if !is_listed || name.starts_with(HUB_SECRETS) {
            let why = format!("{} is not allowed by the node's policy", Value::from(name));
            return Err(refuse("secret", why, "secrets"));
        }
        // A vault that does not open is not the run's fault. The run is accepted, and its turn
        // reports the error.
        let is_unknown = node.vault().list().is_ok_and(|all| all.iter().all(|it| it.name != name));
        // A dry run has not saved a mirror's token.
        if is_unknown && !name.starts_with(mirrors::SECRETS) {
            return Err(vault::unknown(&name));
        }
    }
    Ok(())
}

/// Fails on a record or a helper that the run names and that could have no effect.
/// Without `needs_helper`, its helpers may be the hub's defaults, which a role need not use.
pub(crate) fn names_nothing_missing(hub: &Hub, run: &Run, needs_helper: bool) -> Result<()> {
    let records = run.subscriptions.iter().flat_map(|it| &it.record);
    for record in records.filter(|record| *record != "self") {
        record_in(hub, "subscriptions.record", record)?;
    }
    let may_hand_off = run.process.tools.iter().all(|tools| tools.iter().any(|it| it == "handoff"));
    if needs_helper && !may_hand_off {
        let message = "`process.tools` does not grant `handoff`, so no helper would be called";
        return Err(Error::bad_input(message, "leave `--handoff` out, or grant the tool"));
    }
    Ok(())
}

/// The full hash of the record that a field names.
pub(crate) fn record_in(hub: &Hub, field: &str, name: &str) -> Result<String> {
    Ok(hub.record(name).at(format!("`{field}`"))?.hash)
}
