//! Sets a hub up and undoes that, joins a node to it, and starts and ends its processes.

pub(crate) mod backup;
pub(crate) mod folder;
pub(crate) mod install;
pub(crate) mod join;
pub(crate) mod journal;
pub(crate) mod keeper;
pub(crate) mod processes;
pub(crate) mod protect;
pub(crate) mod server;
pub(crate) mod strays;
pub(crate) mod systemd;
mod unignored;
