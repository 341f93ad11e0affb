//! A ticket that went back with a conflict keeps its place in line. Work on the same files waits
//! for it, since each landing there would cost its agent another turn.

use std::collections::BTreeSet;
use std::time::Duration;

use ocx2_protocol::short;

use super::candidate::Candidate;
use super::queue::{Waits, WaitsFor};
use super::unattended::{Judging, Offer};
use crate::base::error::Result;
use crate::change::sides;
use crate::hub::Hub;
use crate::hub::landings::LandingEntry;
use crate::hub::waits::WaitReason;
use crate::workspace::snapshot::differing;

/// How long work on the same files waits, at most, for a conflict to be resolved and landed.
const PLACE_SECONDS: i64 = 1800;

struct Place {
    record: String,
    into: String,
    /// What its check-in changes, and what was in conflict.
    paths: BTreeSet<String>,
}

/// The places that are kept now, oldest first.
pub(crate) struct Places(Vec<Place>);

impl Places {
    pub(super) fn of(judging: &Judging) -> Result<Self> {
        let mut places = Vec::new();
        for conflict in recent_conflicts(judging.hub)? {
            // A conflict that cannot be judged holds up nobody, and `queue` gives the reason.
            places.extend(Place::of(judging, conflict).unwrap_or_default());
        }
        Ok(Self(places))
    }

    /// Why an offer waits for one that keeps its place, if it does. What a person has asked for
    /// waits for none.
    pub(super) fn obstacle(&self, hub: &Hub, offer: &Offer) -> Result<Option<Waits>> {
        let Candidate { unit, into, .. } = &offer.candidate;
        let is_ahead = |it: &&Place| unit.as_ref().is_none_or(|unit| unit.record != it.record);
        let ahead = self.0.iter().take_while(is_ahead).filter(|place| place.into == *into);
        let ahead: Vec<_> = ahead.collect();
        if ahead.is_empty() || offer.is_asked() {
            return Ok(None);
        }
        let paths = changed_by(hub, &offer.candidate)?;
        Ok(ahead.into_iter().find_map(|place| {
            let path = place.paths.intersection(&paths).next()?;
            let why = format!(
                "it is in line behind {}, which also changes `{path}` and is resolving a conflict",
                short(&place.record)
            );
            Some((WaitsFor::Record, why))
        }))
    }
}

impl Place {
    /// A unit keeps its place only while its work goes on by itself.
    fn of(judging: &Judging, conflict: LandingEntry) -> Result<Option<Self>> {
        let (hub, LandingEntry { record, landing, .. }) = (judging.hub, conflict);
        // A check-in that arrived between the next two reads would make the place seem gone.
        let one_moment = hub.reading()?;
        let unit = landing.to.0.first().map_or(Ok(None), |login| hub.unit(&record, login))?;
        let Some(unit) = &unit else { return Ok(None) };
        let Some(offer) = Offer::of(hub, unit.checkin.as_deref())? else { return Ok(None) };
        drop(one_moment);
        if hub.is_closed(&record)? || hub.repo.leads_on_to(&landing.checkin, &landing.into)? {
            return Ok(None);
        }
        let goes_on = match offer.obstacle(judging)? {
            Some((WaitsFor::Agent, _)) => {
                matches!(hub.wait_reason(unit)?, None | Some(WaitReason::Claimed(..)))
            }
            obstacle => obstacle.is_none_or(|(whom, _)| whom != WaitsFor::Person),
        };
        if !goes_on {
            return Ok(None);
        }
        let mut paths = changed_by(hub, &offer.candidate)?;
        paths.extend(landing.files);
        Ok(Some(Self { record, into: landing.into, paths }))
    }
}

/// The paths that a check-in has changed since it parted from its target.
fn changed_by(hub: &Hub, candidate: &Candidate) -> Result<BTreeSet<String>> {
    let Some(tip) = hub.repo.branch_tip(&candidate.into)? else { return Ok(BTreeSet::new()) };
    let (old, new) = sides(hub, &candidate.checkin, &tip)?;
    Ok(differing(&old, &new).into_iter().collect())
}

fn recent_conflicts(hub: &Hub) -> Result<Vec<LandingEntry>> {
    hub.conflicts_after(hub.now() - PLACE_SECONDS)
}

/// Whether one of these offers follows a recent conflict, so that others may be waiting for it.
pub(super) fn is_kept_by_any(hub: &Hub, offers: &[Offer]) -> Result<bool> {
    let conflicts = recent_conflicts(hub)?;
    let mut units = offers.iter().flat_map(|offer| &offer.candidate.unit);
    Ok(units.any(|unit| conflicts.iter().any(|it| it.record == unit.record)))
}

/// How soon a place may lapse, which no write to the hub announces.
pub(crate) fn next_lapse(hub: &Hub) -> Result<Option<Duration>> {
    let earliest = hub.now() - PLACE_SECONDS;
    let oldest = hub.conflicts_after(earliest)?.into_iter().next();
    Ok(oldest.map(|it| Duration::from_secs((it.received - earliest).max(1) as u64)))
}
