//! What the hub's node does with no person there. The dispatcher only looks: landings run in a
//! process of their own, so that a long check holds up nothing else.

use std::cell::OnceCell;
use std::time::Duration;

use super::candidate::Candidate;
use super::landing::Lander;
use super::proposals;
use super::queue::Party;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::link::Role;
use crate::hub::parcel::Parcel;
use crate::hub::settings::Settings;
use crate::node::presence::Presence;
use crate::node::{Node, spawn};
use crate::protocol::signal::LandingOutcome;
use crate::protocol::unit::{CHECKINS, Unit};
use crate::protocol::{NODE_LOGIN, inert, short};

/// After a fault that it could not even report, the lander keeps its place this long, so that it
/// is not started again in a loop.
const REST: Duration = Duration::from_secs(30);

/// A unit's check-in that has not landed.
pub struct Offer {
    pub candidate: Candidate,
    pub since: i64,
    approver: Option<String>,
    /// The entry of a landing that failed.
    failure: Option<String>,
    unfit: OnceCell<Option<String>>,
}

impl Hub {
    pub fn lander(&self) -> Presence {
        Presence(self.folder.join("lander"))
    }

    pub fn offers_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Offer>> {
        let sql = format!(
            "SELECT checkin, target, since, approver, failure FROM offer WHERE {condition}"
        );
        let offer = |(checkin, target, since, approver, failure)| {
            Ok(Offer {
                candidate: Candidate::new(self, checkin, target)?,
                since,
                approver,
                failure,
                unfit: OnceCell::new(),
            })
        };
        self.rows(&sql, parameters, |row| row.try_into())?.into_iter().map(offer).collect()
    }

    /// The reviewers and CIs that will yet mark a check-in.
    pub fn judges_at_work(&self) -> Result<Vec<Unit>> {
        let follows = "(record, login) IN (SELECT record, login FROM topic WHERE topic = ?1)";
        let mut judges = Vec::new();
        for unit in self.units_where(follows, [CHECKINS])? {
            let marks = unit.run().is_some_and(|it| it.closing.verdict || it.closing.tag.is_some());
            if marks && self.hold(&unit)?.is_none_or(|hold| hold.until().is_some()) {
                judges.push(unit);
            }
        }
        Ok(judges)
    }
}

impl Offer {
    /// Whom it waits for and why, or `None` if the node may land it now.
    pub fn obstacle(
        &self,
        hub: &Hub,
        settings: &Settings,
        judges: &[Unit],
    ) -> Result<Option<(Party, String)>> {
        let Candidate { checkin, into, unit } = &self.candidate;
        let name = short(checkin);
        let is_asked = self.approver.is_some() && self.failure.is_none();
        let is_busy = |unit: &&Unit| !unit.pending.is_empty() && !unit.stopped && !unit.stalled;
        if let Some(unit) = unit.as_ref().filter(is_busy).filter(|_| !is_asked) {
            return Ok(Some((Party::Agent, format!("`{}` has more to answer", unit.login))));
        }
        if let Some(entry) = &self.failure {
            let said = crate::turn::gate::summary(&hub.text(entry)?);
            return Ok(Some((Party::Person, format!("its landing failed: {said}"))));
        }
        let holds_it =
            |judge: &&Unit| judge.pending.iter().any(|it| it.subject.as_ref() == Some(checkin));
        if let Some(judge) = judges.iter().find(holds_it) {
            let is_reviewer = judge.run().is_some_and(|run| run.closing.verdict);
            let party = if is_reviewer { Party::Reviewer } else { Party::Ci };
            return Ok(Some((party, format!("`{}` has yet to judge {name}", judge.login))));
        }
        // No agent is at work on it, so whatever is missing takes a person.
        if let Some(later) = self.candidate.later(hub)?.filter(|_| !is_asked) {
            let why =
                format!("its branch has gone on to {}, which is the one to land", short(&later));
            return Ok(Some((Party::Person, why)));
        }
        let refusal = match self.unfit(hub, settings)? {
            Some(why) => Some(why.into()),
            None if !is_asked && !settings.auto_land => {
                Some(format!("it is ready: `ocx2 land {name}` merges it into `{into}`"))
            }
            None => self.reason_to_ask(hub, is_asked)?,
        };
        Ok(refusal.map(|why| (Party::Person, why)))
    }

    /// Why not even a person could land it.
    pub fn unfit(&self, hub: &Hub, settings: &Settings) -> Result<Option<&str>> {
        if let Some(known) = self.unfit.get() {
            return Ok(known.as_deref());
        }
        let why = match self.candidate.unmet(hub, settings)? {
            Some(refusal) => Some(refusal.explained()),
            None if hub.repo.is_closed(&self.candidate.checkin)? => {
                Some("its branch is closed".into())
            }
            None => None,
        };
        Ok(self.unfit.get_or_init(|| why).as_deref())
    }

