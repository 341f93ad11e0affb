//! Setting a hub up, and taking it down.

pub mod hook;
pub mod init;
pub mod keeper;
pub mod renew;
pub mod server;
pub mod settings;
pub mod signin;
pub mod up;

use super::Row;

pub const ROWS: &[Row] = &[
    Row::of::<init::Init>(),
    Row::of::<up::Up>(),
    Row::of::<up::Down>(),
    Row::of::<hook::Hook>(),
    Row::of::<hook::Unhook>(),
    Row::of::<signin::Signin>(),
    Row::of::<settings::Configure>(),
    Row::of::<renew::Renew>(),
    Row::of::<hook::HandOn>(),
    Row::of::<up::Dispatch>(),
    Row::of::<server::KeepServer>(),
    Row::of::<keeper::Keep>(),
];
