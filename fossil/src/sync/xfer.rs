//! A push as one request of Fossil's sync protocol, which the hub stores whole or not at all.

use std::path::Path;

use super::signed::{COMPRESSED, PLAIN};
use super::web::{self, SILENCE};
use super::{Endpoint, Sender, explain};
use crate::encoding::{LARGEST_ARTIFACT, compress, decompress, escape, unescape};
use crate::hashes::{hash, random_hex, sha1};
use crate::program::{QUICK, Run};
use crate::writers::patiently;
use crate::{Error, Result};

/// Sends the artifacts, and the files that they name, with the sender's rights.
///
/// Sending the same again adds nothing. Fossil drops a shunned or malformed artifact in silence,
/// so only `Repository::arrival` proves a write.
pub fn push(endpoint: &Endpoint, sender: &Sender, artifacts: &[Vec<u8>]) -> Result<()> {
    deliver(endpoint, &request(sender, artifacts)?, &sender.login)
}

pub(super) fn deliver(endpoint: &Endpoint, request: &[u8], login: &str) -> Result<()> {
    patiently(|| match endpoint {
        Endpoint::File(path) => ask_file(path, request, login),
        Endpoint::Url(url) => ask_server(url, request, login),
    })
}

/// The nonce by which the hub's receive log will know a request: the third word of its login card.
pub(super) fn nonce_of(request: &[u8]) -> String {
    String::from_utf8_lossy(request.split(|byte| *byte == b' ').nth(2).unwrap_or_default()).into()
}

pub(super) fn request(sender: &Sender, artifacts: &[Vec<u8>]) -> Result<Vec<u8>> {
    let size: usize = artifacts.iter().map(|artifact| artifact.len() + 100).sum();
    if size > LARGEST_ARTIFACT {
        let message = format!("{size} bytes are too many for one push; the limit is 1 GB");
        return Err(Error::bad_input(message, "leave out or ignore the largest files"));
    }
    let mut cards = Vec::with_capacity(size + 500);
    cards.extend(format!("push {:040} {}\n", 0, escape(&sender.project_code)).bytes());
    for artifact in artifacts {
        cards.extend(format!("file {} {}\n", hash(artifact), artifact.len()).bytes());
        cards.extend_from_slice(artifact);
    }
    // The hub's receive log takes each nonce only once.
    cards.extend(format!("# {}\n", random_hex()?).bytes());
    let nonce = sha1(&cards);
    let signature = sha1(format!("{nonce}{}", sender.secret).as_bytes());
    cards.splice(..0, format!("login {} {nonce} {signature}\n", escape(&sender.login)).bytes());
    Ok(cards)
}

fn ask_file(path: &Path, request: &[u8], login: &str) -> Result<()> {
    let path = crate::repository::locate(path)?;
    let head = format!(
        "POST /xfer HTTP/1.0\r\nHost: localhost\r\nContent-Type: {PLAIN}\r\nContent-Length: {}\r\n\r\n",
        request.len()
    );
    // Without --nodelay, a backoffice process would stay behind for a minute.
    let arguments = ["http", "--nojail", "--nodelay", "--nossl", "--ipaddr", "ocx2"];
    let output =
        Run::homeless(&arguments)?.arg(&path).output(&[head.as_bytes(), request], QUICK)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let reply = text.split_once("\r\n\r\n").and_then(|(head, body)| {
        let status: u16 = head.split(' ').nth(1)?.parse().ok()?;
        let content_type = head.lines().find_map(|line| line.strip_prefix("Content-Type: "))?;
        Some((status, content_type, body))
    });
    let Some((status, content_type, body)) = reply else {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::diagnose(&format!("fossil failed ({}): {said} {text}", output.status)));
    };
    // Fossil says only "not found" of a file that is not a repository. Opening the file gives a
    // better error.
    if status != 200 && !text.contains("SQLITE_") {
        crate::Repository::open(&path)?;
    }
    read_sync_reply(status, content_type, body.as_bytes(), login)
}

fn ask_server(url: &str, request: &[u8], login: &str) -> Result<()> {
    let mut response =
        web::post(url, "xfer", &[("Content-Type", COMPRESSED)], &compress(request)?, SILENCE)?;
    let status = response.status().as_u16();
    let content_type = response.body().mime_type().unwrap_or_default().to_owned();
    let body = response.body_mut().read_to_vec().map_err(|e| web::unreachable(url, &e))?;
    read_sync_reply(status, &content_type, &body, login)
}

/// Whether a hub's reply to a push by `login` says that it was taken.
pub fn read_sync_reply(status: u16, content_type: &str, body: &[u8], login: &str) -> Result<()> {
    let cut_short = || Error::unavailable("the hub's reply was cut short", "try again");
    let plain = (content_type == COMPRESSED).then(|| decompress(body).ok_or_else(cut_short));
    let plain = plain.transpose()?;
    let text = String::from_utf8_lossy(plain.as_deref().unwrap_or(body));
    if let Some(said) = text.lines().find_map(|card| card.strip_prefix("error ")) {
        return Err(explain(&unescape(said), login));
    }
    if status == 200 && content_type.starts_with(COMPRESSED) {
        return Ok(());
    }
    let parts = text.split('<').filter(|part| !part.starts_with("script"));
    let outside_tags = parts.map(|part| part.split_once('>').map_or(part, |cut| cut.1));
    let said: String = outside_tags.collect();
    let message = format!("the hub gave no sync reply (HTTP {}): {said}", status);
    Err(match status {
        401 | 403 => Error { kind: crate::ErrorKind::Refused, ..Error::diagnose(&message) },
        _ => Error::diagnose(&message),
    })
}
