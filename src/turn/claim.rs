//! Pools: the first claim that the hub receives wins, and holds for as long as it is renewed.

mod late;

use std::time::{Duration, Instant};

use ocx2_protocol::run::Run;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::{Claim, Unit};

use super::{Checkout, Turn};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::hub::unit_folder::UnitFolder;

const CLAIM_SECONDS: u32 = 300;
/// How soon a renewal that failed is tried again.
const RETRY: Duration = Duration::from_secs(5);

fn seconds(run: Option<&Run>) -> u32 {
    run.and_then(|run| run.limits.claim_seconds).unwrap_or(CLAIM_SECONDS).max(3)
}

/// The entry that holds the unit's claim, if it has one.
pub(super) fn hash(unit: &Unit) -> Option<String> {
    unit.claim.as_ref().map(|claim| claim.hash.clone())
}

fn post(hub: &Hub, record: &Record, unit: &Unit) -> Result<()> {
    let (login, node) = (unit.login.clone(), hub.node.name().to_owned());
    hub.say(&unit.login, record, "", &Signal::Claim { login, node, seconds: seconds(unit.run()) })
        .map(drop)
}

/// The unit, if it is this node's to take a turn on.
pub(crate) fn take(hub: &Hub, record: &Record, unit: Unit) -> Result<Option<Unit>> {
    take_if(unit.run().is_some_and(Run::is_pooled), hub, record, unit)
}

pub(crate) fn take_if(
    is_pooled: bool,
    hub: &Hub,
    record: &Record,
    unit: Unit,
) -> Result<Option<Unit>> {
    if !is_pooled {
        return Ok(Some(unit));
    }
    let is_anothers = |claim: &Claim| claim.node != hub.node.name() && claim.until > hub.now();
    if unit.claim.as_ref().is_some_and(is_anothers) {
        return Ok(None);
    }
    post(hub, record, &unit)?;
    let after = hub.require_unit(&unit.record, &unit.login)?;
    let has_won = after.claim.as_ref().is_some_and(|claim| claim.node == hub.node.name());
    // Another node may have finished the work just before this claim, or a new run has arrived.
    if !has_won || after.previous != unit.previous || after.runs != unit.runs {
        return Ok(None);
    }
    drop_overtaken_tree(hub, &after).map(|()| Some(after))
}

/// Has this node's tree written anew if another node has taken a turn since, because the tree's
/// work was done again there.
fn drop_overtaken_tree(hub: &Hub, unit: &Unit) -> Result<()> {
    let unit_folder = UnitFolder::of(hub, &unit.record, &unit.login);
    let (Some(last), Some(checkout)) = (&unit.last, Checkout::read(&unit_folder)) else {
        return Ok(());
    };
    if hub.report(&last.entry)?.1.node.as_deref() == Some(hub.node.name()) {
        return Ok(());
    }
    Checkout { is_unfinished: true, ..checkout }.write(&unit_folder)
}

pub(crate) struct Renewal {
    /// How often the claim is renewed: a third of its life, so that one renewal may be missed.
    /// `None` outside a pool.
    period: Option<Duration>,
    due: Instant,
}

impl Renewal {
    pub(crate) fn of(run: &Run) -> Self {
        let period = run.is_pooled().then(|| Duration::from_secs(seconds(Some(run)).into()) / 3);
        Self { period, due: Instant::now() + period.unwrap_or_default() }
    }

    pub(crate) fn timer(&self) -> Option<Duration> {
        self.period.map(|_| (self.due - Instant::now()).max(Duration::from_millis(250)))
    }

    pub(crate) fn renew(&mut self, hub: &Hub, turn: &Turn) -> Result<()> {
        let now = Instant::now();
        let Some(period) = self.period.filter(|_| self.due <= now) else { return Ok(()) };
        self.due = now + period.min(RETRY);
        if hash(&hub.require_unit(&turn.unit.record, &turn.unit.login)?) == hash(&turn.unit) {
            post(hub, &turn.record, &turn.unit)?;
        }
        self.due = now + period;
        Ok(())
    }
}
