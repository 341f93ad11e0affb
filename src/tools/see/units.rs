use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::hub::Hub;
use crate::node::holds::Hold;
use crate::node::place::Place;
use crate::node::trouble::Trouble;
use crate::protocol::report::Outcome;
use crate::protocol::unit::Unit;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Rows in one answer, unless more are asked for.
pub const PAGE: u32 = 200;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UnitView {
    pub record: String,
    pub login: String,
    /// `working`, `pending`, `idle`, `manual`, `after`, `paused`, `claimed`, `approval`, `stopped`, `closed`, `terminated` or `refused`.
    pub state: String,
    /// Its session on this node.
    pub pid: Option<i32>,
    /// How its last turn ended.
    pub outcome: Option<Outcome>,
    pub title: String,
    /// Why it takes no turn just now.
    pub why: Option<String>,
}

impl UnitView {
    pub fn of(hub: &Hub, unit: &Unit) -> Result<Self> {
        let place = Place::of(hub, &unit.record, &unit.login);
        let is_working = place.is_working();
        let hold = hub.hold(unit)?.filter(|_| !is_working);
        let fault = Trouble::of(hub, &unit.record, &unit.login).read();
        let why = match &hold {
            None if fault.is_some() => fault,
            None if !is_working => hub.why_stranded(unit)?,
            hold => hold.as_ref().map(Hold::to_string),
        };
        Ok(Self {
            record: unit.record.clone(),
            login: unit.login.clone(),
            state: hold
                .as_ref()
                .map_or(if is_working { "working" } else { "pending" }, |hold| hold.name())
                .into(),
            pid: place.session().card().and_then(|card| card.pid),
            outcome: unit.last.as_ref().map(|last| last.outcome),
            title: hub
                .value("SELECT title FROM record WHERE hash = ?1", [&unit.record])?
                .unwrap_or_default(),
            why,
        })
    }
}

/// Lists the units, most recently active first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Units {
    /// The most to list. Default: 200.
    pub limit: Option<u32>,
    /// How many to pass over.
    pub offset: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Listed {
    pub units: Vec<UnitView>,
    /// The `offset` of the next page, if there is one.
    pub next: Option<u32>,
}

impl Tool for Units {
    const SPEC: Spec = Spec::new("units", Job::See, Need::Read, Effect::Reads).everywhere();
    type Output = Listed;

    fn run(self, call: &Call) -> Result<Listed> {
        let (hub, limit) = (call.hub()?, self.limit.unwrap_or(PAGE));
        let page = format!(
            "{} ORDER BY changed DESC LIMIT ?1 + 1 OFFSET ?2",
            call.readable("unit.record")?
        );
        let units = hub.units_where(&page, [limit, self.offset])?;
        let next = (units.len() > limit as usize).then(|| self.offset.saturating_add(limit));
        Ok(Listed {
            units: units
                .iter()
                .take(limit as usize)
                .map(|unit| UnitView::of(hub, unit))
                .collect::<Result<_>>()?,
            next,
        })
    }
}
