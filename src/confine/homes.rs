//! Sign-in files, for programs that must refresh their own. A file is lent to one turn at a time and
//! taken back afterwards. A note says who has it, so that a killed turn's new copy is not lost.
//!
//! The agent can write the lent file too. So only a file of the same shape is taken back, and the
//! copy that it replaces is kept, to be put back if the provider refuses the new one.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ocx2_protocol::escape;
use ocx2_protocol::run::Run;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sandbox::RunSandbox;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::base::threads::wait_until;
use crate::hub::Hub;
use crate::secrets::redact::secrets_in_json;
use crate::workspace::no_links::{self, Folder};

const FILE_BYTES: u64 = 1 << 20;
/// In a login's folder: its own home, and the copies that the files there have replaced.
const OWN: &str = "home";
const REPLACED: &str = "replaced";

#[derive(Serialize, Deserialize)]
struct Note {
    to: PathBuf,
    files: Vec<String>,
}

pub(crate) struct LentSignIn {
    login_folder: PathBuf,
    secrets: Vec<(String, String)>,
    _lock: File,
}

/// A sign-in file in a login's own home, which is the HOME of its `signin`.
pub(crate) fn read(login_folder: &Path, file: &str) -> Option<Vec<u8>> {
    read_in(&login_folder.join(OWN), file.trim_start_matches("~/"))
}

/// When that file was last written, in Unix seconds.
pub(crate) fn saved_at(login_folder: &Path, file: &str) -> Option<i64> {
    let home = Folder::open(&login_folder.join(OWN)).ok()?;
    let (folder, name) = home.parent_of(file.trim_start_matches("~/"), false).ok()?;
    folder.stat(name).ok().map(|stat| stat.st_mtime)
}

/// The tokens in the files that a run is lent, as they are now and as they were before a refresh.
pub(crate) fn secrets(hub: &Hub, run: &Run) -> Vec<(String, String)> {
    let folders = [OWN, REPLACED].map(|copy| hub.login_folder(&run.login).join(copy));
    let names = run.sandbox.homes.iter().map(|name| name.trim_start_matches("~/"));
    let files = names.flat_map(|name| folders.iter().filter_map(move |it| read_in(it, name)));
    files.flat_map(|bytes| tokens_in(&bytes)).collect()
}

fn tokens_in(bytes: &[u8]) -> Vec<(String, String)> {
    secrets_in_json(bytes).into_iter().map(|secret| ("sign-in".into(), secret)).collect()
}

fn read_in(folder: &Path, name: &str) -> Option<Vec<u8>> {
    Folder::open(folder).ok()?.read_path(name, FILE_BYTES).ok()
}

fn write_in(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (folder, last) = Folder::make(folder)?.parent_of(name, true).at(name)?;
    folder.write(last, bytes, 0o600).at(name)
}

fn remove_in(folder: &Path, name: &str) -> Result<()> {
    match Folder::open(folder).and_then(|folder| folder.parent_of(name, false)) {
        Ok((folder, last)) => folder.remove(last).at(name),
        Err(_) => Ok(()),
    }
}

impl LentSignIn {
    /// Waits until the login's files are free, or `give_up` says so.
    pub(crate) fn wait(login_folder: PathBuf, give_up: impl Fn() -> bool) -> Result<Self> {
        let mut lock = Ok(None);
        wait_until(Duration::MAX, || {
            lock = files::try_lock(&login_folder.join("lock"));
            !matches!(lock, Ok(None)) || give_up()
        });
        let lock = lock?.ok_or_else(|| {
            let message = "another turn is using this login's sign-in";
            Error::unavailable(message, "try again when it ends")
        })?;
        let mut sign_in = Self { login_folder, secrets: Vec::new(), _lock: lock };
        sign_in.take_back(false)?;
        Ok(sign_in)
    }

    pub(crate) fn lend(hub: &Hub, sandbox: &RunSandbox) -> Result<Option<Self>> {
        let names = &sandbox.run.sandbox.homes;
        if names.is_empty() {
            return Ok(None);
        }
        let mut sign_in =
            Self::wait(hub.login_folder(&sandbox.run.login), || sandbox.interruption().is_some())?;
        let to = sandbox.unit_folder.home();
        let names: Vec<String> =
            names.iter().map(|name| name.trim_start_matches("~/").into()).collect();
        for name in &names {
            let (folder, last) = Folder::make(&to)?.parent_of(name, true).at(name)?;
            match read(&sign_in.login_folder, name) {
                Some(bytes) => {
                    sign_in.secrets.extend(tokens_in(&bytes));
                    folder.write(last, &bytes, 0o600).at(name)?;
                }
                None => folder.remove(last).at(name)?,
            }
        }
        files::write_json(&sign_in.login_folder.join("lent.json"), &Note { to, files: names })?;
        sandbox.renew_redactor(sign_in.secrets.clone())?;
        Ok(Some(sign_in))
    }

