//! Sign-in files. A vendor may rotate one during a turn, so it is lent to one turn at a time and
//! taken back afterwards. A note says who has it, so that a killed turn's new copy is not lost.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::locked;
use super::site::Site;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::hub::Hub;
use crate::node::presence::wait_until;
use crate::trust::redact::secrets_in_json;
use crate::workspace::beneath::Folder;

const FILE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Note {
    to: PathBuf,
    files: Vec<String>,
}

pub struct Loan {
    login_folder: PathBuf,
    secrets: Vec<(String, String)>,
    _lock: File,
}

/// A sign-in file in a login's own home, which is the HOME of its `signin`.
pub fn read(login_folder: &Path, file: &str) -> Option<Vec<u8>> {
    Folder::open(&login_folder.join("home"))
        .ok()?
        .read_path(file.trim_start_matches("~/"), FILE_BYTES)
        .ok()
}

impl Loan {
    /// Waits until the login's files are free, or `give_up` says so.
    pub fn wait(login_folder: PathBuf, give_up: impl Fn() -> bool) -> Result<Self> {
        let mut lock = Ok(None);
        wait_until(Duration::MAX, || {
            lock = files::try_lock(&login_folder.join("lock"));
            !matches!(lock, Ok(None)) || give_up()
        });
        let lock = lock?.ok_or_else(|| {
            Error::unavailable(
                "another turn is using this login's sign-in",
                "try again when it ends",
            )
        })?;
        let mut loan = Self { login_folder, secrets: Vec::new(), _lock: lock };
        loan.take_back()?;
        Ok(loan)
    }

    pub fn lend(hub: &Hub, site: &Site) -> Result<Option<Self>> {
        let names = &site.run.sandbox.homes;
        if names.is_empty() {
            return Ok(None);
        }
        let mut loan =
            Self::wait(hub.login_folder(&site.run.login), || site.interruption().is_some())?;
        let (to, home) = (site.place.home(), Folder::make(&site.place.home())?);
        let names: Vec<String> =
            names.iter().map(|name| name.trim_start_matches("~/").into()).collect();
        for name in &names {
            let (folder, last) = home.parent_of(name, true).at(name)?;
            match read(&loan.login_folder, name) {
                Some(bytes) => {
                    loan.note_secrets(&bytes);
                    folder.write(last, &bytes, 0o600).at(name)?;
                }
                None => folder.remove(last).at(name)?,
            }
        }
        files::write_json(&loan.login_folder.join("lent.json"), &Note { to, files: names })?;
        *locked(&site.redactor) = site.node.redactor(loan.secrets.clone())?;
        Ok(Some(loan))
    }

    fn note_secrets(&mut self, bytes: &[u8]) {
        self.secrets
            .extend(secrets_in_json(bytes).into_iter().map(|secret| ("sign-in".into(), secret)));
    }

    fn take_back(&mut self) -> Result<()> {
        let path = self.login_folder.join("lent.json");
        let Some(note) = files::read_hint::<Note>(&path) else { return Ok(()) };
        let own = Folder::make(&self.login_folder.join("home"))?;
        for name in &note.files {
            let Ok((folder, last)) =
                Folder::open(&note.to).and_then(|home| home.parent_of(name, false))
            else {
                continue;
            };
            // A turn that was killed while the file was being rewritten may have left it empty.
            if let Some(bytes) =
                folder.read(last, FILE_BYTES).ok().filter(|bytes| !bytes.is_empty())
            {
                self.note_secrets(&bytes);
                own.parent_of(name, true)
                    .and_then(|(own, last)| own.write(last, &bytes, 0o600))
                    .at(name)?;
            }
            folder.remove(last).at(name)?;
        }
        files::remove(&path)
    }

    pub fn end(mut self, site: &Site) -> Result<()> {
        self.take_back()?;
        *locked(&site.redactor) = site.node.redactor(self.secrets)?;
        Ok(())
    }
}
