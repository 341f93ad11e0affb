//! How `.gitattributes` makes a file's bytes in a working tree differ from those that are stored:
//! its line ends, its encoding, and `$Id$`. The rules are those of git on Linux.

use std::borrow::Cow;
use std::collections::HashMap;

use gix_attributes::State;
use ocx2_fossil::{File, Files, Mode};
use sha1::{Digest, Sha1};

use super::Content;
use super::attributes::{Attributes, value};
use super::lines;
use crate::base::error::Result;

#[derive(Clone, Copy, Default, PartialEq)]
enum Text {
    #[default]
    Never,
    /// The file is text unless its content looks binary.
    Guessed,
    Always,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Conversion {
    text: Text,
    has_crlf: bool,
    has_ident: bool,
    /// The working file's encoding, in upper case. What is stored is UTF-8.
    pub encoding: Option<String>,
}

impl Conversion {
    pub(crate) fn of(attributes: &Attributes, path: &str, mode: Mode) -> Self {
        if mode == Mode::Link || attributes.is_empty() {
            return Self::default();
        }
        let [text, crlf, eol, ident, encoding] =
            attributes.get(path, ["text", "crlf", "eol", "ident", "working-tree-encoding"]);
        // `crlf` is the older name of `text`.
        let stated = [text, crlf].into_iter().find_map(|state| match state {
            State::Unset => Some(Text::Never),
            _ if state == State::Set || state == value("input") => Some(Text::Always),
            _ => (state == value("auto")).then_some(Text::Guessed),
        });
        let implied = (eol == value("lf") || eol == value("crlf")).then_some(Text::Always);
        let text = stated.or(implied).unwrap_or_default();
        let encoding = encoding.as_ref().as_bstr().map(ToString::to_string);
        let encoding = encoding.map(|name| name.to_ascii_uppercase().replace("UTF-", "UTF"));
        Self {
            text,
            has_crlf: text != Text::Never && eol == value("crlf"),
            has_ident: ident == State::Set,
            encoding: encoding.filter(|name| !matches!(&**name, "" | "UTF8")),
        }
    }

    pub(crate) fn is_none(&self) -> bool {
        *self == Self::default()
    }

    fn changes_checkouts(&self) -> bool {
        self.has_crlf || self.has_ident || self.encoding.is_some()
    }

    /// What `git checkout` writes.
    pub(super) fn to_working(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.has_ident {
            let blob =
                Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(&bytes);
            bytes = with_ident(&bytes, &format!("$Id: {} $", hex::encode(blob.finalize())));
        }
        let is_text =
            || self.text == Text::Always || !(bytes.contains(&b'\r') || looks_binary(&bytes));
        if self.has_crlf && is_text() {
            bytes = with_line_ends(&bytes, b"\r\n");
        }
        self.encoding.as_ref().and_then(|name| encoded(name, &bytes)).unwrap_or(bytes)
    }

    /// What `git add` stores, given what is stored so far. `None` if it is not in its encoding.
    pub(super) fn to_stored(&self, mut bytes: Vec<u8>, so_far: &[u8]) -> Option<Vec<u8>> {
        if let Some(name) = self.encoding.as_ref().filter(|_| !bytes.is_empty()) {
            bytes = decoded(name, &bytes)?.into();
        }
        let had_crlf = || so_far.windows(2).any(|it| it == b"\r\n") && !looks_binary(so_far);
        if self.text == Text::Always
            || (self.text == Text::Guessed && !looks_binary(&bytes) && !had_crlf())
        {
            bytes = with_line_ends(&bytes, b"\n");
        }
        Some(if self.has_ident { with_ident(&bytes, "$Id$") } else { bytes })
    }
}

/// A tree's files as a checkout has them.
pub(crate) struct CheckedOut<'a> {
    pub files: Cow<'a, Files>,
    /// The content that differs from what is stored, by hash.
    converted: HashMap<String, Vec<u8>>,
}

