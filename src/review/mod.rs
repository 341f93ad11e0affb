//! What happens to a check-in after its turn: verdicts, proposals and landing.

use crate::error::Result;
use crate::hub::Hub;

/// Called by the hub's dispatcher on each pass: does what the settings leave to no person.
pub fn unattended(_hub: &Hub) -> Result<()> {
    Ok(())
}
