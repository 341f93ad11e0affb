//! The tool `renew`. A run is written out in full, so it keeps the settings that it was made from.
//! This finds the units whose runs have outdated settings, and posts a new run for each.

use std::collections::BTreeSet;

use ocx2_protocol::message::Parts;
use ocx2_protocol::run::Run;
use ocx2_protocol::unit::Unit;
use serde_json::{Value, json};

use crate::secrets::keys::ATTESTATION;
use crate::template::made::{Made, settings_digest};
use crate::template::{Expanded, finish};
use crate::tools::common::asking;
use crate::tools::common::prelude::*;

/// Gives open units the hub's current settings. Each keeps its work and its own options.
///
/// The new values hold from each unit's next turn, and no turn is started unless you ask for it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Renew {
    /// Only the units of these tickets or threads. Default: every unit that `settings` names,
    /// or that would now get other programs or mirrors.
    #[serde(default)]
    pub records: Vec<String>,
    /// Also start a turn for each renewed agent whose last turn failed.
    #[serde(default)]
    pub retry: bool,
}

/// A unit whose run differs from what the settings now give.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Outdated {
    pub record: String,
    pub login: String,
    /// The fields of its run that differ.
    pub fields: Vec<String>,
    /// Why it cannot be renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Renewed {
    renewed: Vec<Outdated>,
    pub failed: Vec<Outdated>,
    /// How many of the renewed agents still wait for a person, after a turn that failed.
    pub waiting: usize,
}

/// A unit, and the run that it would have now.
pub(crate) struct Renewal {
    unit: Unit,
    next: Result<Expanded>,
    /// Its run does not say how it was made, so it is renewed only when its record is named.
    must_be_named: bool,
}

/// Of a run that does not say how it was made, only the check is replaced, and only for the
/// units that `takes_hubs_check` picks. With `looks_again`, a run with today's settings counts too
/// if it would now get other programs or mirrors.
fn renewals(
    hub: &Hub,
    looks_again: bool,
    takes_hubs_check: impl Fn(&Unit) -> bool,
) -> Result<Vec<Renewal>> {
    let (digest, check) = (settings_digest(hub)?, hub.settings()?.check);
    let mut found = Vec::new();
    for unit in hub.open_units()? {
        let Some((entry, run)) = unit.governing().filter(|_| !unit.terminated) else { continue };
        let Some(Ok(mut posted)) = Parts::of(&hub.text(entry)?).json else { continue };
        let made = Made::read(&posted);
        let must_be_named = made.is_none();
        let next = match made {
            Some(made) if made.has_settings(&digest) => {
                let next = looks_again.then(|| made.again(hub, &unit.record, run, &posted));
                match next {
                    Some(Ok(next)) if has_other_tools(run, &next.run) => Ok(next),
                    _ => continue,
                }
            }
            Some(made) => made.again(hub, &unit.record, run, &posted),
            None if (run.closing.commit || run.closing.check.is_some())
                && takes_hubs_check(&unit) =>
            {
                posted["closing"]["check"] = json!(check);
                posted.as_object_mut().map(|fields| fields.shift_remove(ATTESTATION));
                finish(posted)
            }
            None => continue,
        };
        if !next.as_ref().is_ok_and(|next| differences(run, &next.run).is_empty()) {
            found.push(Renewal { unit, next, must_be_named });
        }
    }
    Ok(found)
}

fn has_other_tools(old: &Run, new: &Run) -> bool {
    old.sandbox.read_only != new.sandbox.read_only
        || old.workspace.mirrors != new.workspace.mirrors
        || old.workspace.configuration != new.workspace.configuration
        || old.workspace.certificates != new.workspace.certificates
}

/// The fields in which two runs differ, such as `closing.check`.
fn differences(old: &Run, new: &Run) -> Vec<String> {
    let names = |old: &Value, new: &Value| -> BTreeSet<String> {
        let all = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        all.filter(|name| old[name] != new[name] && *name != "renews").cloned().collect()
    };
    let (old, new) = (json!(old), json!(new));
    let within = |layer: String| match names(&old[&layer], &new[&layer]) {
        fields if fields.is_empty() => vec![layer],
        fields => fields.iter().map(|field| format!("{layer}.{field}")).collect(),
    };
    names(&old, &new).into_iter().flat_map(within).collect()
}

