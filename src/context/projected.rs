//! Files that a turn's process is shown but that are no part of its tree or its HOME.

use std::path::Path;

use ocx2_sandbox::{Access, Mount};

use crate::error::{AtPath, Result};
use crate::hub::Hub;
use crate::turn::Turn;
use crate::turn::site::mount;
use crate::turn::values::HOME;
use crate::workspace::beneath::Folder;

pub fn mounts(hub: &Hub, turn: &Turn) -> Result<Vec<Mount>> {
    let place = &turn.site.place;
    let mut mounts = crate::git::view::mounts(hub, turn)?;
    for (path, hash) in &turn.site.run.workspace.files {
        let (kept, path) = (place.0.join("projected"), path.trim_start_matches("~/"));
        if !kept.join(hash).exists() {
            Folder::make(&kept)?.write(hash.as_ref(), &hub.repo.content(hash)?, 0o755).at(&kept)?;
        }
        // The mount point is made here, since bwrap would follow a link left in its place.
        let (folder, name) = Folder::make(&place.home())?.parent_of(path, true).at(path)?;
        folder.write(name, b"", 0o644).at(path)?;
        mounts.push(mount(kept.join(hash), Path::new(HOME).join(path), Access::ReadOnly));
    }
    Ok(mounts)
}
