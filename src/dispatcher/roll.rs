//! The dispatcher's list of units that have work: which need a session, and how starting one went.
//! Only changed records are read again, so a pass costs the same however long the backlog is.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use ocx2_protocol::unit::{Approval, Unit};

use crate::base::backoff::Backoff;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::holds::Hold;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::node::policy::Policy;
use crate::session::trouble::{Trouble, last_words};
use crate::session::wake_or_start;

/// While work is due, how often to look for a session that has died.
const PATROL: Duration = Duration::from_secs(1);
/// A long list is patrolled less often, by this much for each unit, so that patrols take the same
/// share of a processor.
const PATROL_PER_UNIT: Duration = Duration::from_millis(20);
/// How often to look while sessions only wait, for a schedule or the end of a pause.
const SLOW_PATROL: Duration = Duration::from_secs(30);

/// A record and a login.
type Key = (String, String);

/// All that a session's next step depends on. The session is woken whenever this changes.
#[derive(PartialEq)]
struct State {
    unit: Unit,
    wait_reason: Option<WaitReason>,
    priority: String,
}

#[derive(Default)]
struct Listed {
    /// The unit's state, or `None` if it could not be read.
    state: Option<State>,
    /// It needs a session, and has not been seen to have one since the last try.
    is_missing: bool,
    tries: Backoff,
}

/// The conditions that can hold or release a unit although its own record has not changed.
#[derive(PartialEq)]
struct Conditions {
    policy: Policy,
    logins: Vec<String>,
    replaced_nodes: BTreeSet<String>,
    paused_accounts: Vec<(String, i64)>,
    holds: Vec<Hold>,
}

#[derive(Default)]
pub(crate) struct Roll {
    units: BTreeMap<Key, Listed>,
    /// The conditions at the last pass, or `None` before the first one.
    conditions: Option<Conditions>,
    /// The newest row of the index's `news` that has been passed on.
    passed_on: i64,
    patrolled: Option<Instant>,
}

impl State {
    fn needs_session(&self) -> bool {
        let unit = &self.unit;
        let is_unjudged = unit.unanswered_runs().any(|posted| {
            !posted.trusted || posted.run.as_ref().map_or(true, |run| !run.process.manual)
        });
        let is_manual = unit.run().is_some_and(|run| run.process.manual);
        match &self.wait_reason {
            None => true,
            // Its session tells the notifiers.
            Some(WaitReason::Budget(_)) => true,
            Some(WaitReason::Approval) => unit.approval == Approval::None,
            Some(WaitReason::Stopped | WaitReason::Terminated | WaitReason::Closed) => false,
            Some(WaitReason::Idle) => {
                is_unjudged || (unit.next_scheduled().is_some() && !is_manual)
            }
            Some(reason) => is_unjudged || reason.until().is_some(),
        }
    }
}

impl Conditions {
    fn of(hub: &Hub) -> Result<Self> {
        Ok(Self {
            policy: hub.node.policy.clone(),
            logins: hub.logins_in_care(),
            replaced_nodes: hub.replaced_nodes(),
            paused_accounts: hub.paused_accounts()?,
            holds: hub.holds_on_hub()?,
        })
    }
}

impl Roll {
    /// Wakes or starts the sessions on records that have changed, and says whether any had.
    pub(super) fn pass_on_changes(&mut self, hub: &Hub) -> Result<bool> {
        // This is read first, since any process may fold more while the units are read.
        let newest = hub.newest_change()?;
        let conditions = Conditions::of(hub)?;
        let has_new_conditions = self.conditions.as_ref() != Some(&conditions);
        let mut records: Vec<String> = match self.conditions {
            None => {
                let has_session =
                    |key: &Key| UnitFolder::of(hub, &key.0, &key.1).session().is_there();
                UnitFolder::all(hub).into_iter().filter(has_session).map(|key| key.0).collect()
            }
            Some(_) => hub.changed_since(self.passed_on)?,
        };
        if has_new_conditions {
            records.extend(hub.waiting_unit_names()?.into_iter().map(|(record, _)| record));
        }
        if self.conditions.as_ref().is_some_and(|before| before.policy != conditions.policy) {
            self.units.values_mut().for_each(|listed| listed.state = None);
        }
        let followers = self.waiting_for(&records);
        let mut seen = HashSet::new();
        for record in records.iter().chain(&followers).filter(|record| seen.insert(*record)) {
            for key in hub.unit_names_on(record)? {
                self.attend(hub, key);
            }
        }
        (self.conditions, self.passed_on) = (Some(conditions), newest);
        Ok(has_new_conditions || !records.is_empty())
    }

