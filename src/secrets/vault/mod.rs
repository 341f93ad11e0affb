//! A node's secrets: each sealed with AES-256-GCM under a master key, and bound to its name.

mod sealed;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use zeroize::Zeroizing;

use self::sealed::{MasterKey, Secrets};
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;

const MAX_NAME_BYTES: usize = 128;
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Vault {
    folder: PathBuf,
}

/// Why a secret is read. With the time and the secret's name, this is all that the log can hold.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Use<'a> {
    pub record: &'a str,
    pub login: &'a str,
    pub purpose: &'a str,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub name: String,
    /// The last four characters, if the value is long enough to spare them.
    pub hint: String,
    /// When the value was saved, in RFC 3339 form.
    pub changed: String,
}

/// The vault under its lock, with the master key that it is sealed by.
struct Opened {
    secrets: Secrets,
    key: MasterKey,
    _lock: File,
}

impl Vault {
    pub(crate) fn at(node_folder: &Path) -> Vault {
        Vault { folder: node_folder.join("vault") }
    }

    pub(crate) fn set(&self, name: &str, value: &str) -> Result<()> {
        check_name(name)?;
        check_value(name, value)?;
        let mut opened = self.open_or_make()?;
        // A vault that holds a damaged value takes no new one.
        self.values(&opened)?;
        opened.secrets.values.insert(name.into(), opened.key.seal(name, value, now()));
        self.log("set", name, &Use::default())?;
        files::write_json(&self.secrets_path(), &opened.secrets)
    }

    pub(crate) fn get(&self, name: &str, purpose: &Use) -> Result<Zeroizing<String>> {
        let value = self.unseal(&self.open()?.ok_or_else(|| unknown(name))?, name)?;
        self.log("get", name, purpose)?;
        Ok(value)
    }

    pub(crate) fn has(&self, name: &str) -> Result<bool> {
        Ok(self.open()?.is_some_and(|opened| opened.secrets.values.contains_key(name)))
    }

    pub(crate) fn list(&self) -> Result<Vec<Listed>> {
        let Some(opened) = self.open()? else { return Ok(Vec::new()) };
        let listed = self.values(&opened)?.into_iter().map(|(name, value)| Listed {
            hint: hint(&value),
            changed: opened.secrets.values[&name].changed.clone(),
            name,
        });
        Ok(listed.collect())
    }

