//! A stream of bytes, sealed by a passphrase.
//!
//! It is a heading, a salt and then pieces, each encrypted with AES-256-GCM. A piece's number is
//! its nonce, and only the last piece is short, so a changed, moved or missing piece is noticed.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU32;
use std::path::Path;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA256};
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};
use crate::base::random::random;

const HEADING: &[u8] = b"ocx2 backup 1\n";
const SALT_BYTES: usize = 16;
const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
const PIECE_BYTES: usize = 1 << 20;

fn key(passphrase: &str, salt: &[u8]) -> LessSafeKey {
    let mut key = Zeroizing::new([0; 32]);
    pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, salt, passphrase.as_bytes(), &mut *key);
    super::cipher(&key)
}

fn nonce(number: u128) -> Nonce {
    Nonce::try_assume_unique_for_key(&number.to_le_bytes()[..12]).expect("it has a nonce's length")
}

/// The next `bytes` bytes, or fewer at the end.
fn next(input: &mut impl Read, bytes: usize) -> Result<Zeroizing<Vec<u8>>> {
    let mut piece = Zeroizing::new(Vec::with_capacity(bytes + AES_256_GCM.tag_len()));
    input.take(bytes as u64).read_to_end(&mut piece)?;
    Ok(piece)
}

pub(crate) fn seal(passphrase: &str, mut plain: impl Read, sealed: &mut impl Write) -> Result<()> {
    let salt = random::<SALT_BYTES>();
    sealed.write_all(&[HEADING, &salt[..]].concat())?;
    let key = key(passphrase, &salt);
    for number in 0.. {
        let mut piece = next(&mut plain, PIECE_BYTES)?;
        let is_last = piece.len() < PIECE_BYTES;
        key.seal_in_place_append_tag(nonce(number), Aad::empty(), &mut *piece)
            .expect("a piece is far below the cipher's limit");
        sealed.write_all(&piece)?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Whether a file begins as `seal` begins one.
pub(crate) fn is_sealed(path: &Path) -> bool {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.is_some_and(|mut it| next(&mut it, HEADING.len()).is_ok_and(|it| it.as_slice() == HEADING))
}

/// Opens what `is_sealed` accepts. If it fails, what it has written to `plain` must be thrown away.
pub(crate) fn unseal(
    passphrase: &str,
    mut sealed: impl Read,
    plain: &mut impl Write,
) -> Result<()> {
    next(&mut sealed, HEADING.len())?;
    let key = key(passphrase, &next(&mut sealed, SALT_BYTES)?);
    for number in 0.. {
        let mut piece = next(&mut sealed, PIECE_BYTES + AES_256_GCM.tag_len())?;
        let opened = key.open_in_place(nonce(number), Aad::empty(), &mut piece).map_err(|_| {
            let message = match number {
                0 => "the passphrase is wrong, or the backup is damaged",
                _ => "the backup is damaged or cut short",
            };
            Error::bad_input(message, "try again, or use another backup; nothing was restored")
        })?;
        plain.write_all(opened)?;
        if opened.len() < PIECE_BYTES {
            break;
        }
    }
    Ok(())
}
