//! Decides which check-ins the hub's node lands by itself, and what each of the others waits for.

use std::cell::OnceCell;

use ocx2_protocol::offer::{Offered, may_land_again};
use ocx2_protocol::unit::{Input, Unit};
use ocx2_protocol::{NODE_LOGIN, short, text};

use super::candidate::Candidate;
use super::places::Places;
use super::queue::{Waits, WaitsFor};
use super::tries;
use crate::base::error::{Error, Kind, Result};
use crate::git::upstream::why_upstream_decides;
use crate::hub::Hub;
use crate::hub::settings::Settings;
use crate::node::Node;

/// What is read once to judge many offers.
pub(super) struct Judging<'a> {
    pub hub: &'a Hub,
    pub settings: Settings,
    /// The reviewers and CI units that have work.
    judges: Vec<Unit>,
}

impl<'a> Judging<'a> {
    pub(super) fn new(hub: &'a Hub, settings: Settings) -> Result<Self> {
        Ok(Self { hub, settings, judges: hub.judges_at_work()? })
    }

    /// A reviewer or CI that has yet to judge a check-in.
    pub(super) fn judge_of(&self, checkin: &str) -> Option<&Unit> {
        let is_subject = |input: &Input| input.subject.as_deref() == Some(checkin);
        self.judges.iter().find(|judge| judge.pending.iter().any(is_subject))
    }
}

/// A unit's check-in that has not landed.
pub(crate) struct Offer {
    pub candidate: Candidate,
    pub since: i64,
    approver: Option<String>,
    /// The entry of a landing that failed.
    failure: Option<String>,
    unfit: OnceCell<Option<String>>,
}

impl Offer {
    pub(crate) fn new(hub: &Hub, offered: Offered) -> Result<Self> {
        let Offered { checkin, target, since, approver, mut failure, .. } = offered;
        let candidate = Candidate::new(hub, checkin, target)?;
        if let (Some(entry), Some(unit)) = (&failure, &candidate.unit) {
            let told = hub.landings_of(&unit.record, &candidate.checkin)?;
            if may_land_again(unit, entry, told.iter().map(|it| &it.landing)) {
                failure = None;
            }
        }
        Ok(Self { candidate, since, approver, failure, unfit: OnceCell::new() })
    }

    /// The offer of a check-in, if it has one.
    pub(super) fn of(hub: &Hub, checkin: Option<&str>) -> Result<Option<Self>> {
        hub.offer(checkin.unwrap_or_default())?.map(|it| Self::new(hub, it)).transpose()
    }

