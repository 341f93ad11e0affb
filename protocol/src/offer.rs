//! The fold of what waits to be decided: check-ins that have not landed, and proposals.

use super::NODE_LOGIN;
use super::fold::{Event, Rank, What};
use super::message::Message;
use super::report::Outcome;
use super::result_tag::ResultTag;
use super::signal::{Landing, LandingOutcome, Signal};
use super::unit::Unit;

/// A unit's check-in that has not landed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offered {
    pub checkin: String,
    pub record: String,
    pub login: String,
    pub since: i64,
    /// The person who asked for it to land.
    pub approver: Option<String>,
    /// The branch that this person asked for.
    pub target: Option<String>,
    /// The entry of a landing that failed.
    pub failure: Option<String>,
}

impl Offered {
    fn ask_to_land(&mut self, approver: &str, target: &str) {
        (self.approver, self.target) = (Some(approver.into()), Some(target.into()));
        self.failure = None;
    }
}

/// Whether a unit has answered `failure`, its check-in's first red landing, with no change. The check
/// may be flaky, so that check-in gets one more landing. `landings` are its own, oldest first.
pub fn may_land_again<'a>(
    unit: &Unit,
    failure: &str,
    landings: impl Iterator<Item = &'a Landing>,
) -> bool {
    let is_red = |it: &Landing| {
        it.outcome == LandingOutcome::CheckFailed
            && it.to.has(&unit.login)
            && it.check.as_ref().is_some_and(|check| check.unfinished.is_none())
    };
    let reds: Vec<bool> = landings.map(is_red).collect();
    matches!(&reds[..], [earlier @ .., true] if !earlier.contains(&true))
        && unit.pending.iter().all(|input| input.hash != failure)
        && unit.last.as_ref().is_some_and(|last| last.outcome == Outcome::Answered)
}

/// An offer, with what decides which reviewers and CIs are given it.
pub struct Waiting {
    pub offer: Offered,
    /// Its record is open.
    pub is_open: bool,
    /// The verdicts and CI tags that count on it.
    pub tags: Vec<ResultTag>,
}

/// The offers that a new reviewer or CI takes, if it works on `record` and sets `tag`. They are the
/// open ones that lack the tag: those of its own record, if that has any, and otherwise all.
pub fn for_new_judge(record: &str, tag: &str, mut waiting: Vec<Waiting>) -> Vec<Waiting> {
    if waiting.iter().any(|it| it.offer.record == record) {
        waiting.retain(|it| it.offer.record == record);
    }
    waiting.retain(|it| it.is_open && it.tags.iter().all(|set| set.name != tag));
    waiting
}

impl Waiting {
    /// Whether a unit is a reviewer that has given no verdict on it.
    pub fn awaits_verdict_of(&self, unit: &Unit) -> bool {
        let is_own = |tag: &ResultTag| tag.is_verdict() && tag.sender == unit.login;
        unit.run().is_some_and(|run| run.closing.verdict) && !self.tags.iter().any(is_own)
    }
}

/// A check-in that the hub has received.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivered {
    pub hash: String,
    pub sender: String,
    /// The record and the login of the unit that made it, or whose work it landed.
    pub maker: Option<(String, String)>,
}

/// Where a proposal stands. Its entry says what it asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct ProposalState {
    pub entry: String,
    pub record: String,
    pub login: String,
    pub branch: Option<String>,
    pub since: i64,
    /// `None` until it is decided.
    pub accepted: Option<bool>,
}

/// Offers and proposals. An entry touches only those of its own record, the check-ins that it names
/// with their offers, and those of the record whose proposal it decides. So a cache can fold an
/// entry without loading any others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offers {
    pub checkins: Vec<Delivered>,
    pub offers: Vec<Offered>,
    pub proposals: Vec<ProposalState>,
}