    /// The records whose units wait for one of these to land or close.
    fn waiting_for(&self, records: &[String]) -> Vec<String> {
        let waits = |state: &&State| match &state.wait_reason {
            Some(WaitReason::After(awaited)) => awaited.iter().any(|it| records.contains(it)),
            Some(WaitReason::Evidence(record, _)) => records.contains(record),
            _ => false,
        };
        let states = self.units.values().filter_map(|listed| listed.state.as_ref());
        states.filter(waits).map(|state| state.unit.record.clone()).collect()
    }

    /// Starts again the sessions that have died, if it is time. Says how soon to look again.
    pub(super) fn patrol(&mut self, hub: &Hub) -> Option<Duration> {
        let period = self.patrol_period()?;
        if self.patrolled.is_none_or(|at| at.elapsed() >= period) {
            let mut missing = Vec::new();
            for (key, listed) in &mut self.units {
                listed.is_missing = listed.state.as_ref().is_none_or(|state| {
                    state.needs_session()
                        && !UnitFolder::of(hub, &key.0, &key.1).session().is_there()
                });
                match listed.is_missing {
                    true => missing.extend(listed.tries.is_due().then(|| key.clone())),
                    false => listed.tries.forget_if_calm(),
                }
            }
            missing.into_iter().for_each(|key| self.attend(hub, key));
            self.patrolled = Some(Instant::now());
        }
        Some(self.patrol_period()?.saturating_sub(self.patrolled?.elapsed()))
    }

    fn patrol_period(&self) -> Option<Duration> {
        let period = |listed: &Listed| match &listed.state {
            Some(state) if !state.needs_session() => None,
            Some(state) if state.wait_reason.is_some() && !listed.is_missing => Some(SLOW_PATROL),
            _ => Some(PATROL),
        };
        let period = self.units.values().filter_map(period).min()?;
        Some(period.max(PATROL_PER_UNIT * self.units.len() as u32))
    }

    /// Wakes or starts one unit's session. An error is reported on that unit, and holds up no
    /// other.
    fn attend(&mut self, hub: &Hub, key: Key) {
        let before = self.units.remove(&key);
        let (was_listed, mut listed) = (before.is_some(), before.unwrap_or_default());
        let trouble = Trouble::of(hub, &key.0, &key.1);
        match listed.attend(hub, &key, was_listed, &trouble) {
            Ok(true) => {}
            Ok(false) => return trouble.clear(),
            Err(error) if listed.tries.fail() => {
                tracing::warn!("`{}` on {}: {}", key.1, key.0, error.explained());
                trouble.report(&error, &listed.tries, || hub.reopen());
            }
            Err(_) => {}
        }
        self.units.insert(key, listed);
    }
}

impl Listed {
    /// Wakes or starts the unit's session as need be, and says whether the unit stays on the list.
    fn attend(
        &mut self,
        hub: &Hub,
        key: &Key,
        was_listed: bool,
        trouble: &Trouble,
    ) -> Result<bool> {
        let ((record, login), before) = (key, self.state.take());
        let session = UnitFolder::of(hub, record, login).session();
        let Some(unit) = hub.unit(record, login)?.filter(|unit| hub.is_mine(unit)) else {
            // Its run has moved to another node, which its session needs to hear.
            session.poke();
            return Ok(false);
        };
        let state = State {
            wait_reason: hub.wait_reason(&unit)?,
            priority: hub.record(record)?.priority,
            unit,
        };
        let has_changed = before.as_ref() != Some(&state);
        if has_changed && before.is_some() {
            self.tries = Backoff::default();
        }
        let state = self.state.insert(state);
        if !state.needs_session() {
            // The unit may still have a session, which must leave the line or end its turn.
            if has_changed && (was_listed || state.wait_reason != Some(WaitReason::Idle)) {
                session.poke();
            }
            return Ok(matches!(state.wait_reason, Some(WaitReason::After(_))));
        }
        self.is_missing = !session.is_there();
        let is_to_start = self.is_missing && self.tries.is_due();
        if !has_changed && !is_to_start {
            return Ok(true);
        }
        // Every start that is counted so far has ended with the work still there. The log is read
        // before a new session adds to it.
        let died_of = (is_to_start && self.tries.failures > 0).then(|| last_words(&session));
        wake_or_start(hub, record, login)?;
        if self.is_missing {
            if let Some(cause) = died_of {
                trouble.report(&cause, &self.tries, || hub.reopen());
            }
            self.tries.fail();
        }
        Ok(true)
    }
}
