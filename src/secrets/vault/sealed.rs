//! The vault's two files, and the cipher between them.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, Nonce};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random::random;
use crate::secrets::cipher;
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

    pub(crate) fn seal(&self, name: &str, value: &str, changed: String) -> Sealed {
        let (nonce, mut bytes) = (random(), Zeroizing::new(Vec::from(value)));
        let once = Nonce::assume_unique_for_key(nonce);
        let key = cipher(&self.0);
        let tag = key.seal_in_place_separate_tag(once, binding(name), &mut bytes);
        let tag = tag.expect("a value is far below the cipher's limit");
        let ciphertext = BASE64_STANDARD.encode([&bytes[..], tag.as_ref()].concat());
        Sealed { nonce: BASE64_STANDARD.encode(nonce), ciphertext, changed }
    }

    pub(crate) fn unseal(&self, name: &str, sealed: &Sealed) -> Option<Zeroizing<String>> {
        let nonce = Nonce::assume_unique_for_key(from_base64(&sealed.nonce)?);
        let mut bytes = Zeroizing::new(BASE64_STANDARD.decode(&sealed.ciphertext).ok()?);
        let value = cipher(&self.0).open_in_place(nonce, binding(name), &mut bytes).ok()?;
        Some(Zeroizing::new(str::from_utf8(value).ok()?.into()))
    }
}

/// The data that is authenticated with each value, so that a value cannot be moved to another name.
fn binding(name: &str) -> Aad<String> {
    Aad::from(format!("ocx2 vault {FORMAT} {name}"))
}

/// Reads either file. A parser's own words could quote a key, so they are left out of the error.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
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