impl Offers {
    /// Folds one entry. A report or a proposal must be a unit's own.
    pub fn hear(&mut self, event: &Event) {
        let What::Entry { record, message: Some(message) } = &event.what else { return };
        match message {
            // A unit's newest check-in takes the place of its earlier ones.
            Message::Report(report) => {
                let Some(checkin) = &report.checkin else { return };
                self.credit(checkin, event, Some((record.clone(), event.sender.clone())));
                self.offers.retain(|it| (&it.record, &it.login) != (record, &event.sender));
                self.open(checkin, event);
            }
            Message::Signal(Signal::Landing(landing)) => self.hear_landing(record, event, landing),
            Message::Signal(Signal::Proposal(proposal)) => {
                // A unit proposes one branch at a time.
                self.proposals.retain(|it| {
                    (&it.record, &it.login) != (record, &event.sender)
                        || it.branch.is_none()
                        || proposal.branch.is_none()
                });
                self.proposals.push(ProposalState {
                    entry: event.hash.clone(),
                    record: record.clone(),
                    login: event.sender.clone(),
                    branch: proposal.branch.clone(),
                    since: event.received,
                    accepted: None,
                });
            }
            Message::Signal(Signal::Decision { proposal, accepted }) => {
                self.hear_decision(event, proposal, *accepted);
            }
            _ => {}
        }
    }

    fn offer_of(&mut self, checkin: &str) -> Option<&mut Offered> {
        self.offers.iter_mut().find(|it| it.checkin == checkin)
    }

    fn maker_of(&self, checkin: &str) -> Option<(String, String)> {
        self.checkins.iter().find(|it| it.hash == checkin)?.maker.clone()
    }

    /// Only the login that delivered a check-in can say whose work it is.
    fn credit(&mut self, checkin: &str, event: &Event, maker: Option<(String, String)>) {
        let is_own = |it: &&mut Delivered| it.hash == checkin && it.sender == event.sender;
        if let Some(own) = self.checkins.iter_mut().find(is_own) {
            own.maker = maker;
        }
    }

    fn open(&mut self, checkin: &str, event: &Event) {
        if let (Some((record, login)), None) = (self.maker_of(checkin), self.offer_of(checkin)) {
            let (checkin, since) = (checkin.into(), event.received);
            self.offers.push(Offered { checkin, record, login, since, ..Offered::default() });
        }
    }

    fn hear_landing(&mut self, record: &str, event: &Event, landing: &Landing) {
        let Landing { checkin, into, outcome, landed, .. } = landing;
        match (outcome, landed) {
            (LandingOutcome::Queued, _) if event.rank < Rank::Developer => {}
            (LandingOutcome::Queued, _) => {
                self.open(checkin, event);
                if let Some(offer) = self.offer_of(checkin) {
                    offer.ask_to_land(&event.sender, into);
                }
            }
            (LandingOutcome::Landed, Some(merge)) => {
                self.credit(merge, event, self.maker_of(checkin));
                self.offers.retain(|it| it.checkin != *checkin);
                for proposal in self.proposals.iter_mut().filter(|it| it.record == record) {
                    let is_met = proposal.branch.as_ref().map(|branch| branch == into);
                    proposal.accepted = proposal.accepted.or(is_met);
                }
            }
            // The offer stays open. Its `old-tests` tag holds it back until a person passes it.
            (LandingOutcome::Held, _) => {}
            _ => {
                if let Some(offer) = self.offer_of(checkin) {
                    offer.failure = Some(event.hash.clone());
                }
            }
        }
    }

    /// The first decision stands, even once its sender has lost the rights for it. A person's yes
    /// to a branch also asks for the landing, for as long as they keep those rights.
    fn hear_decision(&mut self, event: &Event, entry: &str, accepted: bool) {
        let open = self.proposals.iter_mut().find(|it| it.entry == entry && it.accepted.is_none());
        let Some(proposal) = open.filter(|_| event.rank_at_receipt == Rank::Trusted) else {
            return;
        };
        proposal.accepted = Some(accepted);
        let asks = accepted && event.rank == Rank::Trusted && event.sender != NODE_LOGIN;
        let Some(branch) = proposal.branch.as_ref().filter(|_| asks) else { return };
        for offer in &mut self.offers {
            if (&offer.record, &offer.login) == (&proposal.record, &proposal.login) {
                offer.ask_to_land(&event.sender, branch);
            }
        }
    }
}