    /// Removes the replaced copies. After a new sign-in, no copy of the old one may come back.
    pub(crate) fn forget_replaced(&self) -> Result<()> {
        let replaced = self.login_folder.join(REPLACED);
        no_links::remove(&replaced).at(&replaced)
    }

    /// Returns a note for each file that did not come back as the turn left it.
    fn take_back(&mut self, is_refused: bool) -> Result<Vec<String>> {
        let path = self.login_folder.join("lent.json");
        let Some(note) = files::read_cached::<Note>(&path) else { return Ok(Vec::new()) };
        let (own, replaced) = (self.login_folder.join(OWN), self.login_folder.join(REPLACED));
        let mut notes = Vec::new();
        for name in &note.files {
            let (lent, left) = (read_in(&own, name), read_in(&note.to, name).unwrap_or_default());
            self.secrets.extend(tokens_in(&left));
            let shown = escape::code(&format!("~/{name}"));
            let earlier = read_in(&replaced, name).filter(|_| is_refused);
            match (earlier, in_shape_of(lent.as_deref(), left)) {
                (Some(earlier), _) => {
                    write_in(&own, name, &earlier)?;
                    remove_in(&replaced, name)?;
                    notes.push(format!("{shown} was refused, so the next turn gets the copy before it."));
                }
                (None, Some(new)) if lent.as_ref() != Some(&new) => {
                    lent.map_or(Ok(()), |lent| write_in(&replaced, name, &lent))?;
                    write_in(&own, name, &new)?;
                }
                (None, None) if lent.is_some() => notes.push(format!(
                    "The turn removed or spoiled {shown}, so the login keeps the sign-in that it had."
                )),
                _ => {}
            }
            remove_in(&note.to, name)?;
        }
        files::remove(&path).map(|()| notes)
    }

    /// `is_refused` says that the provider did not accept the sign-in. Returns notes for the report.
    pub(crate) fn end(mut self, sandbox: &RunSandbox, is_refused: bool) -> Result<Vec<String>> {
        let notes = self.take_back(is_refused)?;
        sandbox.renew_redactor(self.secrets)?;
        Ok(notes)
    }
}

/// What may be taken back of the file that a turn left. Of a file that is not JSON, all that can be
/// asked is that it is not empty.
fn in_shape_of(lent: Option<&[u8]>, left: Vec<u8>) -> Option<Vec<u8>> {
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok().filter(Value::is_object);
    let Some((lent, model)) = lent.and_then(|lent| Some((lent, json(lent)?))) else {
        return Some(left).filter(|left| !left.trim_ascii().is_empty());
    };
    let new = json(&left)?;
    let fitted = fit(&model, &new, &secrets_in_json(lent), &secrets_in_json(&left))?;
    Some(if fitted == new { left } else { fitted.to_string().into_bytes() })
}

/// `new` without the fields that `model` lacks. It is `None` if a field is gone or has changed its
/// type, or if what was a token no longer looks like one.
fn fit(model: &Value, new: &Value, old_tokens: &[String], new_tokens: &[String]) -> Option<Value> {
    let fits = match (model, new) {
        (Value::Object(model), Value::Object(new)) => {
            let field = |(name, model): (&String, &Value)| match new.get(name) {
                Some(new) => Some((name.clone(), fit(model, new, old_tokens, new_tokens)?)),
                None => model.is_null().then(|| (name.clone(), Value::Null)),
            };
            return model.iter().map(field).collect::<Option<_>>().map(Value::Object);
        }
        (Value::String(old), _) if old_tokens.contains(old) => {
            new_tokens.iter().any(|token| new == token)
        }
        (Value::String(old), Value::String(new)) => old.is_empty() || !new.is_empty(),
        (Value::Null, _) => !new.is_object(),
        _ => std::mem::discriminant(model) == std::mem::discriminant(new),
    };
    fits.then(|| new.clone())
}
