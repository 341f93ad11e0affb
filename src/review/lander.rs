//! The lander: the process that lands what is due, one batch after another, and then ends.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ocx2_protocol::signal::LandingOutcome;
use ocx2_protocol::{NODE_LOGIN, escape, short};

use super::candidate::Candidate;
use super::landing::batch::{self, BATCH, Settled};
use super::landing::{Attempt, check, tidy_up};
use super::places;
use super::unattended::{Offer, due, is_any_due, reopened, require_due};
use crate::base::backoff::Backoff;
use crate::base::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::hub::push::Push;
use crate::node::spawn;

/// How often a landing that meets a fault is tried again, over two minutes, before a person is told.
const RETRIES: u32 = 7;
/// How often to look for a new check-in, while all that are due wait after a fault.
const LOOK: Duration = Duration::from_secs(1);
/// A batch waits for check-ins that are still being judged: as long as this many checks take, but
/// no longer than `LONGEST_GATHERING`.
const GATHERING_CHECKS: u32 = 3;
const LONGEST_GATHERING: Duration = Duration::from_secs(300);

/// Starts the lander, if a check-in is due and none is running. Says whether there now is one.
pub(crate) fn start_lander(hub: &Hub) -> Result<bool> {
    if hub.lander().is_there() {
        return Ok(true);
    }
    // A check-in that cannot be judged counts as due, so that the lander reports the error and not
    // this caller.
    let is_due = hub.link.role() == Role::Hub && is_any_due(hub).unwrap_or(true);
    if is_due {
        hub.care_for(NODE_LOGIN)?;
        spawn::detached(hub.command("lander", &[])?, &hub.lander().log())?;
    }
    Ok(is_due)
}

/// What one lander has learnt from its batches so far.
#[derive(Default)]
struct Lander {
    tried: HashMap<String, Backoff>,
    /// The last check was red and nothing has landed since. The tip itself may be to blame, and
    /// then a search through each batch would only waste checks.
    is_wary: bool,
    /// Since when the next batch has waited for more check-ins.
    gathering: Option<Instant>,
}

/// Lands all that is due. A check-in that meets a fault waits while the later ones go ahead.
pub(crate) fn land_all(mut hub: Hub) -> Result<()> {
    let mut lander = Lander::default();
    // The lander looks once more after releasing its lock. Otherwise it would miss what came due
    // just then.
    while is_any_due(&hub)? {
        let Some(lock) = hub.lander().take()?.filter(|_| !hub.has_gone_down()) else { break };
        hub.care_for(NODE_LOGIN)?;
        loop {
            let has_waited = |checkin: &str| lander.tried.get(checkin).is_none_or(Backoff::is_due);
            let most = if lander.is_wary { 1 } else { BATCH };
            let offers = due(&hub, has_waited, most).unwrap_or_default();
            if let Some(left) = lander.time_to_gather(&hub, &offers, most)? {
                lock.wake.wait(Some(left.min(LOOK)))?;
            } else if !offers.is_empty() {
                lander.land(&hub, &offers)?;
            } else if is_any_due(&hub)? {
                lock.wake.wait(Some(LOOK))?;
            } else {
                break;
            }
            if lock.is_lost() {
                return Ok(());
            }
            hub = reopened(&hub)?;
        }
        drop(lock);
        hub.refresh()?;
    }
    Ok(())
}

impl Lander {
    /// How much longer these check-ins wait for others to share their check, if they do. CI passes
    /// one check-in at a time, so each would otherwise get a landing's check to itself.
    fn time_to_gather(
        &mut self,
        hub: &Hub,
        offers: &[Offer],
        most: usize,
    ) -> Result<Option<Duration>> {
        let since = self.gathering.take().unwrap_or_else(Instant::now);
        let longest = (check::usual_time(hub) * GATHERING_CHECKS).min(LONGEST_GATHERING);
        let left = longest.saturating_sub(since.elapsed());
        let has_room = (1..most).contains(&offers.len());
        if left.is_zero() || !has_room || offers.iter().any(Offer::is_asked) {
            return Ok(None);
        }
        if places::is_kept_by_any(hub, offers)? || !is_any_being_judged(hub)? {
            return Ok(None);
        }
        self.gathering = Some(since);
        Ok(Some(left))
    }

    fn land(&mut self, hub: &Hub, offers: &[Offer]) -> Result<()> {
        let attempts = offers.iter().map(|it| Attempt::new(hub, &it.candidate, NODE_LOGIN));
        let attempts = attempts.collect::<Result<Vec<_>>>()?;
        let is_due = |now: &Hub, candidate: &Candidate| {
            let mut own = offers.iter().filter(|it| it.candidate.checkin == candidate.checkin);
            own.try_for_each(|offer| require_due(now, offer))
        };
        let settled = batch::land(hub, &attempts, &[], &is_due)?;
        let with = |outcome| {
            let has_it =
                |it: &&Settled| it.1.as_ref().is_ok_and(|it| it.landing.outcome == outcome);
            Vec::from_iter(settled.iter().filter(has_it).map(|(attempt, _)| *attempt))
        };
        let (landed, red) = (with(LandingOutcome::Landed), with(LandingOutcome::CheckFailed));
        self.is_wary = landed.is_empty() && (self.is_wary || !red.is_empty());
        if !landed.is_empty() {
            let records = Vec::from_iter(landed.iter().filter_map(|it| it.record_hash()));
            for why in tidy_up(hub, &records).unwrap_or_else(|error| vec![error.explained()]) {
                tracing::warn!("{why}");
            }
        }
        for (attempt, result) in settled {
            let checkin = &attempt.candidate.checkin;
            let tries = self.tried.entry(checkin.clone()).or_default();
            let is_due = || is_due(&reopened(hub)?, attempt.candidate);
            let followed = match result {
                Ok(_) => Ok(()),
                Err(error) if error.kind == Kind::Unavailable && tries.failures < RETRIES => {
                    Err(error)
                }
                // If it was landed, failed or held back meanwhile, or the branch forked, `queue` says so.
                Err(error) if is_due().is_err() => Err(error),
                Err(error) => give_up(attempt, &error),
            };
            if let Err(error) = followed {
                tracing::warn!("{}: {}", short(checkin), error.explained());
            }
            // The failure is counted whatever its reason. That matters only if the check-in is
            // still due.
            tries.fail();
        }
        Ok(())
    }
}

/// Whether a reviewer or CI has yet to judge a check-in that may then land.
fn is_any_being_judged(hub: &Hub) -> Result<bool> {
    let judges = hub.judges_at_work()?;
    for checkin in judges.iter().flat_map(|it| &it.pending).flat_map(|it| &it.subject) {
        if hub.offer(checkin)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn give_up(attempt: &Attempt, error: &Error) -> Result<()> {
    let why = escape::markdown(&error.explained());
    let text = format!("Could not land {}: {why}", attempt.subject());
    attempt.tell(Push::from(NODE_LOGIN), text, attempt.landing(LandingOutcome::Refused)).map(drop)
}
