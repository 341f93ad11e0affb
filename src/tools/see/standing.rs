//! The tool `standing`, which says where the work on a record stands.

use std::collections::HashSet;

use ocx2_protocol::unit::{LastTurn, Unit};

use crate::hub::records::Record;
use crate::review::tries::{self, Try};
use crate::tools::common::prelude::*;
use crate::tools::common::views::UnitView;

/// Says where the work on a record stands.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Standing {
    /// A hash prefix or a URL.
    pub record: String,
    /// Only this login's unit.
    pub login: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Stands {
    #[serde(flatten)]
    pub record: Record,
    /// `verified` by the hub's receive log, or `unverified` on a clone.
    senders: &'static str,
    /// Every input that one of the units has yet to answer.
    pub pending: Vec<String>,
    pub units: Vec<UnitStands>,
    /// If several agents try it: how they compare, the best first.
    pub tries: Vec<Try>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct UnitStands {
    #[serde(flatten)]
    pub view: UnitView,
    /// The entry that holds its governing run.
    pub run: Option<String>,
    pub runner: Option<String>,
    pub branch: Option<String>,
    /// Its newest check-in.
    pub checkin: Option<String>,
    pub pending: Vec<String>,
    /// The other records that it follows.
    pub listens: Vec<String>,
    pub last: Option<LastTurn>,
}

impl UnitStands {
    fn of(hub: &Hub, unit: Unit) -> Result<Self> {
        let run = unit.effective_run().unwrap_or_default();
        Ok(Self {
            view: UnitView::of(hub, &unit)?,
            run: unit.governing().map(|(hash, _)| hash.into()),
            runner: run.process.runner,
            branch: hub.branch_of_unit(&unit)?,
            checkin: unit.checkin,
            pending: unit.pending.into_iter().map(|input| input.hash).collect(),
            listens: unit.listens,
            last: unit.last,
        })
    }
}

impl Tool for Standing {
    const SPEC: Spec = Spec::new("standing", HelpGroup::See, Need::Read, Effect::Reads)
        .everywhere()
        .everyday()
        .words(&["record"]);
    type Output = Stands;

    fn run(self, call: &Call) -> Result<Stands> {
        let (hub, record) = (call.hub()?, call.record(&self.record)?);
        let mut units = hub.units_on(&record.hash)?;
        units.retain(|unit| self.login.as_ref().is_none_or(|login| *login == unit.login));
        let units: Vec<_> =
            units.into_iter().map(|unit| UnitStands::of(hub, unit)).collect::<Result<_>>()?;
        let (all, mut seen) = (units.iter().flat_map(|unit| &unit.pending), HashSet::new());
        let pending = all.filter(|hash| seen.insert(*hash)).cloned().collect();
        let may_compare = call.capabilities()?.has('o');
        Ok(Stands {
            tries: if may_compare { tries::side_by_side(hub, &record.hash)? } else { Vec::new() },
            record,
            senders: if hub.knows_senders() { "verified" } else { "unverified" },
            pending,
            units,
        })
    }

    fn show(stands: &Stands) -> Option<String> {
        let Record { hash, title, status, .. } = &stands.record;
        let status = if status.is_empty() { String::new() } else { format!(" ({status})") };
        let mut text = format!("{} {title}{status}\n", short(hash));
        if stands.senders != "verified" {
            text += "This is a clone, so who sent what is unverified.\n";
        }
        if stands.units.is_empty() {
            text += "No agent works on it.\n";
        }
        for UnitStands { view, pending, last, checkin, branch, .. } in &stands.units {
            text += &format!("\n{}: {}, {} pending\n", view.login, view.state, pending.len());
            text.extend(view.why.iter().map(|why| format!("  {why}\n")));
            if let Some(last) = last {
                text += &format!("  last turn: {}: {}\n", last.outcome, last.summary);
            }
            if let (Some(checkin), Some(branch)) = (checkin, branch) {
                text += &format!("  check-in {} on {branch}\n", short(checkin));
            }
        }
        Some(text + &tries::listed(&stands.tries))
    }
}
