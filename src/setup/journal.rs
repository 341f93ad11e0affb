//! How a repository stood before `init`. It is written before anything changes, so `--undo` can
//! follow an `init` that was cut off, and it lives in the repository, so it moves with a backup.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ocx2_fossil::program;
use ocx2_protocol::NODE_LOGIN;
use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};

use super::protect;
use crate::base::error::{Error, Result};
use crate::base::random::random_hex;
use crate::hub::settings::parse_row;
use crate::hub::{Hub, rights};

const ROW: &str = "ocx2-init";
/// What a repository gets only if `init` makes it. Git has no cookies to sign in with.
pub(crate) const NEW_HUB_SETTINGS: [(&str, &str); 1] = [("http_authentication_ok", "1")];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    v: u32,
    was_wal: bool,
    had_login: bool,
    /// The settings that `init` wrote, with what each held before.
    settings: BTreeMap<String, Option<String>>,
    /// The file's mode, if it was open to other accounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// Whether the hub has been given our content security policy.
    #[serde(default)]
    pub has_set_policy: bool,
    /// The setup login of a new repository, until its password has been shown.
    pub unshown: Option<Unshown>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unshown {
    login: String,
    /// A digest that shows whether someone has set a password since.
    digest: Option<String>,
}

impl Unshown {
    pub(crate) fn of(hub: &Hub, login: &str) -> Result<Self> {
        let digest = hub.repo.sync_secret(login)?.map(|it| ocx2_fossil::hash(it.as_bytes()));
        Ok(Self { login: login.into(), digest })
    }

    /// A new password in place of one that no one has seen.
    pub(crate) fn replace(&self, hub: &Hub) -> Result<Option<String>> {
        if *self != Self::of(hub, &self.login)? {
            return Ok(None);
        }
        let password = random_hex(16);
        set_password(hub, &self.login, Some(&password)).map(|()| Some(password))
    }
}

/// Sets or removes a login's password. Without one, no one can act as the login.
fn set_password(hub: &Hub, login: &str, password: Option<&str>) -> Result<()> {
    let project = hub.repo.project_code()?;
    let secret = password.map(|it| ocx2_fossil::sync_secret(&project, login, it));
    let update = "UPDATE user SET pw = ?, cookie = NULL, mtime = unixepoch() WHERE login = ?";
    let write = || {
        let sql = Connection::open_with_flags(hub.repo.path(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        sql.busy_timeout(Duration::from_secs(30))?;
        sql.execute(update, [&secret.unwrap_or_default(), login]).map(drop)
    };
    Ok(write().map_err(ocx2_fossil::Error::from)?)
}

pub(crate) fn is_wal(hub: &Hub) -> Result<bool> {
    Ok(hub.repo.column::<String>("PRAGMA journal_mode", [])? == ["wal"])
}

fn has_node_login(hub: &Hub) -> Result<bool> {
    Ok(hub.repo.login(NODE_LOGIN)?.is_some_and(|login| !login.retired))
}

impl Journal {
    pub(crate) fn read(hub: &Hub) -> Result<Option<Self>> {
        hub.repo.setting(ROW)?.map(|text| parse_row(ROW, &text, |it: &Self| it.v)).transpose()
    }

    pub(crate) fn read_or_begin(hub: &Hub) -> Result<Self> {
        let (was_wal, had_login) = (is_wal(hub)?, has_node_login(hub)?);
        Ok(Self::read(hub)?.unwrap_or(Self { v: 1, was_wal, had_login, ..Self::default() }))
    }

    pub(crate) fn save(&self, hub: &Hub) -> Result<()> {
        if Self::read(hub)?.as_ref() == Some(self) {
            return Ok(());
        }
        Ok(program::set_setting(hub.repo.path(), ROW, Some(&serde_json::to_string(self)?))?)
    }

    /// Notes what a setting holds, before it is first written.
    pub(crate) fn keep(&mut self, hub: &Hub, name: &str) -> Result<()> {
        let before = hub.repo.setting(name)?;
        self.settings.entry(name.into()).or_insert(before);
        self.save(hub)
    }

    /// Makes the node's login, or brings it back from retirement. Says whether it did.
    pub(crate) fn admit_node(hub: &Hub) -> Result<bool> {
        let had_login = has_node_login(hub)?;
        if !had_login && hub.repo.login(NODE_LOGIN)?.is_some() {
            set_password(hub, NODE_LOGIN, Some(&random_hex(20)))?;
            program::set_capabilities(hub.repo.path(), NODE_LOGIN, "i")?;
        }
        hub.care_for(NODE_LOGIN).map(|()| !had_login)
    }

    /// Puts back the settings and the mode, retires the node's login, and lists what that changed.
    pub(crate) fn restore(&self, hub: &Hub) -> Result<Vec<String>> {
        let (path, mut changed) = (hub.repo.path(), Vec::new());
        for (name, before) in &self.settings {
            if hub.repo.setting(name)? != *before {
                program::set_setting(path, name, before.as_deref())?;
                changed.push(format!("put the setting `{name}` back as it was"));
            }
        }
        if self.mode.map(|mode| protect::restore_mode(path, mode)).transpose()? == Some(true) {
            changed.push("put the file's mode back as it was".into());
        }
        if !self.had_login && has_node_login(hub)? {
            // The login is never deleted, because Fossil would give its history to the next login
            // that is made.
            program::set_capabilities(path, NODE_LOGIN, "")?;
            set_password(hub, NODE_LOGIN, None)?;
            changed.push(format!("retired the login `{NODE_LOGIN}`"));
        }
        program::set_setting(path, rights::ROW, None)?;
        Ok(changed)
    }

    /// The last step of an undo. The journal mode changes only while no one has the file open.
    pub(crate) fn end(&self, hub: Hub) -> Result<Vec<String>> {
        let path = hub.repo.path().to_owned();
        let must_switch = !self.was_wal && is_wal(&hub)?;
        drop(hub);
        if must_switch {
            // SQLite does not wait for this lock, and any passing request holds it, so the change
            // is retried.
            let leave_wal = |sql: Connection| sql.execute_batch("PRAGMA journal_mode = DELETE");
            let deadline = Instant::now() + Duration::from_secs(5);
            ocx2_fossil::between_writers(
                || Connection::open(&path).and_then(leave_wal),
                |switched| switched.is_err() && Instant::now() < deadline,
            )
            .map_err(|error| {
                Error::unavailable(
                    format!("all else is undone, but the journal mode is still WAL: {error}"),
                    "stop what has the repository open, then run `ocx2 init --undo` again",
                )
            })?;
        }
        program::set_setting(&path, ROW, None)?;
        Ok(Vec::from_iter(must_switch.then(|| "turned the write-ahead log off".into())))
    }
}
