//! Signs what is asked and decided through ocx2, so that a clone can show who did it.

use ocx2_fossil::{Tag, TagKind};
use ocx2_protocol::message::{self, Message, Parts};
use ocx2_protocol::node::SignedTag;
use serde::Serialize;
use serde_json::{Value, json};

use super::Hub;
use super::push::Push;
use super::records::Record;
use crate::base::error::{Error, Result};
use crate::base::random::random_hex;
use crate::secrets::keys::ATTESTATION;
use crate::secrets::redact::Redactor;

/// The tag that signs another tag of the same artifact.
pub(super) const RECEIPT_TAG: &str = "ocx-receipt";

/// Signs `message`, which `sender` is about to post after `text`, `on` a record or a check-in.
pub(crate) fn sign(
    hub: &Hub,
    sender: &str,
    on: &str,
    text: &str,
    message: &mut Value,
) -> Result<()> {
    if let Some(fields) = message.as_object_mut() {
        fields.shift_remove(ATTESTATION);
    }
    if message["ocx"] == "run" {
        refuse_secrets_in(hub, message)?;
    }
    // A signature by a key that the hub has not vouched for would fail `verify`. An unsigned entry
    // is only unverified.
    let key = hub.signing_key()?;
    if hub.knows_senders() || hub.keyring(None)?.accepts_new(&key.public()) {
        // The nonce shows the difference between a message that was posted twice and one that was
        // replayed.
        key.attest(message, text, json!({"by": sender, "on": on, "nonce": random_hex(8)}));
    }
    Ok(())
}

/// Refuses a run that holds a secret. With the secret redacted, it would not do what was asked.
fn refuse_secrets_in(hub: &Hub, run: &Value) -> Result<()> {
    hub.node.redactor(Vec::new())?.find(run.to_string().as_bytes()).map_or(Ok(()), |name| {
        Err(Error::refused(
            format!("the run holds the secret {name}, and Fossil never forgets"),
            format!("write `$$secret.{name}$$` in its place, or use it through `sandbox.services`"),
        ))
    })
}

impl Hub {
    /// Redacts text a second time. If the vault does not open it redacts nothing, so that `stop`
    /// still works.
    fn spare_redactor(&self) -> Redactor {
        self.node.redactor(Vec::new()).unwrap_or_default()
    }

    /// Adds an entry that ends in a signed message, and gives its hash. Secrets are taken out.
    pub(crate) fn signed_entry(
        &self,
        push: &mut Push,
        record: &Record,
        text: &str,
        said: &impl Serialize,
    ) -> Result<String> {
        let redactor = self.spare_redactor();
        let (text, mut json) = (redactor.text(text), message::to_json(said));
        redactor.json(&mut json);
        sign(self, &push.login, &record.hash, &text, &mut json)?;
        let entry = message::entry(&text, &json);
        check_text(&entry)?;
        push.entry(record, &entry, None)
    }

    /// Adds a signed tag, such as a verdict, and gives its artifact's hash. Secrets are taken out.
    pub(crate) fn signed_tag(
        &self,
        push: &mut Push,
        checkin: &str,
        name: &str,
        value: &str,
    ) -> Result<String> {
        let value = self.spare_redactor().text(value);
        let mut json = message::to_json(&SignedTag { name: name.into() });
        sign(self, &push.login, checkin, &value, &mut json)?;
        let tag = |name: &str, value| Tag {
            kind: TagKind::Add,
            name: name.into(),
            target: Some(checkin.into()),
            value: Some(value),
        };
        let mut tags = vec![tag(name, value)];
        tags.extend(json.get(ATTESTATION).map(|_| tag(RECEIPT_TAG, json.to_string())));
        push.tags(tags)
    }
}

/// Fails on text that no entry should hold.
pub(crate) fn check_text(text: &str) -> Result<()> {
    match Parts::of(text).message() {
        Some(Message::Broken(why) | Message::BadRun { why, .. }) => Err(Error::bad_input(
            format!("the text ends in a broken message: {why}"),
            "correct it; `ocx2 help protocol` lists the fields",
        )),
        _ if text.contains('\0') => Err(Error::bad_input(
            "the text holds a NUL character, which Fossil cannot keep",
            "take it out",
        )),
        _ => Ok(()),
    }
}
