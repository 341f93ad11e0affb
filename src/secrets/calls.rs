//! The log of a turn's bound tool calls, and the hash chain over it that the receipt signs.

use serde_json::{Value, json};

use crate::base::error::{Error, Result};

/// The attachment's name.
pub(crate) const LOG: &str = "calls.jsonl";
/// Longer arguments are logged by their hash.
const ARGUMENT_BYTES: usize = 1 << 10;
const LOG_BYTES: usize = 4 << 20;

/// Adds a call to a log. A call that cannot be logged must not be made.
pub fn add(log: &mut String, tool: &str, arguments: &Value) -> Result<()> {
    if log.len() > LOG_BYTES {
        let message = format!("this turn's log of calls has reached {} MiB", LOG_BYTES >> 20);
        return Err(Error::refused(message, "end the turn with your answer"));
    }
    let line = match arguments.to_string() {
        long if long.len() > ARGUMENT_BYTES => {
            json!({"tool": tool, "sha3": ocx2_fossil::hash(long.as_bytes())})
        }
        _ => json!({"tool": tool, "args": arguments}),
    };
    *log += &format!("{line}\n");
    Ok(())
}

/// The last link. Each is SHA3-256, in hex, of the link before it followed by one whole line.
pub(crate) fn chain(log: &[u8]) -> Option<String> {
    let next = |link: Option<String>, line: &[u8]| {
        Some(ocx2_fossil::hash(&[link.unwrap_or_default().as_bytes(), line].concat()))
    };
    log.split_inclusive(|byte| *byte == b'\n').fold(None, next)
}
