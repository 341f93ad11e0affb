//! Three-way merges, in memory, from the hub's artifacts: no program reads anyone's tree.

use std::collections::HashMap;

use ocx2_fossil::{File, Mode, Repository};

use super::snapshot::{Snapshot, differing};
use super::tree::Tree;
use crate::base::error::Result;

/// Ends the name of the other side of a conflict that markers cannot hold.
pub const THEIRS: &str = "~theirs";
const MERGED_LINES: i64 = 40_000;

/// Brings into `ours` what changed from `ancestor` to `theirs`, and names the paths in conflict.
/// A text in conflict holds both sides between markers. Of any other file theirs is put beside
/// ours, and where one side removed a file the other's stays.
pub fn merge(
    repo: &Repository,
    ours: &mut Snapshot,
    ancestor: &str,
    theirs: &str,
) -> Result<Vec<String>> {
    merge_from(repo, ours, &Snapshot::of(repo, ancestor)?, theirs)
}

fn merge_from(
    repo: &Repository,
    ours: &mut Snapshot,
    ancestor: &Snapshot,
    theirs: &str,
) -> Result<Vec<String>> {
    let (theirs, mut conflicts) = (repo.files(theirs)?, Vec::new());
    for path in differing(&ancestor.files, &theirs) {
        let (old, mine, their) =
            (ancestor.files.get(&path), ours.files.get(&path).cloned(), theirs.get(&path));
        let is_clean = match (&mine, their) {
            (mine, their) if mine.as_ref() == their => true,
            (Some(_), None) if mine.as_ref() == old => ours.files.remove(&path).is_some(),
            (mine, Some(their)) if mine.as_ref() == old || mine.is_none() => {
                ours.files.insert(path.clone(), their.clone());
                mine.as_ref() == old
            }
            (Some(mine), Some(their)) => merge_file(repo, ours, &path, ancestor, mine, their)?,
            _ => false,
        };
        if !is_clean {
            conflicts.push(path);
        }
    }
    // One side may have made a file where the other made a folder.
    let parents =
        ours.files.keys().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]));
    let in_the_way: Vec<String> =
        parents.filter(|it| ours.files.contains_key(*it)).map(Into::into).collect();
    for path in in_the_way {
        if let Some(file) = ours.files.remove(&path) {
            ours.files.insert(format!("{path}~conflict"), file);
            conflicts.push(path);
        }
    }
    Ok(conflicts)
}

fn merge_file(
    repo: &Repository,
    ours: &mut Snapshot,
    path: &str,
    ancestor: &Snapshot,
    mine: &File,
    their: &File,
) -> Result<bool> {
    let old = ancestor.files.get(path);
    let mode = if old.is_some_and(|old| old.mode == mine.mode) { their.mode } else { mine.mode };
    let has_link = [mine.mode, their.mode].contains(&Mode::Link);
    // One side may have changed only the mode.
    let is_old = |file: &File| old.is_some_and(|old| old.hash == file.hash);
    if !has_link && (is_old(mine) || is_old(their) || mine.hash == their.hash) {
        let hash = if is_old(mine) { their } else { mine }.hash.clone();
        ours.files.insert(path.into(), File { hash, mode });
        return Ok(true);
    }
    let old = old.map_or(Ok(Vec::new()), |old| ancestor.content(repo, &old.hash))?;
    let (my_bytes, their_bytes) = (ours.content(repo, &mine.hash)?, repo.content(&their.hash)?);
    let is_text = |bytes: &Vec<u8>| !bytes.contains(&0);
    if has_link
        || ![&old, &my_bytes, &their_bytes].into_iter().all(is_text)
        || [&my_bytes, &their_bytes].into_iter().any(|new| is_rewritten(&old, new))
    {
        ours.files.insert(format!("{path}{THEIRS}"), their.clone());
        return Ok(false);
    }
    let merged = diffy::merge_bytes(&old, &my_bytes, &their_bytes);
    let is_clean = merged.is_ok();
    ours.put(path, mode, merged.unwrap_or_else(|_| marked([old, my_bytes, their_bytes])));
    Ok(is_clean)
}

/// Whether a side changed too many lines to merge: the time grows with their square.
fn is_rewritten(old: &[u8], new: &[u8]) -> bool {
    let mut surplus = HashMap::<&[u8], i64>::new();
    for (text, step) in [(old, -1), (new, 1)] {
        text.split(|byte| *byte == b'\n').for_each(|it| *surplus.entry(it).or_default() += step);
    }
    surplus.values().map(|count| count.abs()).sum::<i64>() > MERGED_LINES
}

/// Ends each text's last line first, or a marker would be joined to it.
fn marked(mut texts: [Vec<u8>; 3]) -> Vec<u8> {
    for text in &mut texts {
        if text.last().is_some_and(|last| *last != b'\n') {
            text.push(b'\n');
        }
    }
    diffy::merge_bytes(&texts[0], &texts[1], &texts[2]).unwrap_or_else(|marked| marked)
}

/// Merges into a tree, of which `snapshot` was just taken, keeping its uncommitted changes.
pub fn into_tree(
    repo: &Repository,
    tree: &mut Tree,
    mut snapshot: Snapshot,
    ancestor: &Snapshot,
    theirs: &str,
) -> Result<Vec<String>> {
    let before = snapshot.files.clone();
    let conflicts = merge_from(repo, &mut snapshot, ancestor, theirs)?;
    let (written, removed): (Vec<_>, Vec<_>) = differing(&before, &snapshot.files)
        .into_iter()
        .partition(|path| snapshot.files.contains_key(path));
    removed.iter().try_for_each(|path| tree.remove(path))?;
    for path in written {
        let file = &snapshot.files[&path];
        tree.write(&path, file, &snapshot.content(repo, &file.hash)?)?;
    }
    tree.remember().map(|()| conflicts)
}

pub fn has_markers(bytes: &[u8]) -> bool {
    bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ours"))
}
