//! What may never be committed, whatever the check would say.

use super::gate::Closed;
use super::{Checkout, Turn};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::protocol::report::Outcome;
use crate::protocol::{PATHS_PER_COMMIT, validate};
use crate::workspace::merge::{THEIRS, has_markers};
use crate::workspace::snapshot::{Snapshot, differing};

/// The paths that are the turn's doing. What a merge brought in is not, and undoing it is.
fn own_changes(hub: &Hub, snapshot: &Snapshot, checkout: &Checkout) -> Result<Vec<String>> {
    if checkout.merged.is_none() {
        return Ok(snapshot.changed());
    }
    let (mut untouched, mut own) = checkout.untouched(hub)?;
    for path in &own {
        untouched.files.remove(&format!("{path}{THEIRS}"));
    }
    own.extend(differing(&untouched.files, &snapshot.files));
    own.sort();
    own.dedup();
    Ok(own)
}

/// Says whether the changes may go on to the check. A refusal is an error.
pub fn allow(
    hub: &Hub,
    turn: &Turn,
    snapshot: &Snapshot,
    checkout: &Checkout,
    closed: &mut Closed,
) -> Result<bool> {
    let run = &turn.site.run;
    let own = own_changes(hub, snapshot, checkout)?;
    let mut added = own.iter().filter(|path| !snapshot.base_files.contains_key(*path));
    if let Some(path) = added.find_map(|path| path.strip_suffix(THEIRS)) {
        let said = format!(
            "`{path}{THEIRS}` is the other side of a merge conflict: settle `{path}`, then remove it."
        );
        closed.end(Outcome::CheckFailed, &said);
        return Ok(false);
    }
    if own.len() as u64 > run.limits.paths.unwrap_or(PATHS_PER_COMMIT) {
        closed.over_limit("paths", &format!("A change to {} paths", own.len()));
        return Ok(false);
    }
    let protected = validate::paths(&run.closing.protect)
        .map_err(|why| Error::bad_input(why, "correct `closing.protect`"))?;
    let only = validate::paths(&run.closing.only)
        .map_err(|why| Error::bad_input(why, "correct `closing.only`"))?;
    for path in &own {
        let bytes = snapshot.files.get(path).and_then(|file| snapshot.contents.get(&file.hash));
        let bytes = bytes.map_or(&[][..], Vec::as_slice);
        if protected.is_match(path) {
            return Err(Error::refused(
                format!("`closing.protect` keeps a turn from changing `{path}`"),
                "undo that change",
            ));
        }
        if !only.is_empty() && !only.is_match(path) {
            let message = format!("`{path}` is outside the paths of `closing.only`");
            return Err(Error::refused(message, "undo that change"));
        }
        if let Some(secret) = closed.redactor.find(bytes).or(closed.redactor.find(path.as_bytes()))
        {
            return Err(Error::refused(
                format!("`{path}` holds the secret {secret}"),
                "take it out of that file",
            ));
        }
        if ocx2_fossil::looks_like_artifact(bytes) {
            let message = format!("Fossil would read `{path}` as one of its own artifacts");
            return Err(Error::refused(message, "add a line to the end of that file"));
        }
        if checkout.conflicts.contains(path) && has_markers(bytes) {
            closed.end(
                Outcome::CheckFailed,
                &format!("`{path}` still holds the markers of a merge conflict."),
            );
            return Ok(false);
        }
    }
    Ok(true)
}
