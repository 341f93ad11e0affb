//! Setting a hub up, and taking it down.

pub mod automate;
pub mod backup;
pub mod check;
pub mod doctor;
pub mod enroll;
pub mod extensions;
pub mod feed;
pub mod hook;
pub mod init;
pub mod key;
pub mod model;
pub mod node;
pub mod renew;
pub mod secret;
pub mod settings;
pub mod signin;
pub mod up;

use super::common::row::Row;

pub const ROWS: &[Row] = &[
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
