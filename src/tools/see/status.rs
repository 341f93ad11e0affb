use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units::{UnitView, Units};
use crate::error::Result;
use crate::tools::setup::hook::is_hooked;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Shows the hub, this node, and the units that were active last.
#[derive(Deserialize, JsonSchema)]
pub struct Status {}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub node: String,
    /// Where `up` serves the hub.
    pub url: Option<String>,
    /// Whether the dispatcher is running.
    pub up: bool,
    /// Whether the after-receive hook is installed.
    pub hook: bool,
    pub check: Option<String>,
    pub units: Vec<UnitView>,
}

impl Tool for Status {
    const SPEC: Spec =
        Spec::new("status", Job::See, Need::Read, Effect::Reads).everywhere().everyday();
    type Output = Overview;

    fn run(self, call: &Call) -> Result<Overview> {
        let hub = call.hub()?;
        Ok(Overview {
            node: hub.node.name().into(),
            url: hub.url(),
            up: hub.dispatcher().is_there(),
            hook: is_hooked(hub)?,
            check: hub.settings()?.check,
            units: Units { limit: Some(50), offset: 0 }.run(call)?.units,
        })
    }
}
