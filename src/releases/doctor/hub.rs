//! The checks of one hub, as this node reaches it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ocx2_fossil::{Endpoint, ErrorKind, program};
use ocx2_protocol::NODE_LOGIN;
use serde_json::Value;

use super::{Check, host, lacks};
use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::link::{self, Role};
use crate::hub::remote::joined::Joined;
use crate::node::Node;
use crate::node::spawn::shell_word;
use crate::releases::bounded;
use crate::secrets::keys::Key;
use crate::setup::install::{self, is_hooked};
use crate::setup::join::USUAL_LOGIN;
use crate::setup::journal::is_wal;
use crate::template::runner::survey::survey;

const FIX: &str = "run `ocx2 doctor --fix`";

pub(crate) fn of_hub(hub: &Hub) -> Vec<Check> {
    let mut checks = match (hub.link.joined(), hub.link.role()) {
        (Some(joined), _) => vec![Check::of("hub", reach(joined))],
        (None, Role::Hub) => vec![
            Check::of("hub", own_file(hub)),
            host::disk(hub.repo.path().parent().unwrap_or(Path::new("/"))).about("hub"),
            Check::of("hook", hook(hub)),
            Check::of("extension", extension(hub)),
        ],
        (None, _) => return vec![Check::of("hub", hub.require_senders().map(|()| String::new()))],
    };
    checks.push(Check::advice("waking", waking(hub)));
    checks.push(Check::advice("vouched", vouched(hub)));
    let mut logins = hub.logins_in_care();
    logins.retain(|login| login != hub.own_login());
    logins.insert(0, hub.own_login().into());
    checks.extend(logins.iter().map(|it| Check::of("login", login(hub, it)).about(it)));
    match survey(hub, USUAL_LOGIN) {
        Err(error) => checks.push(Check::of("runner", Err(error))),
        Ok(runners) => checks.extend(runners.into_iter().map(|runner| {
            let state = runner.show().lines().next().unwrap_or_default().to_owned();
            let state = state.strip_prefix(&format!("{}: ", runner.name)).unwrap_or(&state);
            let version = runner.version.map(|it| format!(" ({it})")).unwrap_or_default();
            let detail = format!("{state}{version}");
            let tried = runner.needs.map_or(Ok(detail.clone()), |fix| lacks(detail, fix));
            Check::advice("runner", tried).about(&runner.name)
        })),
    }
    checks
}

fn reach(joined: &Joined) -> Result<String> {
    let url = &joined.membership.url;
    joined.catch_up()?;
    if joined.diverged().exists() {
        let what =
            "the hub was restored or has shunned something, so the clone may hold more than it";
        return lacks(what, format!("run `ocx2 node join {url}` again, which clones it anew"));
    }
    let ahead = joined.last_answer()?.ahead_milliseconds / 1000;
    Ok(format!("{url} answers; its clock is {ahead} s ahead of this host's"))
}

fn own_file(hub: &Hub) -> Result<String> {
    if !is_wal(hub)? {
        return lacks("the hub has no write-ahead log, so readers can lock pushes out", FIX);
    }
    Ok(format!("{} opens, with a write-ahead log", hub.repo.path().display()))
}

/// Starts the hook's own script with its last line changed, so that it wakes nothing.
fn hook(hub: &Hub) -> Result<String> {
    if !is_hooked(hub)? {
        return Ok("not installed; `up` needs none".into());
    }
    let script = files::read(&hub.folder.join(install::HOOK_SCRIPT))?.unwrap_or_default();
    let script = String::from_utf8_lossy(&script);
    let (start, _) = script.split_once("\nexec \"$program\"").unwrap_or_default();
    let asks_version = format!("{start}\nexec \"$program\" --version");
    let ran = bounded::run(Command::new("/bin/sh").env_clear(), asks_version.as_bytes())?;
    match ran.out.trim() {
        version if version.starts_with("ocx2 ") => Ok(format!("installed; it starts {version}")),
        _ => lacks("the hook's script is gone, or the program that it names", "run `ocx2 hook`"),
    }
}

