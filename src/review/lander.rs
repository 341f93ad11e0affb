//! The lander: the process that lands what is due, one check-in after another, and then ends.

use std::collections::HashMap;
use std::time::Duration;

use ocx2_protocol::signal::LandingOutcome;
use ocx2_protocol::{NODE_LOGIN, escape, short};

use super::landing::Lander;
use super::unattended::{Offer, first_due, reopened, require_due};
use crate::base::backoff::Backoff;
use crate::base::error::{Kind, Result};
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::hub::push::Push;
use crate::node::spawn;

/// How often a landing that meets a fault is tried again, over two minutes, before a person is told.
const RETRIES: u32 = 7;
/// While every check-in that is due waits out a fault, how often to look for a new one.
const LOOK: Duration = Duration::from_secs(1);

/// Starts the lander, if a check-in is due and none is running. Says whether there now is one.
pub fn start_lander(hub: &Hub) -> Result<bool> {
    if hub.lander().is_there() {
        return Ok(true);
    }
    // A check-in that cannot be judged is for the lander to meet and report, not for this caller.
    let is_due = hub.link.role() == Role::Hub && !matches!(first_due(hub, |_| true), Ok(None));
    if is_due {
        hub.care_for(NODE_LOGIN)?;
        spawn::detached(hub.command("lander", &[])?, &hub.lander().log())?;
    }
    Ok(is_due)
}

/// Lands all that is due. A check-in that meets a fault waits while the later ones go ahead.
pub fn land_all(mut hub: Hub) -> Result<()> {
    let mut tried: HashMap<String, Backoff> = HashMap::new();
    // It looks once more after giving up its place, or what came due just then would be missed.
    while first_due(&hub, |_| true)?.is_some() {
        let Some(held) = hub.lander().take()?.filter(|_| !hub.has_gone_down()) else { break };
        loop {
            let has_waited = |checkin: &str| tried.get(checkin).is_none_or(Backoff::is_due);
            if let Ok(Some(offer)) = first_due(&hub, has_waited) {
                let tries = tried.entry(offer.candidate.checkin.clone()).or_default();
                if let Err(error) = land(&hub, &offer, tries.failures < RETRIES) {
                    tracing::warn!("{}: {}", short(&offer.candidate.checkin), error.explained());
                }
                // This matters only if it is still due, whatever the reason.
                tries.fail();
            } else if first_due(&hub, |_| true)?.is_some() {
                held.wake.wait(Some(LOOK))?;
            } else {
                break;
            }
            if held.is_lost() {
                return Ok(());
            }
            hub = reopened(&hub)?;
        }
        drop(held);
        hub.refresh()?;
    }
    Ok(())
}

fn land(hub: &Hub, offer: &Offer, may_retry: bool) -> Result<()> {
    let lander = Lander::new(hub, &offer.candidate, NODE_LOGIN)?;
    let is_due = || require_due(hub, offer);
    let error = match lander.land(&[], &is_due) {
        Ok(told) if told.landing.landed.is_some() => {
            lander.tidy_up()?.iter().for_each(|why| tracing::warn!("{why}"));
            return Ok(());
        }
        Ok(_) => return Ok(()),
        Err(error) => error,
    };
    // If it was landed, failed or held back meanwhile, or the branch forked, `queue` says so.
    if (error.kind == Kind::Unavailable && may_retry) || is_due().is_err() {
        return Err(error);
    }
    let why = escape::markdown(&error.explained());
    let text = format!("Could not land {}: {why}", lander.subject());
    lander.tell(Push::from(NODE_LOGIN), text, lander.landing(LandingOutcome::Refused)).map(drop)
}
