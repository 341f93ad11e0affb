//! The node's own small files: private, and whole or absent after any crash.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{AtPath, Error, Result};
use super::fault;

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Replaces `path` in one step, and returns once that would survive a power cut.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).at(path)?;
    fault::point("writing", path);
    file.persist(path).map_err(|failure| failure.error).at(path)?;
    fault::point("written", path);
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec_pretty(value).map_err(std::io::Error::from).at(path)?;
    bytes.push(b'\n');
    write(path, &bytes)
}

/// Replaces a cached file in one step. It does not wait for the disk, since losing such a file
/// costs only time.
pub(crate) fn write_cached(path: &Path, value: &impl Serialize) -> Result<()> {
    let fresh = path.with_extension(format!("{}.new", std::process::id()));
    let bytes = serde_json::to_vec(value).map_err(std::io::Error::from).at(path)?;
    fault::point("writing", path);
    let written = fs::write(&fresh, bytes).and_then(|()| fs::rename(&fresh, path));
    written.inspect_err(|_| drop(fs::remove_file(&fresh))).at(path)?;
    fault::point("written", path);
    Ok(())
}

/// Reads a cached file. `None` if it is absent or damaged. A file that cannot be read is logged
/// too.
pub(crate) fn read_cached<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = read(path).inspect_err(|error| tracing::warn!("{}", error.explained()));
    serde_json::from_slice(&bytes.ok()??).ok()
}

pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).at(path),
    }
}

/// The names in a folder. One that is absent or cannot be read has none.
pub(crate) fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Reads a JSON file that a person may have edited.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?.map(|bytes| parse_json(&bytes)).transpose().at(path)
}

/// Parses JSON in any encoding that `text` reads, naming the field, line and column of a mistake.
pub(crate) fn parse_json<T: DeserializeOwned>(json: &(impl AsRef<[u8]> + ?Sized)) -> Result<T> {
    let json = text(json.as_ref())?;
    let mut reader = serde_json::Deserializer::from_str(&json);
    let value = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| Error::bad_input(error, "correct it, then try again"))?;
    reader.end()?;
    Ok(value)
}

/// Text that a person typed: UTF-8, or UTF-16 with a byte order mark. Anything else is refused,
/// since a letter that was guessed wrongly could change what a rule means.
pub(crate) fn text(bytes: &[u8]) -> Result<String> {
    let refusal = |before: &str, what: &str| {
        let line = before.matches('\n').count() + 1;
        Error::bad_input(format!("line {line} {what}"), "save it as UTF-8")
    };
    let (mut decoder, mut text) = (UTF_8.new_decoder(), String::new());
    text.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    let (end, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    if end != DecoderResult::InputEmpty {
        return Err(refusal(&text, &format!("is not {}", decoder.encoding().name())));
    }
    if let Some((before, _)) = text.split_once('\0') {
        return Err(refusal(before, "holds a NUL byte, as UTF-16 without a byte order mark does"));
    }
    Ok(text)
}

/// Like `text`, but replaces what it cannot read. This is for formats that allow any bytes, such
/// as `.gitignore`, and for readers that check the result themselves.
pub(crate) fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// Removes a file or a whole folder; one that is already gone is no error.
pub fn remove(path: &Path) -> Result<()> {
    fault::point("removing", path);
    let removed = fs::symlink_metadata(path).and_then(|found| match found.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    match removed {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        removed => removed.at(path),
    }
}

/// Where `path` leads from a folder of a tree, and whether a `..` tried to climb above the tree's top.
pub(crate) fn resolved(folder: &str, path: &str) -> (String, bool) {
    let (mut steps, mut leaves) = (Vec::new(), false);
    for step in folder.split('/').chain(path.split('/')) {
        match step {
            "" | "." => {}
            ".." => leaves |= steps.pop().is_none(),
            step => steps.push(step),
        }
    }
    (steps.join("/"), leaves)
}

fn lock_file(path: &Path) -> Result<File> {
    make_folder(path.parent().unwrap_or(Path::new(".")))?;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// Waits for a lock that lasts until the file is dropped or its process dies.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = lock_file(path)?;
    file.lock().at(path)?;
    Ok(file)
}

pub(crate) fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).at(path)
}
