//! Changes to settings, logins and hooks, none of which is an artifact.
//!
//! Each is one SQL transaction on the rows that Fossil's own commands write. Those commands
//! would take several steps, and would read a value that starts with a dash as an option.

use std::path::Path;

use rusqlite::{Transaction, TransactionBehavior};
use serde_json::{Value, json};

use crate::repository::CATEGORIES;
use crate::writers::patiently;
use crate::{Error, Repository, Result};

const AFTER_RECEIVE: &str = "after-receive";

/// Switches to the journal mode in which readers and a writer never wait for each other.
pub fn use_wal(path: &Path) -> Result<()> {
    let repository = Repository::open_writable(path)?;
    let switch =
        || Ok(repository.sql().query_row("PRAGMA journal_mode = WAL", [], |r| r.get(0))?);
    let mode: String = patiently(switch)?;
    if mode == "wal" {
        return Ok(());
    }
    Err(Error::unavailable("cannot use a write-ahead log", "move it to a local disk").at(path))
}

/// Writes a setting, or removes it if `value` is `None`.
pub fn set_setting(path: &Path, name: &str, value: Option<&str>) -> Result<()> {
    edit(path, |repository| write_setting(repository, name, value))
}

/// Replaces a setting with what `change` makes of its present value. The hub stays locked from the
/// read to the write, so two changes at once cannot undo each other. `None` leaves it as it is.
pub fn change_setting<E: From<Error>>(
    path: &Path,
    name: &str,
    change: impl FnOnce(Option<String>) -> Result<Option<String>, E>,
) -> Result<(), E> {
    let mut refusal = Ok(());
    edit(path, |repository| match change(repository.setting(name)?) {
        Ok(Some(value)) => write_setting(repository, name, Some(&value)),
        unchanged => {
            refusal = unchanged.map(drop);
            Ok(())
        }
    })?;
    refusal
}

/// Makes a login unless it exists. One that exists keeps its password and capabilities.
pub fn create_login(path: &Path, login: &str, capabilities: &str, password: &str) -> Result<()> {
    check_login_name(login)?;
    check_letters(capabilities)?;
    edit(path, |repository| {
        let secret = match password {
            "" => String::new(),
            _ => crate::sync_secret(&repository.project_code()?, login, password),
        };
        let insert =
            "INSERT INTO user(login, pw, cap, info, mtime) VALUES(?, ?, ?, '', unixepoch())
            ON CONFLICT(login) DO NOTHING";
        repository.sql().execute(insert, [login, &secret, capabilities])?;
        Ok(())
    })
}

/// Sets a login's password, which also signs it out everywhere.
pub fn set_password(path: &Path, login: &str, password: &str) -> Result<()> {
    edit(path, |repository| {
        let secret = crate::sync_secret(&repository.project_code()?, login, password);
        let update = "UPDATE user SET pw = ?1, cookie = NULL, mtime = unixepoch()
            WHERE login = ?2 AND pw IS NOT ?1";
        repository.sql().execute(update, [&secret, login])?;
        Ok(())
    })
}

pub fn set_capabilities(path: &Path, login: &str, capabilities: &str) -> Result<()> {
    check_letters(capabilities)?;
    edit(path, |repository| {
        let update = "UPDATE user SET cap = ?, mtime = unixepoch() WHERE login = ?";
        if repository.sql().execute(update, [capabilities, login])? == 0 {
            let hint = "see the logins with `fossil user list`";
            return Err(Error::bad_input(format!("there is no login {login:?}"), hint));
        }
        Ok(())
    })
}

/// The commands of the after-receive hooks.
pub fn hooks(path: &Path) -> Result<Vec<String>> {
    let hooks = read_hooks(&Repository::open(path)?)?;
    Ok(hooks.iter().filter_map(after_receive).map(str::to_owned).collect())
}

/// Adds an after-receive hook, unless it is there.
pub fn install_hook(path: &Path, command: &str) -> Result<()> {
    edit_hooks(path, |hooks| {
        if !hooks.iter().any(|hook| after_receive(hook) == Some(command)) {
            hooks.push(json!({"cmd": command, "type": AFTER_RECEIVE, "seq": 50}));
        }
    })
}

/// Removes the after-receive hooks whose command contains `matching`.
pub fn remove_hook(path: &Path, matching: &str) -> Result<()> {
    edit_hooks(path, |hooks| {
        hooks.retain(|hook| !after_receive(hook).is_some_and(|command| command.contains(matching)));
    })
}

fn after_receive(hook: &Value) -> Option<&str> {
    hook["cmd"].as_str().filter(|_| hook["type"] == AFTER_RECEIVE)
}

fn read_hooks(repository: &Repository) -> Result<Vec<Value>> {
    let stored = repository.setting("hooks")?.filter(|text| !text.trim().is_empty());
    serde_json::from_str(stored.as_deref().unwrap_or("[]")).map_err(|error| {
        Error::bad_input(
            format!("the repository's `hooks` setting is not a JSON list: {error}"),
            "repair it, or clear it with `fossil hook delete all`",
        )
    })
}

fn edit_hooks(path: &Path, change: impl FnOnce(&mut Vec<Value>)) -> Result<()> {
    edit(path, |repository| {
        let before = read_hooks(repository)?;
        let mut hooks = before.clone();
        change(&mut hooks);
        if hooks == before {
            return Ok(());
        }
        write_setting(repository, "hooks", Some(&Value::from(hooks).to_string()))
    })
}

pub(super) fn edit(path: &Path, change: impl FnOnce(&Repository) -> Result<()>) -> Result<()> {
    let repository = Repository::open_writable(path)?;
    let transaction = Transaction::new_unchecked(repository.sql(), TransactionBehavior::Immediate)?;
    change(&repository)?;
    Ok(transaction.commit()?)
}

fn write_setting(repository: &Repository, name: &str, value: Option<&str>) -> Result<()> {
    let replace = "REPLACE INTO config(name, value, mtime) VALUES(?, ?, unixepoch())";
    match value {
        Some(value) => repository.sql().execute(replace, [name, value])?,
        None => repository.sql().execute("DELETE FROM config WHERE name = ?", [name])?,
    };
    Ok(())
}

pub(crate) fn check_login_name(login: &str) -> Result<()> {
    let fault = if CATEGORIES.contains(&login) {
        "Fossil keeps that name for a category of users"
    } else if login.is_empty() || login.trim() != login || login.contains(char::is_control) {
        "it is empty, or has a control character or a blank at one end"
    } else if login.starts_with('-') {
        "Fossil would read it as an option"
    } else {
        return Ok(());
    };
    Err(Error::bad_input(format!("{login:?} cannot be a login: {fault}"), "choose another name"))
}

fn check_letters(capabilities: &str) -> Result<()> {
    if capabilities.bytes().all(|c| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    let message = format!("{capabilities:?} is not a list of capabilities");
    Err(Error::bad_input(message, "give only Fossil's letters and digits, such as `io`"))
}
