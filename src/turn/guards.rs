//! What may never be committed, whatever the check would say.

use std::collections::HashMap;

use ocx2_fossil::Files;
use ocx2_protocol::report::Outcome;
use ocx2_protocol::{PATHS_PER_COMMIT, validate};

use super::gate::DraftReport;
use super::{Checkout, Turn};
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::workspace::conversion::is_raw_on_lfs_path;
use crate::workspace::merge::{has_markers, set_aside_from};
use crate::workspace::snapshot::{Snapshot, differing};

/// The paths that are the turn's doing. What a merge brought in is not, and undoing it is.
fn own_changes(hub: &Hub, snapshot: &Snapshot, checkout: &Checkout) -> Result<Vec<String>> {
    if checkout.merged.is_none() {
        return Ok(snapshot.changed());
    }
    let (mut untouched, mut own) = checkout.untouched(hub)?;
    untouched
        .files
        .retain(|path, _| set_aside_from(path).is_none_or(|it| !own.iter().any(|own| own == it)));
    own.extend(differing(&untouched.files, &snapshot.files));
    own.sort();
    own.dedup();
    Ok(own)
}

/// How many files a change touches. A removed file and an added one are one renamed file if they
/// have the same content or, since a move often needs a small edit, the same last name.
fn counted(snapshot: &Snapshot, paths: &[String]) -> usize {
    let only_in = |files: &Files, other: &Files| -> Vec<[String; 2]> {
        let paths = paths.iter().filter(|path| !other.contains_key(*path));
        let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        paths.filter_map(|path| Some([files.get(path)?.hash.clone(), name(path)])).collect()
    };
    let mut removed = only_in(&snapshot.base_files, &snapshot.files);
    let mut added = only_in(&snapshot.files, &snapshot.base_files);
    let before = added.len();
    for likeness in [0, 1] {
        let mut unpaired: HashMap<String, Vec<_>> = HashMap::new();
        for file in removed {
            unpaired.entry(file[likeness].clone()).or_default().push(file);
        }
        added.retain(|file| unpaired.get_mut(&file[likeness]).and_then(Vec::pop).is_none());
        removed = unpaired.into_values().flatten().collect();
    }
    paths.len() - (before - added.len())
}

/// Says whether the changes may go on to the check. A refusal is an error.
pub(super) fn allow(
    hub: &Hub,
    turn: &Turn,
    snapshot: &Snapshot,
    checkout: &Checkout,
    draft: &mut DraftReport,
) -> Result<bool> {
    let run = &turn.sandbox.run;
    let own = own_changes(hub, snapshot, checkout)?;
    let mut added = own.iter().filter(|path| !snapshot.base_files.contains_key(*path));
    if let Some((aside, path)) = added.find_map(|path| Some((path, set_aside_from(path)?))) {
        let said = format!(
            "`{aside}` is the other side of a merge conflict: settle `{path}`, then remove it."
        );
        draft.end(Outcome::CheckFailed, &said);
        return Ok(false);
    }
    let (count, most) = (counted(snapshot, &own), run.limits.paths.unwrap_or(PATHS_PER_COMMIT));
    if count as u64 > most {
        let sentence = format!("The change has {count} paths, more than `limits.paths` ({most}).");
        draft.over_limit("paths", &sentence);
        draft.notes.push(format!(
            "If these files were generated, add them to `.gitignore`. To \
             raise the limit, launch again with `--set limits.paths={count}`, or for every unit \
             run `ocx2 settings run.limits.paths={count}` and then `ocx2 renew --retry`."
        ));
        return Ok(false);
    }
    let protected = validate::paths(&run.closing.protect)
        .map_err(|why| Error::bad_input(why, "correct `closing.protect`"))?;
    let only = validate::paths(&run.closing.only)
        .map_err(|why| Error::bad_input(why, "correct `closing.only`"))?;
    let attributes = snapshot.attributes(&hub.repo)?;
    for path in &own {
        let bytes = snapshot.files.get(path).and_then(|file| snapshot.contents.get(&file.hash));
        let bytes = bytes.map_or(&[][..], Vec::as_slice);
        let refuse = |why: String, next: &str| Err(Error::refused(why, next));
        let undo = "undo that change";
        if protected.is_match(path) {
            return refuse(format!("`closing.protect` keeps a turn from changing `{path}`"), undo);
        }
        if !only.is_empty() && !only.is_match(path) {
            return refuse(format!("`{path}` is outside the paths of `closing.only`"), undo);
        }
        if let Some(secret) = draft.redactor.find(bytes).or(draft.redactor.find(path.as_bytes())) {
            return refuse(
                format!("`{path}` holds the secret {secret}"),
                "take it out of that file",
            );
        }
        let mode = snapshot.files.get(path).map(|file| file.mode);
        if mode.is_some_and(|mode| is_raw_on_lfs_path(&attributes, path, mode, bytes)) {
            let why = format!("`{path}` belongs in Git LFS, and the hub can hold only its pointer");
            return refuse(why, "undo that change, and have a person add the file with `git lfs`");
        }
        if ocx2_fossil::looks_like_artifact(bytes) {
            let why = format!("Fossil would read `{path}` as one of its own artifacts");
            return refuse(why, "add a line to the end of that file");
        }
        // A file in conflict may have been given a new name since.
        let may_conflict = checkout.conflicts.contains(path)
            || (!checkout.conflicts.is_empty() && !snapshot.base_files.contains_key(path));
        if may_conflict && has_markers(bytes) {
            let said = format!("`{path}` still holds the markers of a merge conflict.");
            draft.end(Outcome::CheckFailed, &said);
            return Ok(false);
        }
    }
    Ok(true)
}
