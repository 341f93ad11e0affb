//! Puts verdicts and CI results between a record's entries, in the hub's order.

use ocx2_protocol::evidence::{NEW_TESTS_TAG, Proof};
use ocx2_protocol::{VERDICT_TAG, short};
use serde_json::json;

use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Entry;
use crate::hub::story::Judgement;
use crate::tools::common::feed::Said;

/// A page of entries, oldest first, each followed by what was judged before the next one came.
/// `later` is the first entry of the page after this one.
pub(super) fn with_judgements(
    hub: &Hub,
    record: &str,
    page: Vec<Said>,
    later: Option<&Entry>,
) -> Result<Vec<Said>> {
    let judgements = hub.untold_judgements(record)?;
    let receipt = |hash: &str| hub.arrival(hash).map(|it| it.map_or(0, |it| it.receipt));
    let Some(first) = page.first().filter(|_| !judgements.is_empty()) else { return Ok(page) };
    let end = later.map_or(Ok(i64::MAX), |entry| receipt(&entry.hash))?;
    let span = receipt(&first.entry)?..end;
    let mut placed = Vec::new();
    for said in page {
        placed.push((receipt(&said.entry)?, said));
    }
    for judgement in judgements {
        let place = receipt(&judgement.hash)?;
        placed.extend(span.contains(&place).then(|| (place, said(judgement))));
    }
    placed.sort_by_key(|(place, _)| *place);
    Ok(placed.into_iter().map(|(_, said)| said).collect())
}

fn said(Judgement { hash, checkin, name, passed, note, sender, received }: Judgement) -> Said {
    let (kind, outcome, what) = match name == VERDICT_TAG {
        true => ("verdict", if passed { "pass" } else { "fail" }, "Verdict".into()),
        false => ("ci", if passed { "green" } else { "red" }, format!("The check `{name}`")),
    };
    let note = if note == outcome { "" } else { &note };
    let (kind, outcome, note) = match name == NEW_TESTS_TAG {
        true => ("evidence", Proof::read(note).0.word(), Proof::read(note).1),
        false => (kind, outcome, note),
    };
    let text = format!("{what} on {}: {outcome}.\n\n{note}", short(&checkin));
    let message = json!({"outcome": outcome, "checkin": checkin, "passed": passed, "tag": hash});
    Said {
        message: Some(message),
        entry: hash,
        sender,
        at: received,
        text: text.trim_end().into(),
        kind: Some(kind.into()),
        bad_signature: None,
    }
}
