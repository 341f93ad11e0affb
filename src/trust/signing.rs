//! Signs what people ask for through ocx2, so that a clone can show who asked.

use serde_json::Value;

use crate::error::Result;
use crate::hub::Hub;

/// Signs `message`, which `sender` is about to post on `record` after `text`.
pub fn sign(hub: &Hub, sender: &str, record: &str, text: &str, message: &mut Value) -> Result<()> {
    let mut signed = message.clone();
    (signed["x-by"], signed["x-on"]) = (sender.into(), record.into());
    hub.node.key()?.sign(&mut signed, text, None);
    if let Some(receipt) = signed.as_object_mut().and_then(|fields| fields.shift_remove("receipt"))
    {
        signed["x-receipt"] = receipt;
    }
    *message = signed;
    Ok(())
}