impl<'a> CheckedOut<'a> {
    /// Converts `wanted` by the `.gitattributes` of `tree`.
    pub(crate) fn of(tree: &Files, wanted: &'a Files, stored: impl Content) -> Result<Self> {
        let attributes = Attributes::of(tree, |_, file| stored(&file.hash))?;
        let (mut files, mut converted) = (Cow::Borrowed(wanted), HashMap::new());
        for (path, file) in wanted {
            let conversion = Conversion::of(&attributes, path, file.mode);
            if conversion.changes_checkouts() {
                let bytes = conversion.to_working(stored(&file.hash)?);
                let hash = ocx2_fossil::hash(&bytes);
                files.to_mut().insert(path.clone(), File { hash: hash.clone(), mode: file.mode });
                converted.insert(hash, bytes);
            }
        }
        Ok(Self { files, converted })
    }

    pub(crate) fn content(&self, hash: &str, stored: impl Content) -> Result<Vec<u8>> {
        self.converted.get(hash).map_or_else(|| stored(hash), |bytes| Ok(bytes.clone()))
    }
}

pub(crate) fn with_line_ends(bytes: &[u8], end: &[u8]) -> Vec<u8> {
    let mut changed = Vec::with_capacity(bytes.len());
    for line in lines::split(bytes) {
        let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
        changed.extend_from_slice(bare.unwrap_or(line));
        changed.extend_from_slice(if bare.is_some() { end } else { b"" });
    }
    changed
}

/// Git's guess: a NUL, a CR by itself, or more than one control character to 128 others.
fn looks_binary(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let (mut printable, mut control) = (0, 0);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            0 => return true,
            b'\r' if bytes.get(at + 1) != Some(&b'\n') => return true,
            b'\r' | b'\n' => {}
            8 | 9 | 12 | 27 | 32..=126 | 128.. => printable += 1_usize,
            _ => control += 1,
        }
    }
    printable / 128 < control
}

/// Puts `ident` in the place of each `$Id$` and `$Id: … $`.
fn with_ident(mut rest: &[u8], ident: &str) -> Vec<u8> {
    let mut changed = Vec::new();
    while let Some(at) = rest.windows(3).position(|it| it == b"$Id") {
        changed.extend_from_slice(&rest[..at]);
        rest = &rest[at + 3..];
        let end = rest.iter().position(|byte| b"$\n".contains(byte));
        match end.filter(|end| rest[*end] == b'$' && (*end == 0 || rest[0] == b':')) {
            Some(end) => {
                changed.extend(ident.bytes());
                rest = &rest[end + 1..];
            }
            None => changed.extend(b"$Id"),
        }
    }
    [&changed, rest].concat()
}

fn encoded(name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.is_empty())?;
    if let Some(form) = name.strip_prefix("UTF16") {
        let mark = (form.is_empty() || form.ends_with("-BOM")).then_some(0xFEFF);
        let order = if form.starts_with("BE") { u16::to_be_bytes } else { u16::to_le_bytes };
        return Some(mark.into_iter().chain(text.encode_utf16()).flat_map(order).collect());
    }
    let (bytes, _, is_lossy) = encoding_rs::Encoding::for_label(name.as_bytes())?.encode(text);
    (!is_lossy).then(|| bytes.into())
}

fn decoded(name: &str, bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = match name {
        "UTF16LE" => (encoding_rs::UTF_16LE, 0),
        "UTF16BE" => (encoding_rs::UTF_16BE, 0),
        _ if name.starts_with("UTF16") => encoding_rs::Encoding::for_bom(bytes)?,
        _ => (encoding_rs::Encoding::for_label(name.as_bytes())?, 0),
    };
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).map(Into::into)
}

/// Whether a file lies on a path of Git LFS, and holds anything but a pointer.
pub(crate) fn is_raw_on_lfs_path(
    attributes: &Attributes,
    path: &str,
    mode: Mode,
    bytes: &[u8],
) -> bool {
    let is_pointer = || {
        let lines = lines::split(bytes);
        let has = |key: &[u8]| lines.iter().any(|line| line.starts_with(key));
        bytes.starts_with(b"version ") && has(b"oid sha256:") && has(b"size ")
    };
    mode != Mode::Link
        && !bytes.is_empty()
        && attributes.get(path, ["filter"])[0] == value("lfs")
        && !(bytes.len() < 1024 && is_pointer())
}
