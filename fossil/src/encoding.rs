//! Fossil's three encodings: escaped words, compressed blobs and deltas.

use std::io::{Read, Write};

/// SQLite holds no larger value, so no artifact is larger.
pub(crate) const LARGEST_ARTIFACT: usize = 1_000_000_000;

const ESCAPES: [(char, char); 8] = [
    ('\\', '\\'),
    (' ', 's'),
    ('\n', 'n'),
    ('\r', 'r'),
    ('\t', 't'),
    ('\x0b', 'v'),
    ('\x0c', 'f'),
    ('\0', '0'),
];

/// Makes text one word of a card.
pub(crate) fn escape(text: &str) -> String {
    let mut word = String::with_capacity(text.len());
    for c in text.chars() {
        let special = c <= ' ' || c == '\\';
        match special.then(|| ESCAPES.iter().find(|(plain, _)| *plain == c)).flatten() {
            Some(&(_, letter)) => word.extend(['\\', letter]),
            None => word.push(c),
        }
    }
    word
}

/// The text of a word as Fossil sees it, which ends at a NUL.
pub(crate) fn unescape(word: &str) -> String {
    if !word.contains('\\') && !word.contains('\0') {
        return word.to_owned();
    }
    let mut text = String::with_capacity(word.len());
    let mut chars = word.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\'
            && let Some(next) = chars.next()
        {
            c = ESCAPES.iter().find(|(_, letter)| *letter == next).map_or(next, |pair| pair.0);
        }
        if c == '\0' {
            break;
        }
        text.push(c);
    }
    text
}

pub(crate) fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let size = u32::try_from(bytes.len()).map_err(std::io::Error::other)?;
    let header = size.to_be_bytes().to_vec();
    let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

pub(crate) fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    if packed.is_empty() {
        return Some(Vec::new());
    }
    let (size, stream) = packed.split_first_chunk()?;
    let size = u32::from_be_bytes(*size) as usize;
    // Deflate shrinks by 1,032 to 1 at best, so a larger claim is false.
    if size > LARGEST_ARTIFACT.min(stream.len().saturating_mul(1032)) {
        return None;
    }
    let mut bytes = Vec::with_capacity(size + 1);
    flate2::bufread::ZlibDecoder::new(stream).take(size as u64 + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() == size).then_some(bytes)
}

/// Applies a Fossil delta. None if it is cut short, out of bounds or fails its checksum.
pub fn apply_delta(source: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (size @ 0..=LARGEST_ARTIFACT, b'\n') = take_number(&mut delta)? else { return None };
    let mut target = Vec::with_capacity(size.min(source.len() + delta.len()));
    loop {
        let piece = match take_number(&mut delta)? {
            (count, b'@') => {
                let (offset, b',') = take_number(&mut delta)? else { return None };
                source.get(offset..offset.checked_add(count)?)?
            }
            (count, b':') => delta.split_off(..count)?,
            (sum, b';') => {
                return (target.len() == size && checksum(&target) as usize == sum)
                    .then_some(target);
            }
            _ => return None,
        };
        if piece.len() > size - target.len() {
            return None;
        }
        target.extend_from_slice(piece);
    }
}

/// A base-64 number and the byte that ends it.
fn take_number(delta: &mut &[u8]) -> Option<(usize, u8)> {
    let mut number = 0usize;
    loop {
        let digit = match *delta.split_off_first()? {
            c @ b'0'..=b'9' => c - b'0',
            c @ b'A'..=b'Z' => c - b'A' + 10,
            b'_' => 36,
            c @ b'a'..=b'z' => c - b'a' + 37,
            b'~' => 63,
            end => return Some((number, end)),
        };
        number = number.checked_mul(64)? + usize::from(digit);
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    words.iter().fold(u32::from_be_bytes(last), |sum, w| sum.wrapping_add(u32::from_be_bytes(*w)))
}
