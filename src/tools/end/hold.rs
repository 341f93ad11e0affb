//! The tools `hold` and `resume`, which put a hold on work and lift it.

use crate::hub::holds::Hold;
use crate::review::control::Decision;
use crate::review::lander::start_lander;
use crate::tools::common::arguments::checked_note;
use crate::tools::common::names;
use crate::tools::common::prelude::*;

/// Lifting a hold lets work land, so it is a person's decision, as landing is.
pub(super) const LIFT: &str = "lift a hold";

/// Holds one record's landing and new turns, or all of the hub's landings, until `resume`.
///
/// Turns under way finish. The pages and notifiers stay up.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PutOnHold {
    /// A record, or one of its check-ins. Default: the whole hub.
    pub record: Option<String>,
    /// Why. `status`, `queue` and the pages show its first line.
    #[serde(default)]
    #[schemars(extend("x-prose" = "line"))]
    pub reason: String,
    /// For the whole hub: start no new turns either.
    #[serde(default)]
    pub turns: bool,
}

impl Tool for PutOnHold {
    const SPEC: Spec = Spec::new("hold", HelpGroup::End, Need::CheckIn, Effect::Writes)
        .everywhere()
        .words(&["record"]);
    type Output = Hold;

    fn run(self, call: &Call) -> Result<Hold> {
        let (hub, by, note) = (call.hub()?, call.user()?, checked_note(&self.reason)?);
        if !note.contains(char::is_alphanumeric) {
            return Err(Error::bad_input("a hold needs a reason", "give one with `--reason`"));
        }
        let decision = Decision { hub, by: &by, note: &note };
        let held = match &self.record {
            Some(name) => {
                let record = names::record(call, name)?;
                decision.hold(&record).and_then(|()| hub.hold_on_record(&record.hash))?
            }
            None => {
                if !self.turns && hub.holds_on_hub()?.iter().any(|hold| hold.stops_turns) {
                    call.require_person(LIFT)?;
                }
                decision.hold_hub(self.turns).and_then(|_| hub.holds_on_hub())?.pop()
            }
        };
        let hint = "`ocx2 thread RECORD` says who lifted it";
        held.ok_or_else(|| Error::refused("the hold is no longer in force", hint))
    }

    fn show(hold: &Hold) -> Option<String> {
        Some(hold.refusal().explained())
    }
}

/// Lifts the hold on one record, or the one on the whole hub.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Resume {
    /// A record, or one of its check-ins. Default: the whole hub.
    pub record: Option<String>,
    /// Why.
    #[serde(default)]
    #[schemars(extend("x-prose" = "line"))]
    pub note: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Resumed {
    /// The record that was held. Null for the whole hub.
    pub record: Option<String>,
    pub lifted: Vec<Hold>,
}

impl Tool for Resume {
    const SPEC: Spec = Spec::new("resume", HelpGroup::End, Need::CheckIn, Effect::Writes)
        .everywhere()
        .words(&["record"]);
    type Output = Resumed;

    fn run(self, call: &Call) -> Result<Resumed> {
        let (hub, by, note) = (call.hub()?, call.user()?, checked_note(&self.note)?);
        let record = self.record.map(|name| names::record(call, &name)).transpose()?;
        let record = record.map(|record| record.hash);
        let mut lifted = hub.holds_on_hub()?;
        if let Some(record) = &record {
            lifted.retain(|hold| hold.record == *record);
            lifted.extend(hub.hold_on_record(record)?);
        }
        if lifted.is_empty() {
            let message = format!("{} is not held", record.as_deref().map_or("the hub", short));
            return Err(Error::refused(message, "`ocx2 queue --part holds` lists the holds"));
        }
        call.require_person(LIFT)?;
        let decision = Decision { hub, by: &by, note: &note };
        for hold in &lifted {
            let held = hub.record(&hold.record)?;
            if hold.is_hub { decision.resume_hub(&held) } else { decision.resume(&held) }?;
        }
        start_lander(hub).map(|_| Resumed { record, lifted })
    }

    fn show(it: &Resumed) -> Option<String> {
        Some(format!("Resumed {}.", it.record.as_deref().map_or("the hub", short)))
    }
}
