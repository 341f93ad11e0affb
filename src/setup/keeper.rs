//! The keeper: the process of `up` that starts the server or the dispatcher again if either dies.

use std::fs::File;
use std::time::Duration;

use super::processes::start_dispatcher;
use super::{server, strays};
use crate::base::backoff::Backoff;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::node::process_folder::{ProcessFolder, is_lost};
use crate::node::{Node, spawn};

/// Whoever starts or ends the hub's processes holds the lock on this file.
pub(crate) const LOCK: &str = "up.lock";
/// This file is in the node's folder for a hub from `up` until `down`.
pub(crate) const WANTED: &str = "is-up";
/// How often the keeper looks for a process that has died.
const PATROL: Duration = Duration::from_secs(2);

/// Starts a keeper in the background, in place of any other. With a port it keeps the server too.
pub(crate) fn start(hub: &Hub, port: Option<u16>) -> Result<()> {
    files::write(&hub.folder.join(WANTED), b"")?;
    let port = port.map(|port| format!("--port={port}"));
    let command = hub.command("keep", port.as_deref().as_slice())?;
    spawn::replace(&hub.keeper(), command, "keeper")
}

/// Keeps the hub's processes until `down`. It holds no handle on the hub meanwhile.
pub(crate) fn keep(hub: Hub, port: Option<u16>) -> Result<()> {
    let (node_folder, hub_folder) = (hub.node.folder.clone(), hub.folder.clone());
    let (repository, dispatcher) = (hub.repo.path().to_owned(), hub.dispatcher());
    let kept: Vec<_> = port.map(|_| hub.server()).into_iter().chain([dispatcher]).collect();
    drop(hub);
    let (own_folder, mut starts) = (File::open(&hub_folder).at(&hub_folder)?, Backoff::default());
    loop {
        std::thread::sleep(PATROL);
        if is_lost(&own_folder, &hub_folder) {
            strays::end_homeless(&node_folder, &repository, &hub_folder);
            let message = format!("the node's folder {} was deleted", hub_folder.display());
            return Err(Error::unavailable(message, "run `ocx2 init`, which says how to recover"));
        }
        if !hub_folder.join(WANTED).exists() {
            return Ok(());
        }
        if kept.iter().all(ProcessFolder::is_there) {
            starts.forget_if_calm();
        } else if starts.fail() {
            strays::end_homeless(&node_folder, &repository, &hub_folder);
            let node = Node::at(node_folder.clone());
            let opened = node.and_then(|node| Hub::open_stale(node, &repository));
            // Another project's hub has taken this one's path.
            if opened.as_ref().is_ok_and(|hub| hub.folder != hub_folder) {
                return Ok(());
            }
            if let Err(error) = opened.and_then(|hub| start_again(&hub, port)) {
                tracing::warn!("{}", error.explained());
            }
        }
    }
}

fn start_again(hub: &Hub, port: Option<u16>) -> Result<()> {
    let _one_at_a_time = files::lock(&hub.folder.join(LOCK))?;
    if !hub.folder.join(WANTED).exists() {
        return Ok(());
    }
    // Each is tried whatever comes of the other, since agents can work without the server.
    let dispatching = if hub.dispatcher().is_there() { Ok(()) } else { start_dispatcher(hub) };
    let needs_server = port.is_some() && !hub.server().is_there();
    dispatching.and(if needs_server { server::start(hub, port) } else { Ok(()) })
}
