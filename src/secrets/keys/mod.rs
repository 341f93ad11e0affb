//! Ed25519 keys, and the receipts that they sign.

#[cfg(test)]
mod tests;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::random::random;

const FORMAT: u32 = 1;
/// The field that holds a report's signature.
pub(crate) const RECEIPT: &str = "receipt";
/// The field that holds any other message's. A run keeps and ignores `x-` fields.
pub(crate) const ATTESTATION: &str = "x-receipt";

pub struct Key(SigningKey);

/// A key's file. The public half is stored too, so that a changed byte cannot pass for another key.
#[derive(Serialize, Deserialize)]
struct KeyFile {
    v: u32,
    public: String,
    secret: String,
}

impl Key {
    pub fn load(path: &Path) -> Result<Option<Key>> {
        let Some(bytes) = files::read(path)?.map(Zeroizing::new) else { return Ok(None) };
        Self::parse(&bytes).map(Some).ok_or_else(|| {
            Error::unavailable(
                format!("{}: the signing key is damaged, or from a newer ocx2", path.display()),
                "restore it from a backup, or make a new one with `ocx2 key rotate`",
            )
        })
    }

    pub fn load_or_make(path: &Path) -> Result<Key> {
        if let Some(key) = Self::load(path)? {
            return Ok(key);
        }
        let _lock = files::lock(&path.with_extension("lock"))?;
        if let Some(key) = Self::load(path)? {
            return Ok(key);
        }
        Self::replace(path)
    }

    /// Makes a new key, in the place of any that is there.
    pub fn replace(path: &Path) -> Result<Key> {
        let key = Key(SigningKey::from_bytes(&random()));
        let secret = BASE64_STANDARD.encode(key.0.as_bytes());
        files::write_json(path, &KeyFile { v: FORMAT, public: key.public(), secret })?;
        Ok(key)
    }

    fn parse(bytes: &[u8]) -> Option<Key> {
        let file: KeyFile = files::parse_json(bytes).ok()?;
        let key = Key(SigningKey::from_bytes(&from_base64(&file.secret)?));
        (file.v == FORMAT && key.public() == file.public).then_some(key)
    }

    pub(crate) fn public(&self) -> String {
        BASE64_STANDARD.encode(self.0.verifying_key().as_bytes())
    }

    /// Sets the receipt of a report, which is to be posted after `text`.
    pub fn sign(&self, report: &mut Value, text: &str, previous: Option<&str>) {
        self.sign_in(RECEIPT, report, text, json!({"previous": previous}));
    }

    /// Signs any other message, with `claims` about who posts it and where.
    pub(crate) fn attest(&self, message: &mut Value, text: &str, claims: Value) {
        self.sign_in(ATTESTATION, message, text, claims);
    }

    fn sign_in(&self, field: &str, message: &mut Value, text: &str, mut claims: Value) {
        (claims["key"], claims["text"]) =
            (self.public().into(), ocx2_fossil::hash(text.as_bytes()).into());
        message[field] = claims;
        let signature = self.0.sign(&canonical(message));
        message[field]["signature"] = BASE64_STANDARD.encode(signature.to_bytes()).into();
    }
}

/// A public key as a person gave it, in its one written form.
pub(crate) fn public_key(given: &str) -> Result<String> {
    let key = from_base64(given.trim()).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
    key.map(|key| BASE64_STANDARD.encode(key.as_bytes())).ok_or_else(|| {
        Error::bad_input(
            "the key is not an Ed25519 public key in base64",
            "`ocx2 key list` shows each key: 44 characters that end in `=`",
        )
    })
}

/// The key that signed `message` and `text` in `field`, or why none did.
pub fn check_signature(message: &Value, field: &str, text: &str) -> Result<String, String> {
    let mut signed = message.clone();
    let receipt = signed.get_mut(field).and_then(Value::as_object_mut);
    let signature = receipt.ok_or("it has no receipt")?.remove("signature");
    let signature = signature.as_ref().and_then(Value::as_str).and_then(from_base64);
    let signature = signature.ok_or("its signature is not 64 bytes of base64")?;
    let public = signed[field]["key"].as_str().unwrap_or_default();
    from_base64(public)
        .and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok())
        .ok_or("its key is not an Ed25519 key in base64")?
        .verify_strict(&canonical(&signed), &Signature::from_bytes(&signature))
        .map_err(|_| "its message is not the one that was signed")?;
    if signed[field]["text"] != ocx2_fossil::hash(text.as_bytes()) {
        return Err("its text is not the one that was signed".into());
    }
    Ok(public.to_owned())
}

pub(super) fn from_base64<const N: usize>(text: &str) -> Option<[u8; N]> {
    Zeroizing::new(BASE64_STANDARD.decode(text).ok()?).as_slice().try_into().ok()
}

fn canonical(value: &Value) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(value).expect("a Value has text keys and finite numbers")
}
