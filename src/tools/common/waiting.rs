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
        let Some((text, report)) = self.text.as_ref().zip(self.report.as_ref()) else {
            let line = |UnitView { login, why, .. }: &UnitView| {
                format!("`{login}` has taken no turn: {}.\n", why.as_deref().unwrap_or_default())
            };
            return self.units.iter().map(line).collect();
        };
        let mut shown = show_report(text, report);
        if self.failure == Some(Kind::Unavailable) {
            let line =
                |unit: &UnitView| Some(format!("\n`{}`: {}.", unit.login, unit.why.as_ref()?));
            shown += "\n\nLater inputs are not answered.";
            shown.extend(self.units.iter().filter_map(line));
        }
        shown
    }
}

/// How the first unit that failed did so, or else `Unavailable` if any has inputs that are held up.
fn failure_among(hub: &Hub, units: &[Unit]) -> Result<Option<Kind>> {
    use WaitReason::{Approval, Budget, Closed, Held, Manual, Paused, Stopped};
    let mut is_held_up = false;
    for unit in units {
        let reason = hub.wait_reason(unit)?;
        let outcome = match reason {
            // A unit that was paused by another unit's turn has no report of its own to say so.
            Some(Paused(_) | Budget(_)) => Some(Outcome::Paused),
            _ => unit.last.as_ref().map(|last| last.outcome),
        };
        if let Some(failure) = outcome.and_then(failure_of) {
            return Ok(Some(failure));
        }
        is_held_up |= matches!(reason, Some(Manual | Stopped | Closed | Held(_) | Approval))
            && unit.waiting_since().is_some();
    }
    Ok(is_held_up.then_some(Kind::Unavailable))
}

fn is_busy(hub: &Hub, unit: &Unit) -> Result<bool> {
    use WaitReason::{After, Claimed, Closed, Evidence, Stopped, Terminated};
    Ok(UnitFolder::of(hub, &unit.record, &unit.login).is_working()
        || match hub.wait_reason(unit)? {
            None | Some(After(_) | Evidence(..) | Claimed(..)) => true,
            Some(Stopped | Closed | Terminated) => false,
            // A run that cannot be taken is answered with a refusal, whatever else waits.
            Some(_) => unit.unanswered_runs().any(|posted| !posted.trusted || posted.run.is_err()),
        })
}

/// Whether anything would ever take a unit's pending work.
fn is_attended(hub: &Hub, unit: &Unit) -> bool {
    let is_hooked =
        || ocx2_fossil::program::hooks(hub.repo.path()).is_ok_and(|hooks| !hooks.is_empty());
    UnitFolder::of(hub, &unit.record, &unit.login).session().is_there()
        || hub.dispatcher().is_there()
        || (hub.knows_senders()
            && (!hub.is_mine(unit) || unit.run().is_some_and(|run| run.is_pooled())))
        || (hub.link.role() == Role::Hub && is_hooked())
}

/// Why nothing is going to take the inputs of the busy units on the record `name`, if that is so.
fn neglect(hub: &Hub, name: &str, busy: &[&Unit]) -> Result<Option<Error>> {
    let (mut stranded, mut fault) = (None, None);
    for unit in busy {
        if !UnitFolder::of(hub, &unit.record, &unit.login).is_working() {
            stranded = stranded.or(hub.why_stranded(unit)?);
            fault = fault.or_else(|| Trouble::of(hub, &unit.record, &unit.login).read());
        }
    }
    let (message, hint) = match (fault, stranded) {
        (Some(why), _) => {
            (format!("{name} has inputs, but {why}"), "once that is mended, wait again")
        }
        (_, Some(why)) => (
            format!("no node will take the inputs of {name}: {why}"),
            "`ocx2 status` lists the nodes; post a new run with `ocx2 launch agent --record RECORD`",
        ),
        _ if busy.iter().all(|unit| is_attended(hub, unit)) => return Ok(None),
        _ => (
            format!("{name} has inputs, but no session is running to take them"),
            "start the hub with `ocx2 up`, or the unit with `ocx2 restart RECORD LOGIN`",
        ),
    };
    Ok(Some(Error::unavailable(message, hint)))
}

pub(crate) fn until_settled(
    call: &Call,
    record: &Record,
    login: Option<&str>,
    seconds: Option<u64>,
) -> Result<Waited> {
    let (hub, name, mut attended) = (call.hub()?, short(&record.hash), Instant::now());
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
        match neglect(hub, name, &busy)? {
            None => attended = Instant::now(),
            Some(error) if attended.elapsed() > UNATTENDED => return Err(error),
            Some(_) => {}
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
    let late = || Error::unavailable(format!("{name} is still being worked on"), "wait again");
    let units = found?.ok_or_else(late)?;
    if units.is_empty() {
        return Err(Error::bad_input(
            format!("no agent works on {name}"),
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
