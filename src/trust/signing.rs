//! Signs what is asked and decided through ocx2, so that a clone can show who did it.

use ocx2_fossil::{Artifact, Control, Tag, TagKind};
use serde::Serialize;
use serde_json::{Value, json};

use super::keys::{ATTESTATION, random_hex};
use crate::error::Result;
use crate::hub::Hub;
use crate::hub::parcel::Parcel;
use crate::hub::records::Record;
use crate::protocol::message;

/// The tag that signs another tag of the same artifact.
pub const RECEIPT_TAG: &str = "ocx-receipt";

/// Signs `message`, which `sender` is about to post after `text`, `on` a record or a check-in.
pub fn sign(hub: &Hub, sender: &str, on: &str, text: &str, message: &mut Value) -> Result<()> {
    if let Some(fields) = message.as_object_mut() {
        fields.shift_remove(ATTESTATION);
    }
    // A stranger's signature would fail `verify`; an unsigned entry is only unverified.
    let key = hub.signing_key()?;
    if hub.knows_senders() || hub.keyring(None)?.accepts_new(&key.public()) {
        // The nonce tells saying a thing twice from replaying it.
        key.attest(message, text, json!({"by": sender, "on": on, "nonce": random_hex(8)}));
    }
    Ok(())
}

impl Hub {
    /// Adds an entry that ends in a signed message, and gives its hash. Secrets are taken out.
    pub fn signed_entry(
        &self,
        parcel: &mut Parcel,
        record: &Record,
        text: &str,
        said: &impl Serialize,
    ) -> Result<String> {
        let redactor = self.node.redactor(Vec::new())?;
        let (text, mut json) = (redactor.text(text), message::to_json(said));
        redactor.json(&mut json);
        sign(self, &parcel.login, &record.hash, &text, &mut json)?;
        parcel.entry(record, &message::entry(&text, &json), None)
    }

    /// Adds a signed tag, such as a verdict, and gives its artifact's hash. Secrets are taken out.
    pub fn signed_tag(
        &self,
        parcel: &mut Parcel,
        checkin: &str,
        name: &str,
        value: &str,
    ) -> Result<String> {
        let value = self.node.redactor(Vec::new())?.text(value);
        let mut json = message::to_json(&json!({"ocx": "tag", "name": name}));
        sign(self, &parcel.login, checkin, &value, &mut json)?;
        let tag = |name: &str, value| Tag {
            kind: TagKind::Add,
            name: name.into(),
            target: Some(checkin.into()),
            value: Some(value),
        };
        let mut tags = vec![tag(name, value)];
        tags.extend(json.get(ATTESTATION).map(|_| tag(RECEIPT_TAG, json.to_string())));
        let (date, user) = (parcel.date(), parcel.login.clone());
        parcel.add(&Artifact::Control(Control { date, user, tags }))
    }
}
