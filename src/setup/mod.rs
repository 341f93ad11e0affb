//! What `init` changes in a repository, and how that is undone.

pub mod backup;
pub mod folder;
pub mod install;
pub mod join;
pub mod journal;
pub mod keeper;
pub mod processes;
pub mod protect;
pub mod server;
pub mod strays;
pub mod systemd;
pub mod unignored;
