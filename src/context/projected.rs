//! Files that a turn's process is shown but that are no part of its tree or its HOME.

use std::path::{Path, PathBuf};

use ocx2_fossil::Artifact;
use ocx2_sandbox::{Access, Mount};

use super::extensions::skills;
use crate::error::{AtPath, Result};
use crate::files;
use crate::hub::Hub;
use crate::node::place::Place;
use crate::protocol::short;
use crate::protocol::unit::InputKind;
use crate::turn::Turn;
use crate::turn::site::mount;
use crate::turn::values::HOME;
use crate::workspace::beneath::Folder;

const ATTACHMENTS: &str = "/run/ocx2/attachments";
const NAME_CHARACTERS: usize = 60;

/// A file attached to a record, as a process is shown it.
pub struct Attached {
    pub content: String,
    pub path: String,
}

/// The attachment that an artifact makes, if it makes one.
pub fn attachment(hub: &Hub, hash: &str) -> Result<Option<Attached>> {
    let Some(Artifact::Attachment(attachment)) = hub.repo.artifact(hash)? else { return Ok(None) };
    let plain = |it: char| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' };
    let name: String = attachment.name.chars().map(plain).collect();
    let ending = &name[name.len().saturating_sub(NAME_CHARACTERS)..];
    let path = format!("{ATTACHMENTS}/{}-{ending}", short(hash));
    Ok(attachment.file.map(|content| Attached { content, path }))
}

pub fn mounts(hub: &Hub, turn: &Turn) -> Result<Vec<Mount>> {
    let (place, shown) = (&turn.site.place, &turn.site.run.workspace.files);
    let mut mounts = crate::git::view::mounts(hub, turn)?;
    clear_withdrawn(place, shown.keys().collect())?;
    for (path, hash) in shown {
        let path = path.trim_start_matches("~/");
        // The mount point is made here, since bwrap would follow a link left in its place.
        let (folder, name) = Folder::make(&place.home())?.parent_of(path, true).at(path)?;
        folder.write(name, b"", 0o644).at(path)?;
        let is_card = name == skills::CARD;
        mounts.push(mount(
            kept(hub, place, hash, is_card)?,
            Path::new(HOME).join(path),
            Access::ReadOnly,
        ));
    }
    for input in turn.inputs.iter().filter(|input| input.kind == InputKind::Attachment) {
        if let Some(Attached { content, path }) = attachment(hub, &input.hash)? {
            mounts.push(mount(kept(hub, place, &content, false)?, path, Access::ReadOnly));
        }
    }
    Ok(mounts)
}

/// An artifact as a file beside the workspace.
fn kept(hub: &Hub, place: &Place, hash: &str, is_card: bool) -> Result<PathBuf> {
    let (folder, partial) = (place.0.join("projected"), format!("{hash}.new"));
    let path = folder.join(hash).with_extension(if is_card { "md" } else { "" });
    if !path.exists() {
        let content = hub.repo.content(hash)?;
        let content = if is_card { skills::clean(&content)?.into_bytes() } else { content };
        Folder::make(&folder)?.write(partial.as_ref(), &content, 0o755).at(&folder)?;
        std::fs::rename(folder.join(partial), &path).at(&path)?;
    }
    Ok(path)
}

/// Removes the mount points of an earlier run's files, which a runner would read as empty skills.
fn clear_withdrawn(place: &Place, shown: Vec<&String>) -> Result<()> {
    let note = place.0.join("projected.json");
    let earlier: Vec<String> = files::read_hint(&note).unwrap_or_default();
    if earlier.iter().eq(shown.iter().copied()) {
        return Ok(());
    }
    let home = Folder::make(&place.home())?;
    for path in earlier.iter().filter(|path| !shown.contains(path)) {
        if let Ok((folder, name)) = home.parent_of(path.trim_start_matches("~/"), false) {
            folder.remove(name).at(path)?;
        }
    }
    files::write_hint(&note, &shown)
}
