//! Pools: the first claim that the hub receives wins, and holds for as long as it is renewed.

use std::time::{Duration, Instant};

use super::Turn;
use crate::error::Result;
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::protocol::run::Run;
use crate::protocol::signal::Signal;
use crate::protocol::unit::Unit;

const CLAIM_SECONDS: u32 = 300;

fn seconds(run: Option<&Run>) -> u32 {
    run.and_then(|run| run.limits.claim_seconds).unwrap_or(CLAIM_SECONDS).max(3)
}

fn post(hub: &Hub, record: &Record, unit: &Unit) -> Result<()> {
    let (login, node) = (unit.login.clone(), hub.node.name().to_owned());
    hub.say(&unit.login, record, "", &Signal::Claim { login, node, seconds: seconds(unit.run()) })
        .map(drop)
}

/// The unit, if it is this node's to take a turn on.
pub fn take(hub: &Hub, record: &Record, unit: Unit) -> Result<Option<Unit>> {
    take_if(unit.run().is_some_and(Run::is_pooled), hub, record, unit)
}

pub fn take_if(is_pooled: bool, hub: &Hub, record: &Record, unit: Unit) -> Result<Option<Unit>> {
    if !is_pooled {
        return Ok(Some(unit));
    }
    if unit
        .claim
        .as_ref()
        .is_some_and(|claim| claim.node != hub.node.name() && claim.until > hub.now())
    {
        return Ok(None);
    }
    post(hub, record, &unit)?;
    let after = hub.require_unit(&unit.record, &unit.login)?;
    let has_won = after.claim.as_ref().is_some_and(|claim| claim.node == hub.node.name());
    // Another node may have finished the work between our look and our claim.
    Ok((has_won && after.previous == unit.previous).then_some(after))
}

pub(super) struct Renewal {
    period: Option<Duration>,
    last: Instant,
}

impl Renewal {
    pub fn of(run: &Run) -> Self {
        let period = run.is_pooled().then(|| Duration::from_secs(seconds(Some(run)).into()) / 3);
        Self { period, last: Instant::now() }
    }

    pub fn timer(&self) -> Option<Duration> {
        self.period.map(|period| {
            period.saturating_sub(self.last.elapsed()).max(Duration::from_millis(250))
        })
    }

    pub fn renew(&mut self, hub: &Hub, turn: &Turn) -> Result<()> {
        if self.period.is_some_and(|period| self.last.elapsed() >= period) {
            post(hub, &turn.record, &turn.unit)?;
            self.last = Instant::now();
        }
        Ok(())
    }
}