    /// Whether a person has asked for it to land.
    pub(super) fn is_asked(&self) -> bool {
        self.approver.is_some() && !self.has_failed()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whom it waits for and why, or `None` if it is in line to land.
    pub(super) fn obstacle(&self, judging: &Judging) -> Result<Option<Waits>> {
        match (self.own_obstacle(judging)?, self.unasked_unit()) {
            (None, Some(unit)) => tries::obstacle(judging, unit),
            (own, _) => Ok(own),
        }
    }

    /// Its unit, unless a person has asked for it to land. The unit's state then does not matter.
    fn unasked_unit(&self) -> Option<&Unit> {
        self.candidate.unit.as_ref().filter(|_| !self.is_asked())
    }

    /// Like `obstacle`, as if there were no other try at its record.
    pub(super) fn own_obstacle(&self, judging: &Judging) -> Result<Option<Waits>> {
        let (hub, name) = (judging.hub, short(&self.candidate.checkin));
        let is_busy = |unit: &&Unit| !unit.pending.is_empty() && !unit.stopped && !unit.stalled;
        if let Some(unit) = self.unasked_unit().filter(is_busy) {
            return Ok(Some((WaitsFor::Agent, format!("`{}` has more to answer", unit.login))));
        }
        if let Some(entry) = &self.failure {
            let said = text::summary(&hub.text(entry)?);
            return Ok(Some((WaitsFor::Person, format!("its landing failed: {said}"))));
        }
        if let Some(judge) = judging.judge_of(&self.candidate.checkin) {
            let is_reviewer = judge.run().is_some_and(|run| run.closing.verdict);
            let waits_for = if is_reviewer { WaitsFor::Reviewer } else { WaitsFor::Ci };
            return Ok(Some((waits_for, format!("`{}` has yet to judge {name}", judge.login))));
        }
        // No agent is at work on it, so only a person can supply what is missing.
        Ok(self.reason_to_ask(judging)?.map(|why| (WaitsFor::Person, why)))
    }

    /// Why not even a person could land it.
    pub(super) fn unfit(&self, Judging { hub, settings, .. }: &Judging) -> Result<Option<&str>> {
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

    /// Why the node does not land it, although no agent is at work on it.
    fn reason_to_ask(&self, judging: &Judging) -> Result<Option<String>> {
        let (Judging { hub, settings, .. }, into) = (judging, &self.candidate.into);
        let (name, unit) = (short(&self.candidate.checkin), self.unasked_unit());
        if let Some(later) = self.candidate.later(hub)?.filter(|_| !self.is_asked()) {
            let later = short(&later);
            return Ok(Some(format!(
                "its branch has the later check-in {later}, which is the one to land"
            )));
        }
        if let Some(why) = self.unfit(judging)? {
            return Ok(Some(why.into()));
        }
        if let Some(unit) = unit
            && let Some(why) = why_upstream_decides(hub, settings, &unit.record)?
        {
            return Ok(Some(why));
        }
        if unit.is_some_and(|unit| unit.terminated) {
            return Ok(Some(format!(
                "its agent was terminated, so only `ocx2 land {name}` lands it; `ocx2 close {name}` drops it"
            )));
        }
        if !self.is_asked() && !settings.auto_land {
            return Ok(Some(format!("it is ready: `ocx2 land {name}` merges it into `{into}`")));
        }
        if let Some(unit @ Unit { record, login, .. }) = unit {
            let proposed = hub.proposed_branch(record, login)?;
            if proposed == Some((into.clone(), false)) && *into != hub.base_branch(Some(unit))? {
                return Ok(Some(format!("its proposal to advance `{into}` is not approved")));
            }
            if unit.needs_person() || unit.stopped {
                let why = format!("`{login}` did not finish, so only `ocx2 land {name}` lands it");
                return Ok(Some(why));
            }
        }
        let asker = self.approver.as_deref().unwrap_or(NODE_LOGIN);
        let ready = hub.require_autonomy(asker, "land").and_then(|()| self.candidate.ready(hub));
        match ready {
            // A fault may pass by itself, so it is no reason to leave the check-in to a person.
            Err(error) if error.kind == Kind::Unavailable => Err(error),
            ready => Ok(ready.err().map(|refusal| refusal.explained())),
        }
    }
}

/// Of the check-ins that `is_wanted`, the oldest `most` that the node may land now. One that cannot
/// be judged is passed over, and its error is returned only if no other is due.
pub(super) fn due(hub: &Hub, is_wanted: impl Fn(&str) -> bool, most: usize) -> Result<Vec<Offer>> {
    let settings = hub.settings()?;
    let promising = hub.promising_offers(settings.auto_land, settings.passes)?;
    if promising.is_empty() {
        return Ok(Vec::new());
    }
    let judging = Judging::new(hub, settings)?;
    let places = Places::of(&judging)?;
    let if_due = |offered: Offered| {
        let offer = Offer::new(hub, offered)?;
        let is_due = offer.obstacle(&judging)?.is_none() && places.obstacle(hub, &offer)?.is_none();
        Ok(is_due.then_some(offer))
    };
    let (mut due, mut fault) = (Vec::new(), None::<Error>);
    for offered in promising.into_iter().filter(|it| is_wanted(&it.checkin)) {
        match if_due(offered) {
            Ok(offer) => due.extend(offer),
            Err(error) => fault = fault.or(Some(error)),
        }
        if due.len() == most {
            break;
        }
    }
    match fault {
        Some(error) if due.is_empty() => Err(error),
        _ => Ok(due),
    }
}

pub(super) fn is_any_due(hub: &Hub) -> Result<bool> {
    Ok(!due(hub, |_| true, 1)?.is_empty())
}

/// Fails unless the node would still land it. `hub` is freshly `reopened`, with today's policy.
pub(super) fn require_due(hub: &Hub, Offer { candidate, approver, .. }: &Offer) -> Result<()> {
    let is_due = match (approver, hub.offer(&candidate.checkin)?) {
        // What a person asked for stands even once a later check-in has taken its offer's place.
        (Some(_), offered) => {
            candidate.ready(hub)?;
            offered.map(|it| Offer::new(hub, it)).transpose()?.is_none_or(|it| !it.has_failed())
        }
        (None, Some(offered)) if !hub.is_closed(&offered.record)? => {
            let now = Offer::new(hub, offered)?;
            now.candidate.into == candidate.into
                && now.obstacle(&Judging::new(hub, hub.settings()?)?)?.is_none()
        }
        (None, _) => false,
    };
    let withdrawn = || Error::refused("it is no longer in line", "`ocx2 queue` says why");
    is_due.then_some(()).ok_or_else(withdrawn)
}

/// The hub opened again, with the node's policy read anew.
pub(super) fn reopened(hub: &Hub) -> Result<Hub> {
    Hub::open(Node::at(hub.node.folder.clone())?, hub.repo.path())
}
