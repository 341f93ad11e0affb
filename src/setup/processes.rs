//! Starts a hub's dispatcher, and ends all of its processes.

use schemars::JsonSchema;
use serde::Serialize;

use super::keeper::{LOCK, WANTED};
use super::{server, strays};
use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::node::spawn;
use crate::session;

pub(crate) fn start_dispatcher(hub: &Hub) -> Result<()> {
    // Any running dispatcher is replaced. One that the hook started does not watch, and an old one
    // has an old PATH.
    spawn::replace(&hub.dispatcher(), hub.command("dispatch", &["--watch"])?, "dispatcher")
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ended {
    /// Whether a server was running.
    pub server: bool,
    /// How many sessions were ended.
    pub sessions: usize,
}

impl Ended {
    pub(crate) fn among(processes: &[strays::Background]) -> Self {
        let count = |tool| processes.iter().filter(|process| process.tool == tool).count();
        Self { server: count("keep-server") > 0, sessions: count("serve") }
    }
}

pub(crate) fn end_all(hub: &Hub) -> Result<Ended> {
    // On a full disk there may be no lock to be had, and everything must end all the same.
    let _one_at_a_time = files::lock(&hub.folder.join(LOCK));
    files::remove(&hub.folder.join(WANTED))?;
    hub.keeper().end();
    let server = server::end(hub);
    hub.dispatcher().end();
    let _ = hub.mark_down();
    hub.lander().end();
    hub.upstream_follower().end();
    let end = |(record, login): &(String, String)| {
        let was_there = UnitFolder::of(hub, record, login).session().is_there();
        if let Err(error) = session::end(hub, record, login) {
            tracing::warn!("{error}; the next `up` closes the turn that was cut off");
        }
        usize::from(was_there)
    };
    let sessions: usize = UnitFolder::all(hub).iter().map(end).sum();
    let rest = Ended::among(&strays::end_all(&hub.node.folder, hub.repo.path()));
    // A model serves all of the node's hubs, and stops by itself once it is idle.
    if hub.node.processes().iter().all(|process| process.0.starts_with(&hub.folder)) {
        ocx2_runners::models::stop(&hub.node.models());
    }
    Ok(Ended { server: server || rest.server, sessions: sessions + rest.sessions })
}
