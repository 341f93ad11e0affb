//! Whose words may reach an agent. The prompt, the packet and search all ask here.

use ocx2_protocol::fold::Rank;
use ocx2_protocol::message::treatment;
use ocx2_protocol::upstream::ForgeNote;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Entry;

/// Whether an entry of this kind holds words for agents to read. `None` is a plain comment.
pub(crate) fn is_said(kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| treatment(kind).is_said)
}

/// Whether an entry is a part of an imported issue that nobody vouched for by labelling the issue.
/// `import --issues` brings everyone's comments and edits under the importer's login, so rank cannot tell.
fn is_unvouched(hub: &Hub, entry: &Entry) -> Result<bool> {
    if entry.kind.as_deref() != Some("issue") {
        return Ok(false);
    }
    let Some(part) = hub.part_of_issue(&entry.hash)? else { return Ok(false) };
    let notes: Vec<ForgeNote> = hub.messages(&entry.record, "note", Rank::Developer)?;
    Ok(notes.iter().any(|note| note.labelled.is_some() && !note.vouched.contains(&part)))
}

/// Whether an entry's sender is heeded. `outsiders` is the run's `process.outsiders`.
pub(crate) fn is_heard(hub: &Hub, entry: &Entry, outsiders: bool) -> Result<bool> {
    Ok(match entry.rank {
        Rank::Forged => false,
        _ if !outsiders && is_unvouched(hub, entry)? => false,
        Rank::Accepted | Rank::Developer | Rank::Trusted => true,
        _ if outsiders => true,
        Rank::Outsider => false,
        // A spammer is banned by retiring the login too. So a retired login's entry counts only if
        // a unit answered it.
        Rank::Retired => hub.is_answered(entry)?,
    })
}
