//! Signing keys, the vault, and the redaction that keeps secrets out of text.

pub mod calls;
pub mod keys;
pub(crate) mod passphrase;
pub(crate) mod redact;
pub(crate) mod vault;

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};

use self::redact::Redactor;
use crate::base::error::{Error, Result};

/// The cipher of the vault and of backups.
fn cipher(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("the key has the cipher's length"))
}

/// Refuses a file that holds one of the vault's secrets, since the hub would keep it for good.
pub(crate) fn refuse_secret(secrets: &Redactor, path: &str, bytes: &[u8]) -> Result<()> {
    let Some(name) = secrets.find(bytes) else { return Ok(()) };
    Err(Error::refused(
        format!("{path} holds the secret `{name}`"),
        format!(
            "ignore that file, or revoke the secret and save a new one with `ocx2 secret set {name}`"
        ),
    ))
}
