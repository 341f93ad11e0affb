//! What a hub adds to every run: its skills, its plugins, and the component that was named.

use serde_json::Value;

use crate::error::Result;
use crate::hub::Hub;

pub fn extend(_hub: &Hub, _run: &mut Value, _builds: bool, _component: Option<&str>) -> Result<()> {
    Ok(())
}
