//! Sending artifacts to a hub, and keeping a clone of one.

mod advance;
mod clones;
mod signed;
mod web;
mod xfer;

use std::fmt;
use std::path::PathBuf;

pub use clones::{clone, pull, push_unchecked};
pub use signed::{CARD_COOKIE, SYNC_TYPES, SyncRequest};
pub(crate) use web::user_in;
pub use web::{HubUrl, http_agent, post_json, web_login};
pub use xfer::{push, read_sync_reply};

use crate::Error;

#[derive(Clone, PartialEq, Eq)]
pub struct Sender {
    pub login: String,
    /// The login's sync secret: 40 hexadecimal digits.
    pub secret: String,
    pub project_code: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A repository on this host. No server need be running.
    File(PathBuf),
    Url(String),
}

impl fmt::Debug for Sender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Sender").field("login", &self.login).finish_non_exhaustive()
    }
}

/// The error for what a hub said to `login`.
fn explain(said: &str, login: &str) -> Error {
    if said.contains("login failed") || said.contains("incorrect password") {
        wrong_password(login)
    } else if said.contains("not authorized to write") {
        Error::refused(
            format!("the login {login:?} may not write to the hub"),
            "have an admin add the capability `i` to it, with `fossil user capabilities`",
        )
    } else if said.contains("not authorized") {
        Error::refused(
            format!("the login {login:?} may not read or clone the hub"),
            "have an admin add the capabilities `g` and `o` to it",
        )
    } else if said.contains("wrong project") {
        Error::refused("the hub holds another project", "check the hub's path or URL")
    } else {
        Error::diagnose(said)
    }
}

fn wrong_password(login: &str) -> Error {
    Error::refused(
        format!("the hub does not know the login {login:?} with this password"),
        "check both; an admin can set a password with `fossil user password`",
    )
}
