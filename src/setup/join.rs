//! Joining a hub and leaving it. Each step can be repeated, so running it again finishes the job.

use std::collections::BTreeMap;

use ocx2_fossil::{HubUrl, program};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{keeper, processes, systemd};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random::random_hex;
use crate::hub::remote::joined::Joined;
use crate::hub::remote::receive_log::ReceiveLog;
use crate::hub::remote::update::HubUpdate;
use crate::hub::remote::{client, roster};
use crate::hub::{Hub, logins};
use crate::node::membership::{Membership, Secret};
use crate::node::process_folder::ProcessFolder;
use crate::node::{Node, known};

/// The login that `launch` uses, and an admin's join puts in a node's care, unless told otherwise.
pub(crate) const USUAL_LOGIN: &str = "agent";

pub(crate) struct Request<'a> {
    pub url: &'a HubUrl,
    pub user: &'a str,
    pub(crate) password: &'a str,
    /// The logins to take into the node's care.
    pub(crate) logins: &'a [String],
    /// Whether to keep the user's own sync secret too.
    pub(crate) remember: bool,
}

pub(crate) fn join(node: &Node, request: &Request) -> Result<Hub> {
    let (url, user) = (request.url.to_string(), request.user);
    let cookie = ocx2_fossil::web_login(&url, user, request.password)?;
    let HubUpdate { facts, .. } = client::ask(&url, &cookie, "feed", &json!({}), 0)?;
    let folder = node.hub_folder(&facts.project_code);
    if facts.node.key == node.key()?.public() || known::own_file(&folder).is_some() {
        return Err(Error::refused(
            "this node already works on that hub's own file",
            "name the file with `-R`, or set OCX2_HOME to another folder for a second node",
        ));
    }
    let _one_at_a_time = files::lock(&folder.join("join.lock"))?;
    let earlier = Membership::at(node, &folder)?;
    let is_admin = facts.logins.iter().any(|it| it.name == user && it.capabilities.is_admin());
    // Someone who only signs in on a node that has joined leaves its own login as it is.
    let login = match &earlier {
        _ if is_admin => roster::login_of(node.name()),
        Some(earlier) => earlier.login.clone(),
        None => user.into(),
    };
    let project_code = facts.project_code;
    let membership = Membership { node: node.clone(), folder, url, login, project_code };
    let own_secret = ocx2_fossil::sync_secret(&membership.project_code, user, request.password);
    let secrets = if is_admin {
        enroll(&membership, &cookie, request.logins)?
    } else if let Some(other) = request.logins.iter().find(|login| *login != user) {
        return Err(Error::refused(
            format!("`{user}` is not an admin, so it cannot put `{other}` in a node's care"),
            format!("join as an admin, or as `{other}` itself"),
        ));
    } else {
        let is_agent = !request.remember || !request.logins.is_empty();
        is_agent.then(|| (user.to_owned(), own_secret.clone())).into_iter().collect()
    };
    if membership.login == user {
        membership.keep(Secret::Password, request.password)?;
    }
    if membership.login == user || request.remember {
        membership.keep(Secret::Sync(user), &own_secret)?;
    }
    let was_up = ProcessFolder(membership.folder.join("dispatcher")).end();
    let hub = settle(&membership, user)?;
    // For an admin, the hub has already checked the name.
    if !is_admin && is_name_taken(&hub, &facts.node.name)? {
        if earlier.is_none() {
            forget(&membership)?;
        }
        return Err(name_is_taken(node.name()));
    }
    for (login, secret) in &secrets {
        hub.check_agent_login(login)?;
        membership.keep(Secret::Sync(login), secret)?;
        files::make_folder(&hub.login_folder(login))?;
    }
    hub.announce()?;
    if was_up {
        processes::start_dispatcher(&hub)?;
        keeper::start(&hub, None)?;
    }
    Ok(hub)
}

/// Has the hub make the node's own login and vouch for its key. Gives the agents' secrets.
fn enroll(
    membership: &Membership,
    cookie: &str,
    logins: &[String],
) -> Result<BTreeMap<String, String>> {
    let Membership { node, url, login, project_code, .. } = membership;
    let cared_for = logins::in_care(&membership.folder);
    let usual = (logins.is_empty() && cared_for.is_empty()).then(|| USUAL_LOGIN.to_owned());
    let logins: Vec<_> = logins.iter().cloned().chain(cared_for).chain(usual).collect();
    let (key, password) = (node.key()?.public(), random_hex(24));
    let token: serde_json::Value = client::ask(url, cookie, "token", &json!({}), 0)?;
    let asked = json!({"name": node.name(), "key": key, "logins": logins, "password": password,
        "csrf": token["csrf"]});
    let Enrolled { secrets } = client::ask(url, cookie, "enroll", &asked, 0)?;
    membership.keep(Secret::Password, &password)?;
    let secret = ocx2_fossil::sync_secret(project_code, login, &password);
    membership.keep(Secret::Sync(login), &secret)?;
    Ok(secrets)
}

/// Makes the clone and the receive log, anew if the hub has gone back to an older state.
fn settle(membership: &Membership, user: &str) -> Result<Hub> {
    let (node, clone) = (&membership.node, membership.clone_path());
    membership.save()?;
    let joined = Joined::open(membership.clone())?;
    let diverged = joined.diverged();
    if clone.exists() {
        joined.catch_up()?;
    }
    drop(joined);
    if diverged.exists() || !clone.exists() {
        drop_copies(membership)?;
        ocx2_fossil::clone(&membership.url, &membership.sender(&membership.login)?, &clone)?;
        files::remove(&diverged)?;
    }
    program::use_wal(&clone)?;
    // Commands on this node then ask as whoever joined it.
    program::create_login(&clone, user, "", "")?;
    program::set_setting(&clone, "default-user", Some(user))?;
    Joined::open(membership.clone())?.catch_up()?;
    Hub::open(node.clone(), &clone)
}

fn is_name_taken(hub: &Hub, hubs_own: &str) -> Result<bool> {
    let (name, key) = (hub.node.name(), hub.node.key()?.public());
    Ok(name == hubs_own || hub.joined_node(name)?.is_some_and(|it| it.key != key))
}

pub(crate) fn name_is_taken(name: &str) -> Error {
    Error::refused(
        format!("the hub already has a node named `{name}`, with another key"),
        format!(
            "rename this one with `ocx2 node --set name=NEW`, or empty the wiki page `node/{name}`"
        ),
    )
}

/// Ends the processes that read the clone, and removes it and the receive log.
fn drop_copies(membership: &Membership) -> Result<()> {
    for process in membership.node.processes() {
        if process.0.starts_with(&membership.folder) {
            process.end();
        }
    }
    super::with_logs(&membership.clone_path()).iter().try_for_each(|path| files::remove(path))?;
    ReceiveLog::remove(&membership.folder)
}

fn forget(membership: &Membership) -> Result<()> {
    drop_copies(membership)?;
    membership.forget()
}

/// Stops working for a hub and forgets its secrets. Workspaces are kept.
pub(crate) fn leave(membership: &Membership) -> Result<()> {
    // The systemd unit is removed. With no clone to work on, it would fail and start again for
    // ever.
    systemd::remove(&membership.folder)?;
    let told = Hub::open(membership.node.clone(), &membership.clone_path()).and_then(|hub| {
        processes::end_all(&hub)?;
        hub.write_own_page(String::new())
    });
    if let Err(error) = told {
        tracing::warn!("the hub still lists this node: {error}");
    }
    forget(membership)
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Enrolled {
    /// Each login's sync secret.
    pub secrets: BTreeMap<String, String>,
}