    /// Removes a secret, even a damaged one, and leaves the others as they are.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let mut opened = self.open()?.ok_or_else(|| unknown(name))?;
        opened.secrets.values.remove(name).ok_or_else(|| unknown(name))?;
        self.log("remove", name, &Use::default())?;
        files::write_json(&self.secrets_path(), &opened.secrets)
    }

    /// Seals every value under a new master key. Both keys are kept until that is on disk.
    pub(crate) fn rotate(&self) -> Result<()> {
        let Some(opened) = self.open()? else { return Ok(()) };
        let fresh = MasterKey::make();
        let mut secrets = Secrets::under(&fresh);
        for (name, value) in self.values(&opened)? {
            let sealed = fresh.seal(&name, &value, opened.secrets.values[&name].changed.clone());
            secrets.values.insert(name, sealed);
        }
        self.log("rotate", "", &Use::default())?;
        MasterKey::save(&self.key_path(), &[&opened.key, &fresh])?;
        files::write_json(&self.secrets_path(), &secrets)?;
        MasterKey::save(&self.key_path(), &[&fresh])
    }

    /// Succeeds if every value decrypts.
    pub(crate) fn check(&self) -> Result<()> {
        self.all().map(drop)
    }

    /// Every name and value, for the redactor. This does not count as a use, and is not logged.
    pub(crate) fn all(&self) -> Result<Vec<(String, Zeroizing<String>)>> {
        self.open()?.map_or(Ok(Vec::new()), |opened| self.values(&opened))
    }

    /// The master key's file. It may be a link, to keep the key on another disk than the secrets
    /// and their backups.
    pub(crate) fn key_path(&self) -> PathBuf {
        let usual = self.folder.join("master.key");
        usual.read_link().map_or(usual, |target| self.folder.join(target))
    }

    pub(crate) fn secrets_path(&self) -> PathBuf {
        self.folder.join("secrets.json")
    }

    fn log_path(&self) -> PathBuf {
        self.folder.join("uses.jsonl")
    }

    fn open(&self) -> Result<Option<Opened>> {
        let exists = self.secrets_path().try_exists().at(self.secrets_path())?;
        exists.then(|| self.open_or_make()).transpose()
    }

    /// A master key is made only while there is neither a key nor anything sealed by one.
    fn open_or_make(&self) -> Result<Opened> {
        let _lock = files::lock(&self.folder.join("lock"))?;
        let mut keys = MasterKey::load(&self.key_path())?;
        let Some(secrets) = sealed::read::<Secrets>(&self.secrets_path())? else {
            let key = keys.pop().map_or_else(|| self.first_key(), Ok)?;
            return Ok(Opened { secrets: Secrets::under(&key), key, _lock });
        };
        let cause = if keys.is_empty() { "is missing" } else { "is not this vault's" };
        let key = keys.into_iter().find(|key| key.id() == secrets.key).ok_or_else(|| {
            let (key, folder) = (self.key_path(), self.folder.display());
            let hint = format!(
                "restore it from a backup, or move {folder} aside and set each secret again"
            );
            Error::unavailable(format!("the master key {} {cause}", key.display()), hint)
        })?;
        Ok(Opened { secrets, key, _lock })
    }

    fn first_key(&self) -> Result<MasterKey> {
        let key = MasterKey::make();
        MasterKey::save(&self.key_path(), &[&key])?;
        Ok(key)
    }

    fn values(&self, opened: &Opened) -> Result<Vec<(String, Zeroizing<String>)>> {
        let names = opened.secrets.values.keys();
        names.map(|name| Ok((name.clone(), self.unseal(opened, name)?))).collect()
    }

    fn unseal(&self, opened: &Opened, name: &str) -> Result<Zeroizing<String>> {
        let sealed = opened.secrets.values.get(name).ok_or_else(|| unknown(name))?;
        opened.key.unseal(name, sealed).ok_or_else(|| {
            Error::unavailable(
                format!("{}: the secret {name} is damaged", self.secrets_path().display()),
                format!(
                    "restore the file from a backup, or run `ocx2 secret remove {name}` and set it again"
                ),
            )
        })
    }

    fn log(&self, action: &str, name: &str, Use { record, login, purpose }: &Use) -> Result<()> {
        let line = json!({"v": 1, "time": now(), "action": action, "name": name,
            "record": record, "login": login, "purpose": purpose});
        let file = File::options().append(true).create(true).mode(0o600).open(self.log_path());
        file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())).at(self.log_path())
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-@".contains(&byte);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    // The name is left out, as it may be `NAME=VALUE`.
    Err(Error::bad_input(
        format!("a secret's name is 1 to {MAX_NAME_BYTES} letters, digits, `_`, `.`, `-` or `@`"),
        "give the name alone; the value is read from standard input",
    ))
}

pub(crate) fn check_value(name: &str, value: &str) -> Result<()> {
    if value.is_empty() || value.len() > MAX_VALUE_BYTES || value.contains('\0') {
        return Err(Error::bad_input(
            format!("the value of {name} must be 1 to {MAX_VALUE_BYTES} bytes, with no NUL"),
            "check what was pasted or piped in, then try again",
        ));
    }
    Ok(())
}

pub(crate) fn unknown(name: &str) -> Error {
    check_name(name).err().unwrap_or_else(|| {
        Error::bad_input(
            format!("this node has no secret named {name}"),
            format!("run `ocx2 secret set {name}`"),
        )
    })
}

fn hint(value: &str) -> String {
    let length = value.trim().chars().count();
    let shown = if length >= 20 { 4 } else { 0 };
    format!("…{}", value.trim().chars().skip(length - shown).collect::<String>().escape_debug())
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
