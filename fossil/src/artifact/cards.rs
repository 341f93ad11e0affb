//! The framing that all structural artifacts share: lettered cards, a checksum, maybe a signature.

use std::borrow::Cow;

use crate::hashes::md5;

/// The length of the checksum card: `Z`, a space, 32 digits and a newline.
const CHECKSUM_CARD: usize = 35;

pub(super) struct Card<'a> {
    pub letter: u8,
    /// The rest of the line; for a `W` card, the text that follows it.
    pub rest: Cow<'a, str>,
}

/// The cards before the checksum. `None` if the checksum is wrong or the cards are out of order.
pub(super) fn split(bytes: &[u8]) -> Option<Vec<Card<'_>>> {
    let mut body = checked(from_first_card(bytes)?)?;
    let mut cards: Vec<Card> = Vec::new();
    while !body.is_empty() {
        let end = body.iter().position(|&c| c == b'\n')?;
        let (letter, mut rest) = card(body.split_off(..=end)?)?;
        if cards.last().is_some_and(|last| last.letter > letter) {
            return None;
        }
        if letter == b'W' {
            let size: usize = str::from_utf8(rest).ok()?.parse().ok()?;
            rest = body.split_off(..size)?;
            body = body.strip_prefix(b"\n")?;
        }
        cards.push(Card { letter, rest: String::from_utf8_lossy(rest) });
    }
    Some(cards)
}

/// Whether any Fossil might take this file for a structural artifact. Errs toward true.
pub fn looks_like_artifact(bytes: &[u8]) -> bool {
    let Some(body) = from_first_card(bytes) else { return false };
    if checked(body).is_some() {
        return true;
    }
    // Fossil verifies a checksum only in the last line, so one elsewhere need not be right.
    let (mut in_text, mut has_checksum) = (false, false);
    for line in body.split_inclusive(|&c| c == b'\n') {
        match card(line) {
            Some((b'W', _)) => in_text = true,
            Some((b'Z', sum)) => has_checksum |= sum.len() >= 32,
            None if !in_text => return false,
            _ => {}
        }
    }
    has_checksum
}

/// Fossil takes a bare letter for a card anywhere but on the first line.
fn from_first_card(bytes: &[u8]) -> Option<&[u8]> {
    unsigned(bytes).filter(|body| matches!(body, [b'A'..=b'Z', b' ', ..]))
}

fn card(line: &[u8]) -> Option<(u8, &[u8])> {
    match line {
        [letter @ b'A'..=b'Z', b'\n'] => Some((*letter, &[])),
        [letter @ b'A'..=b'Z', b' ', rest @ .., b'\n'] => Some((*letter, rest)),
        _ => None,
    }
}

fn checked(body: &[u8]) -> Option<&[u8]> {
    let (cards, last) = body.split_at(body.len().checked_sub(CHECKSUM_CARD)?);
    let (b'Z', sum) = card(last)? else { return None };
    (sum == md5(cards).as_bytes()).then_some(cards)
}

/// What a PGP or SSH clear signature wraps. As in Fossil, the signature is not verified.
fn unsigned(bytes: &[u8]) -> Option<&[u8]> {
    if !bytes.ends_with(b"\n") {
        return None;
    }
    let schemes = ["PGP", "SSH"];
    let begins = |text: &[u8], what: &str| {
        text.strip_prefix(b"-----BEGIN ").is_some_and(|rest| {
            let mut named = schemes.iter().filter_map(|name| rest.strip_prefix(name.as_bytes()));
            named.any(|rest| rest.starts_with(what.as_bytes()))
        })
    };
    if !begins(bytes, " SIGNED MESSAGE-----") {
        return Some(bytes);
    }
    let after_blank_line = |head: &[u8]| head.ends_with(b"\n\n") || head.ends_with(b"\n\r\n");
    let body = &bytes[(0..bytes.len()).find(|&at| after_blank_line(&bytes[..at]))?..];
    let signature = |at: &usize| body[at - 1] == b'\n' && begins(&body[*at..], " SIGNAT");
    Some(&body[..(1..body.len()).rfind(signature).unwrap_or(body.len())])
}
