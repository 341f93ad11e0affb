//! Starting and ending a hub's processes.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::server;
use crate::error::{Error, Result};
use crate::hub::link::Role;
use crate::node::place::Place;
use crate::node::presence::wait_until;
use crate::node::{dispatch, session, spawn};
use crate::protocol::NODE_LOGIN;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Serves the hub on this host's loopback, and wakes agents as entries arrive.
#[derive(Deserialize, JsonSchema)]
pub struct Up {
    /// 0 picks a free port. Default: the first free one from 8080.
    pub port: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
pub struct Running {
    pub url: Option<String>,
    /// The dispatcher's process.
    pub pid: Option<i32>,
    pub node: String,
}

impl Tool for Up {
    const SPEC: Spec = Spec::new("up", Job::SetUp, Need::Trusted, Effect::Writes);
    type Output = Running;

    fn run(self, call: &Call) -> Result<Running> {
        let hub = call.hub()?;
        hub.require_senders()?;
        ocx2_sandbox::require()?;
        let _one_at_a_time = crate::files::lock(&hub.folder.join("up.lock"))?;
        if hub.link.role() == Role::Hub {
            hub.care_for(NODE_LOGIN)?;
            server::start(hub, self.port)?;
        }
        // One that the hook started does not watch, and an old one has an old PATH.
        let dispatcher = hub.dispatcher();
        dispatcher.end();
        spawn::detached(hub.command("dispatch", &["--watch"])?, &dispatcher.log())?;
        if !wait_until(Duration::from_secs(20), || dispatcher.is_there()) {
            return Err(Error::unavailable(
                "the dispatcher did not start",
                format!("read {}", dispatcher.log().display()),
            ));
        }
        Ok(Running {
            url: hub.url(),
            pid: dispatcher.card().and_then(|card| card.pid),
            node: hub.node.name().into(),
        })
    }
}

/// Ends the server, the dispatcher and every session. No input is lost; `up` carries on.
#[derive(Deserialize, JsonSchema)]
pub struct Down {}

#[derive(Serialize, JsonSchema)]
pub struct Ended {
    /// Whether a server was running.
    pub server: bool,
    /// How many sessions were ended.
    pub sessions: usize,
}

impl Tool for Down {
    const SPEC: Spec = Spec::new("down", Job::SetUp, Need::Trusted, Effect::Writes);
    type Output = Ended;

    fn run(self, call: &Call) -> Result<Ended> {
        let hub = call.hub()?;
        let server = server::end(hub);
        hub.dispatcher().end();
        let ended: Vec<_> = Place::all(hub)
            .iter()
            .map(|(record, login)| session::end(hub, record, login))
            .collect();
        ocx2_runners::models::stop(&hub.node.folder.join("models"));
        let sessions = ended.into_iter().map(|ended| ended.map(usize::from)).sum::<Result<_>>()?;
        Ok(Ended { server, sessions })
    }
}

/// Is the node's dispatcher for a hub.
#[derive(Deserialize, JsonSchema)]
pub struct Dispatch {
    /// Also watch the repository's file.
    #[serde(default)]
    pub watch: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Nothing {}

impl Tool for Dispatch {
    const SPEC: Spec = Spec::new("dispatch", Job::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        dispatch::run(call.open_hub()?, self.watch).map(|()| Nothing {})
    }
}
