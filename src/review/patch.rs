//! A snapshot's changes as a patch from which `git apply` restores every byte, mode and link.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ocx2_fossil::{File, Mode, Repository};
use sha1::{Digest, Sha1};

use crate::base::error::Result;
use crate::secrets::redact::Redactor;
use crate::workspace::lines;
use crate::workspace::snapshot::Snapshot;

const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// One side of a path's change.
struct Side {
    mode: Mode,
    bytes: Vec<u8>,
}

pub fn write(repo: &Repository, snapshot: &Snapshot, redactor: &Redactor) -> Result<Vec<u8>> {
    let mut patch = format!("Changes to check-in {}\n\n", snapshot.base).into_bytes();
    let side = |file: &File| -> Result<Side> {
        Ok(Side { mode: file.mode, bytes: snapshot.content(repo, &file.hash)? })
    };
    for path in snapshot.changed() {
        let old = snapshot.base_files.get(&path).map(side).transpose()?;
        let new = snapshot.files.get(&path).map(side).transpose()?;
        // Before it is packed, after which no secret could be found.
        let new = new.map(|it| Side { bytes: redactor.bytes(&it.bytes), ..it });
        let (path, old, new) = (redactor.text(&path), old.as_ref(), new.as_ref());
        let is_link = |side: &Side| side.mode == Mode::Link;
        if old.zip(new).is_some_and(|(old, new)| is_link(old) != is_link(new)) {
            change(&mut patch, &path, old, None)?;
            change(&mut patch, &path, None, new)?;
        } else {
            change(&mut patch, &path, old, new)?;
        }
    }
    Ok(patch)
}

fn change(patch: &mut Vec<u8>, path: &str, old: Option<&Side>, new: Option<&Side>) -> Result<()> {
    let (old_name, new_name) = (quoted("a", path), quoted("b", path));
    writeln!(patch, "diff --git {old_name} {new_name}")?;
    match (old.map(mode), new.map(mode)) {
        (None, Some(new)) => writeln!(patch, "new file mode {new}")?,
        (Some(old), None) => writeln!(patch, "deleted file mode {old}")?,
        (Some(old), Some(new)) if old != new => writeln!(patch, "old mode {old}\nnew mode {new}")?,
        _ => {}
    }
    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    if before == after {
        return Ok(());
    }
    writeln!(patch, "index {}..{}", blob_name(old), blob_name(new))?;
    let Some((before, after)) = comparable(before).zip(comparable(after)) else {
        return literal(patch, after);
    };
    let old_name = if old.is_some() { &old_name } else { "/dev/null" };
    let new_name = if new.is_some() { &new_name } else { "/dev/null" };
    writeln!(patch, "--- {old_name}\n+++ {new_name}")?;
    patch.extend(lines::unified(before, after).bytes());
    Ok(())
}

fn comparable(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

fn mode(side: &Side) -> &'static str {
    match side.mode {
        Mode::Plain => "100644",
        Mode::Executable => "100755",
        Mode::Link => "120000",
    }
}

fn quoted(side: &str, path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return format!("{side}/{path}");
    }
    let escape = |byte: u8| match is_plain(byte) || byte == b' ' {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{side}/{}\"", path.bytes().map(escape).collect::<String>())
}

/// Git's name for the content, without which it applies no binary change.
fn blob_name(side: Option<&Side>) -> String {
    let Some(Side { bytes, .. }) = side else { return "0".repeat(40) };
    hex::encode(
        Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize(),
    )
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
