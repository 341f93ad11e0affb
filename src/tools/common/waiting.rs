//! Waits until the units on a record have nothing left to do.

use std::time::{Duration, Instant};

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::short;
use ocx2_protocol::unit::Unit;
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::views::{UnitView, failure_of, show_report};
use crate::base::error::{Error, Kind, Result};
use crate::base::threads::wait_until;
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::hub::records::Record;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::session::trouble::Trouble;

/// How long work may wait with no process to take it, before the caller stops waiting.
const UNATTENDED: Duration = Duration::from_secs(5);
/// The longest wait of a caller that cannot be interrupted.
pub(crate) const REMOTE_SECONDS: u64 = 50;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Waited {
    /// How the last turn ended.
    pub outcome: Option<Outcome>,
    /// The check-in that it made.
    pub checkin: Option<String>,
    /// Its answer, as posted.
    pub text: Option<String>,
    pub report: Option<Report>,
    pub units: Vec<UnitView>,
    #[serde(skip)]
    pub failure: Option<Kind>,
}

impl Waited {
    pub(crate) fn show(&self) -> String {
        match self.text.as_ref().zip(self.report.as_ref()) {
            Some((text, report)) if self.failure == Some(Kind::Unavailable) => {
                let held = self.units.iter().filter_map(|unit| {
                    Some(format!("\n`{}`: {}.", unit.login, unit.why.as_ref()?))
                });
                let earlier = show_report(text, report);
                format!(
                    "{}\n\nLater inputs are not answered.{}",
                    earlier.trim_end(),
                    String::from_iter(held)
                )
            }
            Some((text, report)) => show_report(text, report),
            None => self
                .units
                .iter()
                .map(|unit| {
                    format!(
                        "`{}` has taken no turn: {}.\n",
                        unit.login,
                        unit.why.as_deref().unwrap_or_default()
                    )
                })
                .collect(),
        }
    }
}

fn failure_among(hub: &Hub, units: &[Unit]) -> Result<Option<Kind>> {
    let mut outcomes = Vec::new();
    for unit in units {
        outcomes.extend(match hub.wait_reason(unit)? {
            // A unit that was paused by another unit's turn has no report of its own to say so.
            Some(WaitReason::Paused(_) | WaitReason::Budget(_)) => Some(Outcome::Paused),
            _ => unit.last.as_ref().map(|last| last.outcome),
        });
    }
    let is_left_waiting = |unit: &Unit| {
        let is_held = matches!(
            hub.wait_reason(unit),
            Ok(Some(
                WaitReason::Manual
                    | WaitReason::Stopped
                    | WaitReason::Closed
                    | WaitReason::Held(_)
                    | WaitReason::Approval
            ))
        );
        is_held && unit.waiting_since().is_some()
    };
    let unanswered = || units.iter().any(is_left_waiting).then_some(Kind::Unavailable);
    Ok(outcomes.into_iter().find_map(failure_of).or_else(unanswered))
}

fn is_busy(hub: &Hub, unit: &Unit) -> Result<bool> {
    let unit_folder = UnitFolder::of(hub, &unit.record, &unit.login);
    let awaits_refusal =
        unit.unanswered_runs().any(|posted| !posted.trusted || posted.run.is_err());
    Ok(unit_folder.is_working()
        || match hub.wait_reason(unit)? {
            None
            | Some(WaitReason::After(_) | WaitReason::Evidence(..) | WaitReason::Claimed(..)) => {
                true
            }
            Some(WaitReason::Stopped | WaitReason::Closed | WaitReason::Terminated) => false,
            Some(_) => awaits_refusal,
        })
}

/// Whether anything would ever take a unit's pending work.
fn is_attended(hub: &Hub, unit: &Unit) -> bool {
    let is_hooked =
        || ocx2_fossil::program::hooks(hub.repo.path()).is_ok_and(|hooks| !hooks.is_empty());
    UnitFolder::of(hub, &unit.record, &unit.login).session().is_there()
        || hub.dispatcher().is_there()
        || (hub.knows_senders() && !hub.is_only_mine(unit))
        || (hub.link.role() == Role::Hub && is_hooked())
}

pub(crate) fn until_settled(
    call: &Call,
    record: &Record,
    login: Option<&str>,
    seconds: Option<u64>,
) -> Result<Waited> {
    let (hub, mut attended) = (call.hub()?, Instant::now());
    let mut look = || -> Result<Option<Vec<Unit>>> {
        hub.refresh()?;
        let units = match login {
            Some(login) => vec![hub.require_unit(&record.hash, login)?],
            None => hub.units_on(&record.hash)?,
        };
        let mut busy = Vec::new();
        for unit in &units {
            busy.extend(is_busy(hub, unit)?.then_some(unit));
        }
        let (mut stranded, mut fault) = (None, None);
        for unit in &busy {
            if !UnitFolder::of(hub, &unit.record, &unit.login).is_working() {
                stranded = stranded.or(hub.why_stranded(unit)?);
                fault = fault.or_else(|| Trouble::of(hub, &unit.record, &unit.login).read());
            }
        }
        if stranded.is_none() && fault.is_none() && busy.iter().all(|unit| is_attended(hub, unit)) {
            attended = Instant::now();
        } else if attended.elapsed() > UNATTENDED {
            if let Some(why) = fault {
                let message = format!("{} has inputs, but {why}", short(&record.hash));
                return Err(Error::unavailable(message, "once that is mended, wait again"));
            }
            if let Some(why) = stranded {
                return Err(Error::unavailable(
                    format!("no node will take the inputs of {}: {why}", short(&record.hash)),
                    "`ocx2 status` lists the nodes; post a new run with `ocx2 launch agent --record RECORD`",
                ));
            }
            let message = format!(
                "{} has inputs, but no session is running to take them",
                short(&record.hash)
            );
            return Err(Error::unavailable(
                message,
                "start the hub with `ocx2 up`, or the unit with `ocx2 restart RECORD LOGIN`",
            ));
        }
        // A turn that ended during this look has a report that the look did not see.
        let is_settled = busy.is_empty() && hub.refresh().is_ok();
        let is_current = |unit: &Unit| {
            hub.unit(&unit.record, &unit.login).is_ok_and(|now| now.as_ref() == Some(unit))
        };
        Ok((is_settled && units.iter().all(is_current)).then_some(units))
    };
    let mut found = Ok(None);
    wait_until(seconds.map_or(Duration::MAX, Duration::from_secs), || {
        found = look();
        !matches!(found, Ok(None))
    });
    let late = || {
        Error::unavailable(
            format!("{} is still being worked on", short(&record.hash)),
            "wait again",
        )
    };
    let units = found?.ok_or_else(late)?;
    if units.is_empty() {
        return Err(Error::bad_input(
            format!("no agent works on {}", short(&record.hash)),
            "start one with `ocx2 launch agent --record RECORD`",
        ));
    }
    let newest = hub.newest_answer(&record.hash, login)?;
    let (text, report) = newest.map(|entry| hub.report(&entry)).transpose()?.unzip();
    let (outcome, checkin) =
        (report.as_ref().map(|it| it.outcome), report.as_ref().and_then(|it| it.checkin.clone()));
    let failure = failure_among(hub, &units)?;
    let units = units.iter().map(|unit| UnitView::of(hub, unit)).collect::<Result<_>>()?;
    Ok(Waited { outcome, checkin, text, report, units, failure })
}
