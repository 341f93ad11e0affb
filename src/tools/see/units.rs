//! Lists the units.

use crate::tools::common::prelude::*;
use crate::tools::common::views::{UnitView, paged};

/// Lists the units, most recently active first. A unit is one agent's work on one record.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Units {
    /// The most to list. Default: 200.
    pub limit: Option<u32>,
    /// How many to skip.
    pub offset: u32,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub units: Vec<UnitView>,
    /// The `offset` of the next page, if there is one.
    pub next: Option<u32>,
}

impl Tool for Units {
    const SPEC: Spec = Spec::new("units", HelpGroup::See, Need::Read, Effect::Reads).everywhere();
    type Output = Listed;

    fn run(self, call: &Call) -> Result<Listed> {
        let (hub, shown) = (call.hub()?, call.shown(None)?);
        let newest = |most| hub.newest_units(&shown, most, self.offset);
        let (units, next) = paged(self.limit, self.offset, newest)?;
        let units = units.iter().map(|unit| UnitView::of(hub, unit)).collect::<Result<_>>()?;
        Ok(Listed { units, next })
    }
}
