//! What `init` changes in a repository, and how that is undone.

pub mod folder;
pub mod journal;
pub mod protect;
pub mod secret_files;
mod unignored;

use crate::error::{Error, Result};
use crate::trust::redact::Redactor;

/// The hub forgets nothing, so what holds one of the vault's secrets never goes in.
pub fn refuse_secret(secrets: &Redactor, path: &str, bytes: &[u8]) -> Result<()> {
    let Some(name) = secrets.find(bytes) else { return Ok(()) };
    Err(Error::refused(
        format!("{path} holds the secret `{name}`"),
        format!(
            "ignore that file, or revoke the secret and save a new one with `ocx2 secret set {name}`"
        ),
    ))
}
