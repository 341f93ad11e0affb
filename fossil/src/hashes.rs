//! The hashes that name artifacts and sign requests.

use sha3::Digest;

/// The name of an artifact: its SHA3-256.
pub fn hash(bytes: &[u8]) -> String {
    hex::encode(sha3::Sha3_256::digest(bytes))
}

/// Whether `name`, a SHA1 or a SHA3-256, names these bytes.
pub fn hash_matches(name: &str, bytes: &[u8]) -> bool {
    match name.len() {
        40 => sha1(bytes) == name,
        64 => hash(bytes) == name,
        _ => false,
    }
}

/// What a hub stores in place of a password. It is enough to sync as that login.
pub fn sync_secret(project_code: &str, login: &str, password: &str) -> String {
    sha1(format!("{project_code}/{login}/{password}").as_bytes())
}

pub(crate) fn sha1(bytes: &[u8]) -> String {
    hex::encode(sha1::Sha1::digest(bytes))
}

/// Compares two secrets by their hashes, so that the time taken says nothing of either.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    hash(one.as_bytes()) == hash(other.as_bytes())
}

pub(crate) fn md5(bytes: &[u8]) -> String {
    hex::encode(md5::Md5::digest(bytes))
}

pub fn is_hash(name: &str) -> bool {
    matches!(name.len(), 40 | 64) && name.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

pub(crate) fn random_hex() -> crate::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| crate::Error::diagnose(&error.to_string()))?;
    Ok(hex::encode(bytes))
}
