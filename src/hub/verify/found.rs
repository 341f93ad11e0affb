//! Finds the artifacts that are signed, or could have been, straight from the repository.

use ocx2_fossil::{Artifact, Control};
use ocx2_protocol::VERDICT_TAG;
use ocx2_protocol::message::{Parts, treatment};
use serde_json::Value;

use super::damage;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::{RecordKind, said};
use crate::hub::signing::RECEIPT_TAG;
use crate::secrets::keys::{ATTESTATION, RECEIPT};

/// An artifact with a message in it.
pub(crate) struct Found {
    pub hash: String,
    /// The record that it is on, or for a tag the check-in.
    pub on: String,
    /// `None` for a tag.
    pub record_kind: Option<RecordKind>,
    pub kind: String,
    pub user: String,
    pub date: jiff::Timestamp,
    pub text: String,
    pub message: Value,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub messages: Vec<Found>,
    /// Each edit of a forum post, with the post that it replaces.
    pub edits: Vec<(String, String)>,
    /// Artifacts whose bytes do not have their hash, so that what they said is unknown.
    pub damaged: Vec<String>,
}

impl Found {
    pub(super) fn is_report(&self) -> bool {
        self.kind == "report"
    }

    /// The field that holds its signature.
    pub(super) fn field(&self) -> &'static str {
        if self.is_report() { RECEIPT } else { ATTESTATION }
    }

    pub(crate) fn receipt(&self) -> &Value {
        &self.message[self.field()]
    }
}

/// Finds them all, oldest first. With a record, it leaves other tickets out, and the caller filters
/// the rest.
pub(crate) fn all(hub: &Hub, record: Option<&str>) -> Result<Findings> {
    let query = "SELECT uuid FROM event JOIN blob ON rid = objid
        WHERE type IN ('f', 'g') OR (type = 't' AND (?1 IS NULL OR objid IN (
            SELECT rid FROM tagxref JOIN tag USING(tagid) WHERE tagname = 'tkt-' || ?1)))
        ORDER BY event.mtime, uuid";
    let mut findings = Findings::default();
    for hash in hub.repo.column::<String>(query, [record])? {
        if hub.repo.has(&hash)? && damage(hub, &hash)?.is_some() {
            findings.damaged.push(hash);
            continue;
        }
        match hub.repo.artifact(&hash)? {
            Some(Artifact::Control(control)) => findings.messages.extend(tags(&hash, &control)),
            Some(Artifact::Forum(post)) if post.edit_of.is_some() => {
                findings.edits.extend(post.edit_of.map(|original| (hash, original)));
            }
            Some(artifact) => findings.messages.extend(entry(&hash, &artifact)),
            None => {}
        }
    }
    Ok(findings)
}

fn entry(hash: &str, artifact: &Artifact) -> Option<Found> {
    let said = said(hash, artifact)?;
    let parts = Parts::of(said.text?);
    let (kind, message) = (parts.kind()?, parts.value()?);
    let is_thread = matches!(artifact, Artifact::Forum(_));
    (treatment(kind).has_authority || message.get(ATTESTATION).is_some()).then(|| Found {
        hash: hash.into(),
        on: said.record.into(),
        record_kind: Some(if is_thread { RecordKind::Thread } else { RecordKind::Ticket }),
        kind: kind.into(),
        user: artifact.user().into(),
        date: artifact.date(),
        text: parts.text.into(),
        message: message.clone(),
    })
}

/// A signed tag, or a verdict that is not signed. The text is the tag's value.
fn tags(hash: &str, control: &Control) -> Option<Found> {
    let named = |name: &str| control.tags.iter().find(|tag| tag.name == name);
    let (message, tag) = match named(RECEIPT_TAG) {
        Some(receipt) => {
            let message = receipt.value.as_deref().and_then(|it| serde_json::from_str(it).ok());
            let message: Value = message.unwrap_or_default();
            let is_added = |tag: &&ocx2_fossil::Tag| tag.kind == ocx2_fossil::TagKind::Add;
            // If the tag that the receipt names is missing, the receipt's own value stands in, and
            // the signature then fails.
            let signed = message["name"].as_str().and_then(named).filter(is_added);
            (message, signed.unwrap_or(receipt))
        }
        None => (Value::Null, named(VERDICT_TAG)?),
    };
    Some(Found {
        hash: hash.into(),
        on: tag.target.clone()?,
        record_kind: None,
        kind: if tag.name == VERDICT_TAG { "verdict" } else { "tag" }.into(),
        user: control.user.clone(),
        date: control.date,
        text: tag.value.clone().unwrap_or_default(),
        message,
    })
}
