//! The tool `enroll`, which is the hub's side of a node's joining.

use std::collections::BTreeMap;

use ocx2_fossil::program;
use ocx2_protocol::validate;

use crate::hub::remote::roster;
use crate::setup::join::{self, Enrolled};
use crate::tools::common::prelude::*;

/// The capabilities of a joined node's login: to clone, and to push its own page.
const CAPABILITIES: &str = "gi";
const SHORTEST_PASSWORD: usize = 32;

/// Does the hub's part of an admin's `node join`.
///
/// It gives out agents' sync secrets, which Fossil's `configuration pull user` gives an admin too.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Enroll {
    /// The node's name.
    pub name: String,
    /// The public half of its key.
    pub key: String,
    /// For its own login.
    pub password: String,
    /// The logins to put in its care; each is made if need be.
    pub logins: Vec<String>,
}

impl Tool for Enroll {
    const SPEC: Spec =
        Spec::new("enroll", HelpGroup::Plumbing, Need::Admin, Effect::Writes).on(&[Surface::Web]);
    type Output = Enrolled;

    fn run(self, call: &Call) -> Result<Enrolled> {
        let (hub, own) = (call.hub()?, roster::login_of(&self.name));
        hub.require_own_file()?;
        if !validate::is_name(&self.name) || self.password.len() < SHORTEST_PASSWORD {
            return Err(Error::bad_input(
                "`name` or `password` is not valid",
                "use `ocx2 node join URL`",
            ));
        }
        let is_another = hub.joined_node(&self.name)?.is_some_and(|node| node.key != self.key);
        if is_another || self.name == hub.node.name() {
            return Err(join::name_is_taken(&self.name));
        }
        self.logins.iter().chain([&own]).try_for_each(|login| hub.check_agent_login(login))?;
        hub.vouch(&self.name, &self.key)?;
        let mut secrets = BTreeMap::new();
        for login in self.logins {
            hub.care_for(&login)?;
            let secret = hub.repo.sync_secret(&login)?.ok_or_else(|| {
                let hint = format!("give it one with `fossil user password {login}`");
                Error::refused(format!("the login `{login}` has no password"), hint)
            })?;
            secrets.insert(login, secret);
        }
        program::create_login(hub.repo.path(), &own, CAPABILITIES, &self.password)?;
        program::set_password(hub.repo.path(), &own, &self.password)?;
        Ok(Enrolled { secrets })
    }
}