/// Asks the running server, or else has Fossil answer one request without one.
fn extension(hub: &Hub) -> Result<String> {
    let (page, folder) = ("ext/ocx2/echo", hub.extension_folder());
    let body = match hub.url() {
        Some(url) => {
            let (_, body) = ocx2_fossil::post_json(&url, page, "", b"{}", Duration::from_secs(60))?;
            String::from_utf8_lossy(&body).into_owned()
        }
        None if !folder.exists() => {
            return Ok("not written yet; `ocx2 up` or `ocx2 doctor --fix` writes it".into());
        }
        None => {
            let mut fossil = Command::new(crate::node::host::which("fossil").unwrap_or_default());
            fossil.env_clear().args(["http", "--nojail", "--nodelay", "--nossl", "--extroot"]);
            let request = format!("GET /{page}?json HTTP/1.0\r\nHost: localhost\r\n\r\n");
            let ran = bounded::run(fossil.arg(&folder).arg(hub.repo.path()), request.as_bytes())?;
            ran.out.split_once("\r\n\r\n").unwrap_or_default().1.to_owned()
        }
    };
    // A refusal is an answer too: visitors may have no right to the page.
    match serde_json::from_str::<Value>(&body) {
        Ok(answer) if answer["error"].is_null() || answer["error"]["code"] == "refused" => {
            Ok(format!("Fossil runs it; your own server needs `--extroot {}`", shell_word(folder)))
        }
        Ok(answer) => lacks(format!("it answers with {}", answer["error"]["message"]), FIX),
        Err(_) => lacks(
            format!("Fossil does not run {}", folder.join("ocx2").display()),
            format!("{FIX}, and see that the hub's file belongs to the node's account"),
        ),
    }
}

fn waking(hub: &Hub) -> Result<String> {
    match hub.dispatcher().info().and_then(|info| info.pid) {
        Some(pid) => Ok(format!("the dispatcher runs as process {pid}")),
        None if is_hooked(hub)? => Ok("the hook starts the dispatcher after a sync".into()),
        None => lacks("nothing wakes agents when an entry arrives", "run `ocx2 up`"),
    }
}

fn vouched(hub: &Hub) -> Result<String> {
    let key = Key::load(&hub.node.folder.join("node.key"))?.map(|key| key.public());
    hub.root_key()?;
    let ring = hub.keyring(None)?;
    match key {
        Some(key) if ring.accepts_new(&key) => Ok("the root key vouches for this node's".into()),
        Some(key) if ring.root.is_some() => lacks(
            "the root key does not vouch for this node's, so `verify` fails its reports",
            format!("on the hub's host, run `ocx2 key vouch {key} --node {}`", hub.node.name()),
        ),
        _ => {
            Ok("nothing is signed yet; the hub's own node vouches for itself when it signs".into())
        }
    }
}

/// Checks that a login may push, with an empty push. The hub allows that only if it would take a
/// real one.
fn login(hub: &Hub, login: &str) -> Result<String> {
    if hub.capabilities(login)?.is_none() {
        let fix = format!("{FIX} on the hub's host");
        return lacks(format!("the hub has no login `{login}`"), fix);
    }
    if login != NODE_LOGIN {
        hub.check_agent_login(login)?;
    } else {
        hub.require_node_login()?;
    }
    let (endpoint, sender) = match hub.link.joined().map(|joined| &joined.membership) {
        Some(joined) => (Endpoint::Url(joined.url.clone()), joined.sender(login)?),
        None => (Endpoint::File(hub.repo.path().into()), link::sender(&hub.repo, login)?),
    };
    match (ocx2_fossil::push(&endpoint, &sender, &[]), endpoint) {
        (Ok(()), _) => Ok("it may push".into()),
        (Err(error), Endpoint::Url(url)) if error.kind == ErrorKind::Refused => {
            lacks(error.message, format!("run `ocx2 node join {url}` again, for its new secret"))
        }
        (Err(error), _) => Err(error.into()),
    }
}

/// Puts right what is ocx2's own and needs no decision.
pub(crate) fn mend(node: &Node, hub: Option<&Hub>, extensions: &[&str]) -> Result<()> {
    for file in host::key_files(node).iter().filter(|file| file.exists()) {
        files::set_mode(file, 0o600)?;
    }
    let Some(hub) = hub.filter(|hub| hub.link.role() == Role::Hub) else { return Ok(()) };
    program::use_wal(hub.repo.path())?;
    for login in hub.logins_in_care().iter().map(|it| &**it).chain([NODE_LOGIN]) {
        hub.care_for(login)?;
    }
    install::write_extensions(hub, extensions).map(drop)
}
