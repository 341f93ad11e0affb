//! The vault's two files, and the cipher between them.

use std::collections::BTreeMap;
use std::path::Path;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random::random;
use crate::secrets::keys::from_base64;

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Secrets {
    v: u64,
    /// The id of the master key that seals every value.
    pub key: String,
    pub values: BTreeMap<String, Sealed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sealed {
    nonce: String,
    ciphertext: String,
    pub changed: String,
}

impl Secrets {
    pub(super) fn under(key: &MasterKey) -> Secrets {
        Secrets { v: FORMAT, key: key.id(), values: BTreeMap::new() }
    }

    pub(crate) fn load(path: &Path) -> Result<Option<Secrets>> {
        read(path)
    }
}

pub(crate) struct MasterKey(Zeroizing<[u8; 32]>);

impl MasterKey {
    pub(crate) fn make() -> MasterKey {
        MasterKey(Zeroizing::new(random()))
    }

    /// Reads the master keys: none if there is no file, and two in the middle of a rotation.
    pub(crate) fn load(path: &Path) -> Result<Vec<MasterKey>> {
        #[derive(Deserialize)]
        struct KeyFile {
            keys: Vec<String>,
        }
        let keys = Zeroizing::new(read::<KeyFile>(path)?.map_or(Vec::new(), |file| file.keys));
        let parse = |key: &String| from_base64(key).map(Zeroizing::new).map(MasterKey);
        keys.iter().map(|key| parse(key).ok_or_else(|| damaged(path))).collect()
    }

    pub(crate) fn save(path: &Path, keys: &[&MasterKey]) -> Result<()> {
        let keys: Vec<_> = keys.iter().map(|key| BASE64_STANDARD.encode(*key.0)).collect();
        files::write_json(path, &json!({"v": FORMAT, "keys": keys}))
    }

    pub(crate) fn id(&self) -> String {
        ocx2_fossil::hash(&*self.0)[..16].to_owned()
    }

    pub(crate) fn seal(&self, name: &str, value: &str, changed: String) -> Result<Sealed> {
        let nonce = random::<12>();
        let payload = Payload { msg: value.as_bytes(), aad: &binding(name) };
        let ciphertext = self.cipher().encrypt(&nonce.into(), payload).map_err(|_| {
            Error::bad_input(format!("{name} is too long to encrypt"), "give a shorter value")
        })?;
        let ciphertext = BASE64_STANDARD.encode(ciphertext);
        Ok(Sealed { nonce: BASE64_STANDARD.encode(nonce), ciphertext, changed })
    }

    pub(crate) fn unseal(&self, name: &str, sealed: &Sealed) -> Option<Zeroizing<String>> {
        let nonce = from_base64::<12>(&sealed.nonce)?;
        let ciphertext = BASE64_STANDARD.decode(&sealed.ciphertext).ok()?;
        let payload = Payload { msg: &ciphertext, aad: &binding(name) };
        let value = self.cipher().decrypt(&nonce.into(), payload).ok()?;
        String::from_utf8(value).ok().map(Zeroizing::new)
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new((&*self.0).into())
    }
}

/// The data that is authenticated with each value, so that a value cannot be moved to another name.
fn binding(name: &str) -> Vec<u8> {
    format!("ocx2 vault {FORMAT} {name}").into_bytes()
}

/// A parser's own words could quote a key, so they are left out of the error.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = files::read(path)?.map(Zeroizing::new) else { return Ok(None) };
    let text = Zeroizing::new(files::decode(&bytes));
    let value: Value = serde_json::from_str(&text).map_err(|_| damaged(path))?;
    match value["v"].as_u64() {
        Some(FORMAT) => serde_json::from_value(value).map(Some).map_err(|_| damaged(path)),
        Some(other) if other > FORMAT => Err(Error::unavailable(
            format!("{} is in format {other}, which this ocx2 cannot read", path.display()),
            "upgrade ocx2",
        )),
        _ => Err(damaged(path)),
    }
}

fn damaged(path: &Path) -> Error {
    Error::unavailable(
        format!("the vault's file {} is damaged", path.display()),
        "restore it from a backup, or move its folder aside and set each secret again",
    )
}
