//! Tells a sync request that a login has signed from one that Fossil would answer as `nobody`.

use std::io::Read;

use crate::encoding::{LARGEST_ARTIFACT, decompress, unescape};
use crate::{Repository, Result, hash_matches};

pub(super) const COMPRESSED: &str = "application/x-fossil";
pub(super) const PLAIN: &str = "application/x-fossil-debug";
/// Fossil takes a request of one of these types as a sync, whatever its path is.
pub const SYNC_TYPES: [&str; 3] = [COMPRESSED, PLAIN, "application/x-fossil-uncompressed"];
/// Newer releases send the login card in this cookie instead of the body's first line.
pub const CARD_COOKIE: &str = "x-f-l-c";
/// How much of a request is kept before its signature has been checked.
const START_BYTES: u64 = 16 << 10;

pub enum SyncRequest {
    /// The request is signed. This holds its whole body, as it was sent.
    Signed(Vec<u8>),
    /// The request is refused. This holds the cards of the reply that says so.
    Refused(String),
}

impl SyncRequest {
    /// `cookie_card` is the value of `CARD_COOKIE`, if the request has it.
    pub fn read(
        hub: &Repository,
        content_type: &str,
        cookie_card: Option<&str>,
        mut sent: impl Read,
    ) -> Result<Self> {
        let (is_compressed, mut body) = (content_type == COMPRESSED, Vec::new());
        sent.by_ref().take(START_BYTES).read_to_end(&mut body)?;
        let start = if is_compressed { inflate_start(&body) } else { body.clone() };
        let start = String::from_utf8_lossy(&start);
        let first_line = start.split_inclusive('\n').next().unwrap_or_default();
        let (card, card_bytes) = cookie_card.map_or((first_line, first_line.len()), |it| (it, 0));
        let words: Vec<_> = card.split_ascii_whitespace().collect();
        let ["login", login, nonce, signature] = words[..] else {
            return Ok(Self::Refused(refusal_of_unsigned(&start, &hub.project_code()?)));
        };
        let failed = Self::Refused("error login\\sfailed\n".into());
        if !hub.accepts_signature(&unescape(login), nonce, signature)? {
            return Ok(failed);
        }
        sent.take(LARGEST_ARTIFACT as u64).read_to_end(&mut body)?;
        // The nonce ties the card to this body, so a card that was overheard signs no other.
        let is_signed =
            |plain: &[u8]| plain.get(card_bytes..).is_some_and(|it| hash_matches(nonce, it));
        let holds = match is_compressed {
            true => decompress(&body).is_some_and(|plain| is_signed(&plain)),
            false => is_signed(&body),
        };
        Ok(if holds { Self::Signed(body) } else { failed })
    }
}

/// What can be read from the beginning of a compressed body, which starts with its size.
fn inflate_start(body: &[u8]) -> Vec<u8> {
    let (packed, mut plain) = (body.get(4..).unwrap_or_default(), Vec::new());
    // The stream may be cut off here. The bytes before the cut are kept all the same.
    let _ = flate2::read::ZlibDecoder::new(packed).take(START_BYTES).read_to_end(&mut plain);
    plain
}

/// A clone's first request is never signed, because the secret depends on the project code. So
/// the refusal gives that code, as Fossil's own does, and the client asks again with a signature.
fn refusal_of_unsigned(start: &str, project_code: &str) -> String {
    if start.lines().any(|card| card.split(' ').next() == Some("clone")) {
        return format!("push {:040} {project_code}\nerror not\\sauthorized\\sto\\sclone\n", 0);
    }
    "error not\\sauthorized\\sto\\sread\n".into()
}
