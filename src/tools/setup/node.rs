//! The tool `node`, which shows and changes this node, and joins it to a hub.

use std::io::{BufRead, Read};
use std::path::PathBuf;

use ocx2_fossil::HubUrl;
use ocx2_protocol::fragment;
use zeroize::Zeroizing;

use crate::base::error::AtPath;
use crate::base::files;
use crate::hub::logins;
use crate::hub::remote::roster;
use crate::node::Node;
use crate::node::membership::Membership;
use crate::node::policy::Policy;
use crate::setup::join::{self, Request};
use crate::terminal::{layout, unseen};
use crate::tools::common::prelude::*;

const PASSWORD_BYTES: u64 = 4 << 10;

/// Shows this node's key and policy, changes the policy, or joins a hub on another host.
///
/// `node join URL --user ADMIN` reads that login's password from the terminal or standard input.
/// The hub then makes a login for the node and vouches for its key; the admin's password is not
/// kept. Joined as any other login, the node keeps that login's secret and works under it.
/// `ocx2 up -R URL` starts the work.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Configure {
    /// `join` or `leave`. Default: show.
    pub action: Option<String>,
    /// The hub's URL. Default: `-R`.
    pub url: Option<String>,
    /// With `join`: a login to take into this node's care, made if need be. Default: `agent`.
    pub login: Vec<String>,
    /// With `join`: keep the user's own secret, so that commands here can write as that login.
    pub remember: bool,
    /// With `join`: allow an `http://` URL of another host, although the password and the secrets
    /// then travel unencrypted.
    plain_http: bool,
    /// Change the policy: `FIELD=JSON`, as in `parallel_turns=2`; `null` restores the default.
    pub set: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Shown {
    pub name: String,
    /// The public half of the key that signs its reports.
    pub key: String,
    pub folder: PathBuf,
    pub(crate) policy: Policy,
    /// The hubs that it has joined.
    pub(crate) hubs: Vec<JoinedHub>,
    /// The fields of a run that it can enforce. Left out when the command changes something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) enforces: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct JoinedHub {
    pub url: String,
    /// The login that the node reads it under.
    pub login: String,
    /// The logins in the node's care.
    pub logins: Vec<String>,
}

impl Tool for Configure {
    const SPEC: Spec = Spec::new("node", HelpGroup::SetUp, Need::Nothing, Effect::Writes)
        .words(&["action", "url"]);
    type Output = Shown;

    fn run(self, call: &Call) -> Result<Shown> {
        let action = self.action.as_deref().unwrap_or("show");
        let is_for_join = self.remember || self.plain_http || !self.login.is_empty();
        let has_surplus =
            (is_for_join && action != "join") || (self.url.is_some() && action == "show");
        if !["show", "join", "leave"].contains(&action) || has_surplus {
            let message =
                format!("`node {action}` is not a command, or does not take these options");
            let hint = "try `ocx2 node join URL`, or see `ocx2 help node`";
            return Err(Error::bad_input(message, hint));
        }
        let mut node = Node::open()?;
        if !self.set.is_empty() {
            node.policy = change_policy(&node, &self.set)?;
            for process in node.processes() {
                process.poke();
            }
            roster::announce_everywhere(&node)?;
        }
        match action {
            "join" => self.join(call, &node)?,
            "leave" => join::leave(&Membership::of_url(&node, &self.url(call)?.to_string())?)?,
            _ => {}
        }
        let hubs = Membership::all(&node)?.into_iter().map(|it| JoinedHub {
            logins: logins::in_care(&it.folder),
            url: it.url,
            login: it.login,
        });
        Ok(Shown {
            name: node.name().into(),
            key: node.key()?.public(),
            hubs: hubs.collect(),
            enforces: (action == "show" && self.set.is_empty()).then(roster::enforced_fields),
            folder: node.folder,
            policy: node.policy,
        })
    }

    /// The policy is shown as `--set` takes it.
    fn show(shown: &Shown) -> Option<String> {
        let mut rest = serde_json::to_value(shown).ok()?;
        let policy = rest.as_object_mut()?.shift_remove("policy")?;
        let fields = policy.as_object()?.iter().map(|(name, value)| format!("  {name}={value}\n"));
        Some(format!("{}\npolicy:\n{}", layout::of(&rest), fields.collect::<String>()))
    }
}

impl Configure {
    fn url(&self, call: &Call) -> Result<HubUrl> {
        Ok(HubUrl::parse(self.url.as_deref().or(call.repository.as_deref()).unwrap_or_default())?)
    }

    fn join(&self, call: &Call, node: &Node) -> Result<()> {
        let url = self.url(call)?;
        let user = call.user.clone().or(url.login.clone()).ok_or_else(|| {
            Error::bad_input("no login is named to join with", "name an admin with `--user`")
        })?;
        if url.is_exposed() && !self.plain_http {
            return Err(Error::refused(
                format!(
                    "{url} is plain HTTP, so the password and the secrets could be read on the way"
                ),
                "join by an https:// URL; on a network that you trust, such as a VPN, add `--plain-http`",
            ));
        }
        let password = read_password(&user)?;
        call.progress(&format!("Joining {url} as the node `{}`.", node.name()));
        let (logins, remember) = (&self.login, self.remember);
        let request = Request { url: &url, user: &user, password: &password, logins, remember };
        if !join::join(node, &request)?.dispatcher().is_there() {
            call.progress(&format!("Joined. Start its work with `ocx2 up -R {url}`.\n"));
        }
        Ok(())
    }
}

/// One line of standard input, which a terminal does not show.
fn read_password(user: &str) -> Result<Zeroizing<String>> {
    let prompt = format!("Password of {user}");
    let line = unseen::read(&prompt, |it, line| it.take(PASSWORD_BYTES).read_until(b'\n', line))?;
    let line = Zeroizing::new(files::text(&line).at("the password")?);
    match line.trim_end_matches(['\r', '\n']) {
        "" => Err(Error::bad_input(
            format!("no password was given for `{user}`"),
            "type it, or pipe it in; one in the URL is not used, since other users can see it",
        )),
        password => Ok(Zeroizing::new(password.into())),
    }
}

fn change_policy(node: &Node, assignments: &[String]) -> Result<Policy> {
    let (path, hint) = (Policy::path(&node.folder), "`ocx2 node` shows the fields");
    let _one_writer = files::lock(&node.folder.join("policy.lock"))?;
    let mut json = serde_json::to_value(Policy::load(&node.folder)?)?;
    for assignment in assignments {
        fragment::set(&mut json, assignment).map_err(|why| Error::bad_input(why, hint))?;
    }
    let policy: Policy = serde_path_to_error::deserialize(json)
        .map_err(|mistake| Error::bad_input(mistake, hint))?;
    let policy = policy.checked(&path)?;
    if let Some(joined) = Membership::all(node)?.pop().filter(|_| policy.name != node.name()) {
        return Err(Error::refused(
            format!("{} knows this node as `{}`", joined.url, node.name()),
            format!("first run `ocx2 node leave {}`", joined.url),
        ));
    }
    files::write_json(&path, &policy).map(|()| policy)
}
