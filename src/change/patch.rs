//! A snapshot's changes as a patch from which `git apply` restores every byte, mode and link.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ocx2_fossil::{Files, Mode, Repository};

use crate::base::error::Result;
use crate::git::held::git_mode;
use crate::git::objects::{Kind, id_of};
use crate::secrets::redact::Redactor;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::{lines, renames};

const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// Whether a patch holds binary files, or only says that they differ.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binaries {
    Whole,
    Named,
}

/// One side of a file's change.
struct Side {
    path: String,
    mode: Mode,
    bytes: Vec<u8>,
}

/// The whole patch, without the node's secrets.
pub(crate) fn write(
    repo: &Repository,
    snapshot: &Snapshot,
    redactor: &Redactor,
) -> Result<Vec<u8>> {
    let mut patch = format!("Changes to check-in {}\n\n", snapshot.base);
    each_part(repo, snapshot, Binaries::Whole, Some(redactor), &|_| true, &mut |part| {
        patch += part;
        Ok(())
    })?;
    Ok(patch.into_bytes())
}

/// The change from one tree of the hub to another, as a patch for a model or a person to read.
pub(crate) fn between(repo: &Repository, base_files: Files, files: Files) -> Result<String> {
    let (snapshot, mut patch) =
        (Snapshot { base_files, files, ..Snapshot::default() }, String::new());
    each_part(repo, &snapshot, Binaries::Named, None, &|_| true, &mut |part| {
        patch += part;
        Ok(())
    })?;
    Ok(patch)
}

/// Gives `take` the patch of each file whose old or new path it `wants`, one at a time.
pub(crate) fn each_part(
    repo: &Repository,
    snapshot: &Snapshot,
    binaries: Binaries,
    redactor: Option<&Redactor>,
    wants: &dyn Fn(&str) -> bool,
    take: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let content = |hash: &str| snapshot.content(repo, hash);
    let renamed = renames::between(&snapshot.base_files, &snapshot.files, content)?;
    let sources: HashMap<_, _> = renamed.iter().map(|(from, to)| (to, from)).collect();
    let side = |files: &Files, path: &str| -> Result<Option<Side>> {
        let Some(file) = files.get(path) else { return Ok(None) };
        let path = redactor.map_or_else(|| path.into(), |it| it.text(path));
        Ok(Some(Side { path, mode: file.mode, bytes: content(&file.hash)? }))
    };
    for path in snapshot.changed().iter().filter(|path| !renamed.contains_key(*path)) {
        let from = sources.get(path).copied().unwrap_or(path);
        if !wants(path) && !wants(from) {
            continue;
        }
        let (old, mut new) = (side(&snapshot.base_files, from)?, side(&snapshot.files, path)?);
        // Before it is packed, after which no secret could be found.
        if let Some((new, redactor)) = new.as_mut().zip(redactor) {
            new.bytes = redactor.bytes(&new.bytes);
        }
        let (old, new, is_link) = (old.as_ref(), new.as_ref(), |it: &Side| it.mode == Mode::Link);
        let changes = match old.zip(new) {
            Some((a, b)) if is_link(a) != is_link(b) => vec![(old, None), (None, new)],
            Some((a, b)) if (&a.path, a.mode, &a.bytes) == (&b.path, b.mode, &b.bytes) => {
                Vec::new()
            }
            _ => vec![(old, new)],
        };
        for (old, new) in changes {
            let mut part = Vec::new();
            change(&mut part, old, new, binaries)?;
            take(&String::from_utf8_lossy(&part))?;
        }
    }
    Ok(())
}

fn change(
    patch: &mut Vec<u8>,
    old: Option<&Side>,
    new: Option<&Side>,
    binaries: Binaries,
) -> Result<()> {
    let [from, to] = [old.or(new), new.or(old)].map(|side| side.map_or("", |side| &side.path));
    let (old_name, new_name) = (quoted("a/", from), quoted("b/", to));
    writeln!(patch, "diff --git {old_name} {new_name}")?;
    let [old_mode, new_mode] = [old, new].map(|side| side.map(|side| git_mode(side.mode)));
    match (old_mode, new_mode) {
        (None, Some(new)) => writeln!(patch, "new file mode {new:o}")?,
        (Some(old), None) => writeln!(patch, "deleted file mode {old:o}")?,
        (Some(old), Some(new)) if old != new => {
            writeln!(patch, "old mode {old:o}\nnew mode {new:o}")?
        }
        _ => {}
    }
    if from != to {
        writeln!(patch, "rename from {}\nrename to {}", quoted("", from), quoted("", to))?;
    }
    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    if before == after {
        return Ok(());
    }
    if binaries == Binaries::Whole {
        // Without the mode here, git takes the file for a plain one.
        let kept = old_mode.filter(|_| old_mode == new_mode).map(|mode| format!(" {mode:o}"));
        // Without the blobs' names, git applies no binary change.
        let [from, to] =
            [old, new].map(|side| side.map_or("0".repeat(40), |it| id_of(Kind::Blob, &it.bytes)));
        writeln!(patch, "index {from}..{to}{}", kept.unwrap_or_default())?;
    }
    let old_name = if old.is_some() { &old_name } else { "/dev/null" };
    let new_name = if new.is_some() { &new_name } else { "/dev/null" };
    let texts = match binaries {
        Binaries::Whole => {
            comparable(before).zip(comparable(after)).map(|(a, b)| (a.into(), b.into()))
        }
        // A reader is shown a text in another encoding too, or one odd byte could hide a file.
        Binaries::Named => (!before.contains(&0) && !after.contains(&0))
            .then(|| (readable(before), readable(after))),
    };
    match texts {
        Some((before, after)) => {
            write!(patch, "--- {old_name}\n+++ {new_name}\n{}", lines::unified(&before, &after))?;
        }
        None if binaries == Binaries::Whole => literal(patch, after)?,
        None => writeln!(patch, "Binary files {old_name} and {new_name} differ")?,
    }
    Ok(())
}

/// The text, with each byte that is not UTF-8 spelled out.
fn readable(bytes: &[u8]) -> Cow<'_, str> {
    let spelled =
        |it: std::str::Utf8Chunk| format!("{}{}", it.valid(), it.invalid().escape_ascii());
    str::from_utf8(bytes)
        .map_or_else(|_| Cow::Owned(bytes.utf8_chunks().map(spelled).collect()), Cow::Borrowed)
}

fn comparable(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

fn quoted(side: &str, path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return format!("{side}{path}");
    }
    let escape = |byte: u8| match is_plain(byte) || byte == b' ' {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{side}{}\"", path.bytes().map(escape).collect::<String>())
}

fn literal(patch: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    writeln!(patch, "GIT binary patch\nliteral {}", bytes.len())?;
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
    packed.write_all(bytes)?;
    for line in packed.finish()?.chunks(52) {
        let length = line.len() as u8;
        patch.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            patch.extend(
                (0..5).rev().map(|place| BASE_85[(number / 85u32.pow(place) % 85) as usize]),
            );
        }
        patch.push(b'\n');
    }
    patch.push(b'\n');
    Ok(())
}
