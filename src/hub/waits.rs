//! Why a unit takes no turn just now.

use std::fmt;

use ocx2_protocol::evidence::NEW_TESTS_TAG;
use ocx2_protocol::run::Run;
use ocx2_protocol::short;
use ocx2_protocol::text::clock_time;
use ocx2_protocol::unit::{Approval, Unit};

use super::Hub;
use super::budgets::ReachedCap;
use super::holds::Hold;
use super::records::RecordKind;
use crate::base::error::Result;
use crate::node::policy::Autonomy;

/// The longest that a reviewer waits for the run of new tests, whose node may be down.
const EVIDENCE_SECONDS: i64 = 3600;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WaitReason {
    Terminated,
    Closed,
    Stopped,
    /// It has no run, or only refused ones.
    NoRun,
    Idle,
    Manual,
    Held(Hold),
    After(Vec<String>),
    /// A reviewer is to be told what a check-in's tests are worth. The unit on this record finds out,
    /// and is waited for until this time.
    Evidence(String, i64),
    Paused(i64),
    /// It could not judge a check-in, and is offered that again at this time.
    PutOff(i64),
    Budget(ReachedCap),
    Claimed(String, i64),
    Approval,
}

impl WaitReason {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Terminated => "terminated",
            Self::Closed => "closed",
            Self::Stopped => "stopped",
            Self::NoRun => "refused",
            Self::Idle => "idle",
            Self::Manual => "manual",
            Self::Held(_) => "held",
            Self::After(_) | Self::Evidence(..) => "after",
            Self::Paused(_) | Self::PutOff(_) | Self::Budget(_) => "paused",
            Self::Claimed(..) => "claimed",
            Self::Approval => "approval",
        }
    }

    /// Whether a session has nothing to stay for, and a turn under way must end.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Terminated | Self::Closed | Self::Stopped | Self::NoRun)
    }

    pub(crate) fn lifts_by_itself(&self) -> bool {
        self.until().is_some() || matches!(self, Self::After(_))
    }

    /// When it lifts by itself.
    pub(crate) fn until(&self) -> Option<i64> {
        match self {
            Self::Paused(until) | Self::PutOff(until) | Self::Claimed(_, until) => Some(*until),
            Self::Evidence(_, until) => Some(*until),
            Self::Budget(cap) => cap.until,
            _ => None,
        }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Terminated => write!(f, "its workspace was removed"),
            Self::Closed => write!(f, "its record is closed"),
            Self::Stopped => write!(f, "it is stopped until `restart`"),
            Self::NoRun => write!(f, "it has no accepted run"),
            Self::Idle => write!(f, "it has nothing to answer"),
            Self::Manual => write!(f, "it waits for a person's `turn` or `run`"),
            Self::Held(hold) => hold.fmt(f),
            Self::After(records) => {
                let records: Vec<_> = records.iter().map(|hash| short(hash)).collect();
                write!(f, "it waits for {} to land or close", records.join(", "))
            }
            Self::Evidence(record, _) => {
                write!(f, "it waits for the run of a check-in's new tests, on {}", short(record))
            }
            Self::Paused(until) => write!(f, "its account is paused until {}", clock_time(*until)),
            Self::Budget(cap) => f.write_str(&cap.why),
            Self::PutOff(until) => {
                write!(
                    f,
                    "a check-in that it could not judge is offered again at {}",
                    clock_time(*until)
                )
            }
            Self::Claimed(node, _) => write!(f, "node {node} has claimed it"),
            Self::Approval => write!(f, "the node's manual autonomy needs a person's `approve`"),
        }
    }
}

impl Hub {
    pub(crate) fn is_closed(&self, record: &str) -> Result<bool> {
        Ok(self.value("SELECT closed FROM record WHERE hash = ?1", [record])? == Some(true))
    }

    /// A record is done when it is closed. No landing closes a thread, so that is done once work lands.
    pub(crate) fn is_done(&self, record: &str) -> Result<bool> {
        let Some(found) = self.find_record(record)? else { return Ok(false) };
        Ok(found.closed
            || (found.kind == RecordKind::Thread && self.last_landed(record)?.is_some()))
    }

    pub(crate) fn wait_reason(&self, unit: &Unit) -> Result<Option<WaitReason>> {
        let now = self.now();
        let run = match unit.effective_run() {
            _ if unit.terminated => return Ok(Some(WaitReason::Terminated)),
            _ if self.is_closed(&unit.record)? => return Ok(Some(WaitReason::Closed)),
            _ if unit.stopped => return Ok(Some(WaitReason::Stopped)),
            None => return Ok(Some(WaitReason::NoRun)),
            Some(_) if !unit.is_due(now) => return Ok(Some(WaitReason::Idle)),
            Some(run) if run.process.manual => return Ok(Some(WaitReason::Manual)),
            Some(run) => run,
        };
        let hubs =
            self.holds_on_hub()?.pop().filter(|hold| hold.stops_turns && !unit.is_notifier());
        if let Some(hold) = self.hold_on_record(&unit.record)?.or(hubs) {
            return Ok(Some(WaitReason::Held(hold)));
        }
        let mut open = Vec::new();
        for record in &run.after.0 {
            open.extend((!self.is_done(record)?).then(|| record.clone()));
        }
        let account =
            "SELECT max(paused_until) FROM unit WHERE account = ?1 AND paused_until IS NOT NULL";
        let paused = self
            .value::<i64>(account, [&run.process.account])?
            // A unit that would change runners ignores the account's pause. It meets the pause
            // itself, and that report brings in its second runner.
            .filter(|until| !unit.changes_runner_for(*until, now))
            .max(unit.paused_until)
            .filter(|until| *until > now);
        let others = unit
            .claim
            .as_ref()
            .filter(|it| run.is_pooled() && it.until > now && it.node != self.node.name());
        let unapproved =
            self.node.policy.autonomy == Autonomy::Manual && unit.approval != Approval::Given;
        Ok((!open.is_empty())
            .then_some(WaitReason::After(open))
            .or(paused.map(WaitReason::Paused))
            .or(self.reached_cap(&unit.record, &run)?.map(WaitReason::Budget))
            .or(unit.put_off_until(now).map(WaitReason::PutOff))
            .or(others.map(|claim| WaitReason::Claimed(claim.node.clone(), claim.until)))
            .or(self.awaited_evidence(unit, &run)?)
            .or(unapproved.then_some(WaitReason::Approval)))
    }

    /// For a reviewer: the wait for a unit that is about to run the tests of its next check-in.
    fn awaited_evidence(&self, unit: &Unit, run: &Run) -> Result<Option<WaitReason>> {
        let Some(next) = unit.pending.iter().find(|it| it.subject.is_some()) else {
            return Ok(None);
        };
        let until = next.received + EVIDENCE_SECONDS;
        if until <= self.now() || !run.closing.verdict || run.closing.tag.is_some() {
            return Ok(None);
        }
        for other in self.units_that_tag(NEW_TESTS_TAG)? {
            let has_it = other.pending.iter().any(|input| input.subject == next.subject);
            if has_it && self.wait_reason(&other)?.is_none() {
                return Ok(Some(WaitReason::Evidence(other.record, until)));
            }
        }
        Ok(None)
    }
}