    /// What keeps the node from landing a check-in that meets the policy.
    fn reason_to_ask(&self, hub: &Hub, is_asked: bool) -> Result<Option<String>> {
        let Candidate { into, unit, .. } = &self.candidate;
        if let Some(unit) = unit.as_ref().filter(|_| !is_asked) {
            let undecided = "SELECT 1 FROM proposal
                WHERE record = ?1 AND login = ?2 AND branch = ?3 AND accepted IS NULL";
            let is_undecided = hub.value::<bool>(undecided, [&unit.record, &unit.login, into])?;
            if is_undecided.is_some() && *into != hub.repo.main_branch()? {
                return Ok(Some(format!("its proposal to advance `{into}` is not approved")));
            }
            if unit.needs_person() || unit.stopped || unit.terminated {
                let why = format!("`{}` did not finish, so only `ocx2 land` lands it", unit.login);
                return Ok(Some(why));
            }
        }
        let asker = self.approver.as_deref().unwrap_or(NODE_LOGIN);
        let ready = hub.require_autonomy(asker, "land").and_then(|()| self.candidate.ready(hub));
        Ok(ready.err().map(|refusal| refusal.explained()))
    }
}

/// The oldest check-in that the node may land now.
fn next_due(hub: &Hub) -> Result<Option<Offer>> {
    first_due(hub, None)
}

fn first_due(hub: &Hub, only: Option<&str>) -> Result<Option<Offer>> {
    let settings = hub.settings()?;
    let may_be_due = "open AND failure IS NULL AND (?1 OR approver IS NOT NULL)
        AND (?3 IS NULL OR checkin = ?3)
        AND ?2 <= (SELECT count(*) FROM mark WHERE checkin = offer.checkin AND passed) ORDER BY since";
    let offers =
        hub.offers_where(may_be_due, rusqlite::params![settings.auto_land, settings.passes, only])?;
    let judges = if offers.is_empty() { Vec::new() } else { hub.judges_at_work()? };
    for offer in offers {
        if offer.obstacle(hub, &settings, &judges)?.is_none() {
            return Ok(Some(offer));
        }
    }
    Ok(None)
}

/// Fails unless the node would still land it, by the hub and the policy as they are now.
fn require_due(hub: &Hub, Offer { candidate, approver, .. }: &Offer) -> Result<()> {
    let hub = reopened(hub)?;
    let is_due = match approver {
        // What a person asked for stands even once a later check-in has taken its offer's place.
        Some(_) => {
            let has_failed = "checkin = ?1 AND failure IS NOT NULL";
            candidate.ready(&hub)?;
            hub.offers_where(has_failed, [&candidate.checkin])?.is_empty()
        }
        None => first_due(&hub, Some(&candidate.checkin))?
            .is_some_and(|now| now.candidate.into == candidate.into),
    };
    let withdrawn = || Error::refused("it is no longer in line", "`ocx2 queue` says why");
    is_due.then_some(()).ok_or_else(withdrawn)
}

fn reopened(hub: &Hub) -> Result<Hub> {
    Hub::open(Node::at(hub.node.folder.clone())?, hub.repo.path())
}

/// Called by the hub's dispatcher on each pass. Says whether a landing is under way.
pub fn unattended(hub: &Hub) -> Result<bool> {
    proposals::accept_by_policy(hub)?;
    start_lander(hub)
}

/// Starts the lander, if a check-in is due and none is running. Says whether there now is one.
pub fn start_lander(hub: &Hub) -> Result<bool> {
    if hub.lander().is_there() {
        return Ok(true);
    }
    let is_due = hub.link.role() == Role::Hub && next_due(hub)?.is_some();
    if is_due {
        hub.care_for(NODE_LOGIN)?;
        spawn::detached(hub.command("lander", &[])?, &hub.lander().log())?;
    }
    Ok(is_due)
}

/// Is the lander: lands what is due, one after another, and ends.
pub fn land_all(mut hub: Hub) -> Result<()> {
    // It looks once more after giving up its place, or what came due just then would be missed.
    while next_due(&hub)?.is_some() {
        let Some(held) = hub.lander().take()?.filter(|_| !hub.has_gone_down()) else { break };
        while let Some(offer) = next_due(&hub)? {
            land(&hub, &offer).inspect_err(|_| std::thread::sleep(REST))?;
            hub = reopened(&hub)?;
        }
        drop(held);
        hub.refresh()?;
    }
    Ok(())
}

fn land(hub: &Hub, offer: &Offer) -> Result<()> {
    let lander = Lander::new(hub, &offer.candidate, NODE_LOGIN)?;
    let is_due = || require_due(hub, offer);
    match lander.land(&[], &is_due) {
        Ok(told) if told.landing.landed.is_some() => {
            lander.tidy_up()?.iter().for_each(|why| tracing::warn!("{why}"));
        }
        Ok(_) => {}
        // It was landed, failed or held back meanwhile, or the branch forked: `queue` says so.
        Err(_) if is_due().is_err() => {}
        Err(error) => {
            let why = inert::markdown(&error.explained());
            let text = format!("Could not land {}: {why}", lander.subject());
            lander.tell(Parcel::from(NODE_LOGIN), text, lander.landing(LandingOutcome::Refused))?;
        }
    }
    Ok(())
}