impl Renewal {
    pub(crate) fn describe(&self) -> Outdated {
        let runs = self.unit.run().zip(self.next.as_ref().ok());
        Outdated {
            record: self.unit.record.clone(),
            login: self.unit.login.clone(),
            fields: runs.map(|(old, new)| differences(old, &new.run)).unwrap_or_default(),
            problem: self.next.as_ref().err().map(Error::explained),
        }
    }

    fn is_stuck(&self) -> bool {
        let is_agent = self.unit.run().is_some_and(|run| run.workspace.branch.is_some());
        is_agent && self.unit.needs_person() && !self.unit.stopped
    }

    fn post(self, call: &Call, starts_turn: bool) -> Result<()> {
        let (hub, mut next) = (call.hub()?, self.next?);
        let target = asking::on_record(call, &self.unit.record)?;
        if starts_turn {
            next.json.as_object_mut().map(|fields| fields.shift_remove("renews"));
            let text = "The settings were corrected. Try again.";
            return asking::start(call, &target, text, &next).map(drop);
        }
        next.json["renews"] = json!(self.unit.governing().map(|(entry, _)| entry));
        target.check(hub, &next)?;
        target.post(call.hub()?, asking::push_of(call)?, "", &next).map(drop)
    }
}

impl Tool for Renew {
    const SPEC: Spec =
        Spec::new("renew", HelpGroup::SetUp, Need::Trusted, Effect::Writes).words(&["records"]);
    type Output = Renewed;

    fn run(self, call: &Call) -> Result<Renewed> {
        let named = self.records.iter().map(|name| Ok(asking::on_record(call, name)?.record.hash));
        let named: Vec<String> = named.collect::<Result<_>>()?;
        let is_named = |unit: &Unit| named.contains(&unit.record);
        let mut done = Renewed::default();
        for renewal in renewals(call.hub()?, true, is_named)? {
            if !named.is_empty() && !is_named(&renewal.unit) {
                continue;
            }
            let (unit, is_stuck) = (renewal.describe(), renewal.is_stuck());
            match renewal.post(call, self.retry && is_stuck) {
                Ok(()) => {
                    done.waiting += usize::from(is_stuck && !self.retry);
                    done.renewed.push(unit);
                }
                Err(error) => {
                    done.failed.push(Outdated { problem: Some(error.explained()), ..unit });
                }
            }
        }
        Ok(done)
    }

    fn show(done: &Renewed) -> Option<String> {
        let line = |unit: &Outdated| {
            let name = format!("`{}` on {}", unit.login, short(&unit.record));
            match &unit.problem {
                None => format!("Renewed {name}: {}.\n", unit.fields.join(", ")),
                Some(problem) => format!("Could not renew {name}: {problem}\n"),
            }
        };
        let mut text: String = done.renewed.iter().chain(&done.failed).map(line).collect();
        if text.is_empty() {
            text += "No open unit keeps earlier settings.\n";
        }
        if done.waiting > 0 {
            text += "An agent whose last turn failed tries again when you write on its record.\n";
        }
        Some(text)
    }

    fn failure(done: &Renewed) -> Option<Kind> {
        (!done.failed.is_empty()).then_some(Kind::Failed)
    }
}

/// What `settings` adds to its answer while some units keep earlier values.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Advice {
    /// What to do about `outdated`.
    pub next: String,
    /// The open units that keep earlier settings.
    pub outdated: Vec<Outdated>,
}

impl Advice {
    /// `earlier_check` is the hub's check as it was before the caller's change.
    pub(crate) fn of(hub: &Hub, earlier_check: Option<&str>) -> Result<Option<Self>> {
        hub.refresh()?;
        let had_hubs_check =
            |unit: &Unit| unit.run().is_some_and(|it| it.closing.check.as_deref() == earlier_check);
        let renewals = renewals(hub, false, had_hubs_check)?;
        let outdated: Vec<_> = renewals.iter().map(Renewal::describe).collect();
        let mut command = "ocx2 renew".to_owned();
        if renewals.iter().any(|renewal| renewal.must_be_named) {
            let records: BTreeSet<_> = outdated.iter().map(|unit| short(&unit.record)).collect();
            command.extend(records.iter().map(|record| format!(" {record}")));
        }
        let next = format!(
            "The units below keep earlier settings. `{command}` gives them the current ones, and \
             with `--retry` an agent whose last turn failed tries again at once."
        );
        Ok((!outdated.is_empty()).then_some(Self { next, outdated }))
    }
}
