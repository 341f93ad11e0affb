//! Files that a turn's process is shown but that are no part of its tree or its HOME.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ocx2_protocol::unit::InputKind;
use ocx2_protocol::values::HOME;
use ocx2_sandbox::{Access, Mount};

use super::Turn;
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::confine::sandbox::mount;
use crate::context::inputs::{Attached, attachment};
use crate::git;
use crate::hub::Hub;
use crate::hub::attachments::TaskFile;
use crate::hub::unit_folder::UnitFolder;
use crate::template::extensions::skills;
use crate::workspace::no_links::Folder;

/// The most files of a task that a process is shown.
const TASK_FILES: usize = 100;

pub(super) fn mounts(hub: &Hub, turn: &Turn) -> Result<Vec<Mount>> {
    let (unit_folder, shown) = (&turn.sandbox.unit_folder, &turn.sandbox.run.workspace.files);
    let mut mounts = git::view::of(hub, &turn.sandbox.run, &unit_folder.tree(), &turn.base());
    clear_withdrawn(unit_folder, shown.keys().collect())?;
    for (path, hash) in shown {
        let path = path.trim_start_matches("~/");
        // The mount point is made here, since bwrap would follow a link left in its place.
        let (folder, name) = Folder::make(&unit_folder.home())?.parent_of(path, true).at(path)?;
        folder.write(name, b"", 0o644).at(path)?;
        let file = kept(hub, unit_folder, hash, name == skills::CARD)?;
        mounts.push(mount(file, Path::new(HOME).join(path), Access::ReadOnly));
    }
    let inputs = turn.inputs.iter().filter(|input| input.kind == InputKind::Attachment);
    let mut attached: BTreeSet<_> = inputs.map(|input| input.hash.clone()).collect();
    attached.extend(task_files(hub, turn)?.into_iter().map(|file| file.attachment));
    for hash in attached {
        if let Some(Attached { content, path }) = attachment(hub, &hash)? {
            mounts.push(mount(kept(hub, unit_folder, &content, false)?, path, Access::ReadOnly));
        }
    }
    Ok(mounts)
}

/// The newest files of the turn's record. A reviewer gets those of the record that it judges.
fn task_files(hub: &Hub, turn: &Turn) -> Result<Vec<TaskFile>> {
    let run = &turn.sandbox.run;
    let mut files = hub.task_files(&turn.record.hash)?;
    if run.closing.verdict
        && let Some((judged, _)) = hub.maker(&turn.base())?
        && judged != turn.record.hash
    {
        files.extend(hub.task_files(&judged)?);
    }
    files.retain(|file| file.counts || run.process.outsiders);
    Ok(files.split_off(files.len().saturating_sub(TASK_FILES)))
}

/// Where the process finds each of its task's files, once `mounts` has laid them out.
pub(super) fn task_paths(hub: &Hub, turn: &Turn) -> Result<Vec<String>> {
    let (folder, mut paths) = (turn.sandbox.unit_folder.0.join("projected"), Vec::new());
    for file in task_files(hub, turn)?.iter().filter(|it| folder.join(&it.content).exists()) {
        paths.extend(attachment(hub, &file.attachment)?.map(|it| it.path));
    }
    Ok(paths)
}

/// An artifact as a file beside the workspace.
fn kept(hub: &Hub, unit_folder: &UnitFolder, hash: &str, is_card: bool) -> Result<PathBuf> {
    let (folder, partial) = (unit_folder.0.join("projected"), format!("{hash}.new"));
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
fn clear_withdrawn(unit_folder: &UnitFolder, shown: Vec<&String>) -> Result<()> {
    let note = unit_folder.0.join("projected.json");
    let earlier: Vec<String> = files::read_cached(&note).unwrap_or_default();
    if earlier.iter().eq(shown.iter().copied()) {
        return Ok(());
    }
    let home = Folder::make(&unit_folder.home())?;
    for path in earlier.iter().filter(|path| !shown.contains(path)) {
        home.remove_path(path.trim_start_matches("~/")).at(path)?;
    }
    files::write_cached(&note, &shown)
}
