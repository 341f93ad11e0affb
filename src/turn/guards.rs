//! What may never be committed, whatever the check would say.

use super::gate::Closed;
use super::{Checkout, Turn};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::protocol::report::Outcome;
use crate::protocol::{PATHS_PER_COMMIT, validate};
use crate::workspace::merge::{has_markers, merge};
use crate::workspace::snapshot::{Snapshot, differing};

/// The paths that are the turn's doing. What a merge brought in is not, and undoing it is.
fn own_changes(hub: &Hub, snapshot: &Snapshot, checkout: &Checkout) -> Result<Vec<String>> {
    let Some(theirs) = &checkout.merged else { return Ok(snapshot.changed()) };
    let Some(ancestor) = hub.repo.common_ancestor(&snapshot.base, theirs)? else {
        return Ok(snapshot.changed());
    };
    let mut untouched = Snapshot::of(&hub.repo, &snapshot.base)?;
    let mut own = merge(&hub.repo, &mut untouched, &ancestor, theirs)?;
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
