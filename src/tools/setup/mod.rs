//! Setting a hub up, and taking it down.

mod automate;
mod backup;
pub mod check;
mod doctor;
mod enroll;
mod extensions;
pub(crate) mod feed;
mod hook;
mod init;
mod key;
mod model;
pub(crate) mod node;
mod renew;
mod secret;
mod settings;
mod signin;
mod up;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<init::Init>(),
    Row::of::<up::Up>(),
    Row::of::<up::Down>(),
    Row::of::<hook::Hook>(),
    Row::of::<hook::Unhook>(),
    Row::of::<signin::Signin>(),
    Row::of::<settings::Configure>(),
    Row::of::<automate::Automate>(),
    Row::of::<renew::Renew>(),
    Row::of::<hook::HandOn>(),
    Row::of::<up::Dispatch>(),
    Row::of::<up::Keep>(),
    Row::of::<node::Configure>(),
    Row::of::<feed::Feed>(),
    Row::of::<enroll::Enroll>(),
    Row::of::<secret::Secret>(),
    Row::of::<key::Keys>(),
    Row::of::<backup::Backup>(),
    Row::of::<backup::Restore>(),
    Row::of::<doctor::Doctor>(),
    Row::of::<check::RunCheck>(),
    Row::of::<model::FetchModel>(),
    Row::of::<model::KeepModel>(),
    Row::of::<extensions::Skills>(),
    Row::of::<extensions::Plugins>(),
    Row::of::<extensions::Components>(),
];
