//! What waits, for whom, why and since when. Each source is one indexed query with a limit.

use ocx2_protocol::control::question_in;
use ocx2_protocol::evidence::Evidence;
use ocx2_protocol::signal::LandingOutcome;
use ocx2_protocol::unit::{Approval, Unit};
use ocx2_protocol::{NODE_LOGIN, short};
use schemars::JsonSchema;
use serde::Serialize;

use super::candidate::{Candidate, missing_passes};
use super::follow;
use super::landing::under_way::UnderWay;
use super::overview::{Review, why_sent_back};
use super::places::Places;
use super::unattended::{Judging, Offer};
use crate::base::error::Result;
use crate::context::inputs::entry_text;
use crate::hub::Hub;
use crate::hub::holds::Hold;
use crate::hub::link::Role;
use crate::hub::proposals::Proposed;
use crate::hub::shown::{Part, Rows, Shown};
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::session::trouble::Trouble;

/// Whom something waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WaitsFor {
    #[default]
    Person,
    Reviewer,
    Ci,
    Agent,
    /// Another record, to land or close.
    Record,
    /// A node, to start it or to land it.
    Node,
    /// The end of a pause, or the next day's budget.
    Clock,
}

/// Whom something waits for, and why.
pub(super) type Waits = (WaitsFor, String);

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Item {
    /// `turn`, `approval`, `trouble`, `question`, `proposal`, `checkin`, `branch`, `hold` or `hub-hold`.
    pub kind: &'static str,
    /// A red main branch has none.
    pub record: Option<String>,
    pub title: String,
    pub login: String,
    pub waits_for: WaitsFor,
    pub why: String,
    /// By the hub's clock, in Unix seconds.
    pub since: i64,
    /// What `audit` and `land` take.
    pub checkin: Option<String>,
    /// What `approve` takes.
    pub proposal: Option<String>,
    /// The check-in meets the hub's policy for landing.
    can_land: bool,
    /// What its new tests prove, and whether it passes the old ones, in a sentence each.
    pub evidence: Vec<String>,
    /// For a check-in: what its reviewer wants to know first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// What the check-in does to tests and the check, and its new binary files and dependencies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

pub(crate) struct Page {
    pub items: Vec<Item>,
    /// The offset of the next page, if there may be one.
    pub next: Option<u32>,
}

type Source = fn(&Hub, &Rows) -> Result<Vec<Item>>;

const SOURCES: [(Part, Source); 6] = [
    (Part::Holds, holds),
    (Part::Troubles, troubles),
    (Part::Questions, questions),
    (Part::Proposals, proposals),
    (Part::Checkins, offers),
    (Part::Turns, turns),
];

/// One page of the queue, or of one part of it.
pub(crate) fn page(
    hub: &Hub,
    only: Option<Part>,
    shown: &Shown,
    limit: u32,
    offset: u32,
) -> Result<Page> {
    let _reading = hub.reading()?;
    let (mut to_skip, mut room) = (i64::from(offset), i64::from(limit));
    let (mut items, mut has_more) = (Vec::new(), false);
    for (part, source) in SOURCES.into_iter().filter(|it| only.is_none_or(|only| only == it.0)) {
        let rows = Rows { part, shown, limit: room, offset: to_skip };
        let count = rows.count(hub)?;
        if room > 0 && count > to_skip {
            for item in source(hub, &rows)? {
                let title = hub.title(item.record.as_deref().unwrap_or_default())?;
                items.push(Item { title, ..item });
            }
        }
        has_more |= count > to_skip + room;
        room -= (count - to_skip).clamp(0, room);
        to_skip = (to_skip - count).max(0);
    }
    items.sort_by_key(|item| (item.waits_for, item.since));
    Ok(Page { items, next: has_more.then(|| offset.saturating_add(limit)) })
}

impl Item {
    /// A row that waits for a person.
    fn new(kind: &'static str, record: &str, login: &str, why: String, since: i64) -> Self {
        let record = Some(record.to_owned()).filter(|it| !it.is_empty());
        Self { kind, record, login: login.into(), why, since, ..Self::default() }
    }
}

/// Units whose last turn went wrong, and that have been told nothing since.
fn troubles(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let trouble = |unit: &Unit| {
        let is_settled = unit.approval != Approval::Asked && !unit.is_due(hub.now());
        let last = unit.last.as_ref().filter(|_| is_settled)?;
        let why = format!("its last turn ended `{}`: {}", last.outcome, last.summary);
        Some(Item::new("trouble", &unit.record, &unit.login, why, last.received))
    };
    Ok(rows.units(hub)?.iter().filter_map(trouble).collect())
}

fn holds(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let held = |hold: &Hold| {
        let kind = if hold.is_hub { "hub-hold" } else { "hold" };
        Item::new(kind, &hold.record, &hold.login, hold.refusal().explained(), hold.since)
    };
    Ok(rows.holds(hub)?.iter().map(held).collect())
}

/// Agents that answered with nothing to land, and reverts, that have had no reply.
fn questions(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for unit in rows.units(hub)? {
        let Some(entry) = hub.find_entry(unit.awaits_reply())? else { continue };
        let why = if unit.reverted.is_some() {
            "a revert left it open, and no agent takes it up until someone replies".into()
        } else {
            let asked = question_in(&entry_text(hub, &entry.hash)?);
            format!("`{}` waits for a reply: {asked}", unit.login)
        };
        let why = why.trim_end_matches([':', ' ']).into();
        items.push(Item::new("question", &unit.record, &unit.login, why, entry.received));
    }
    Ok(items)
}

fn proposals(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for Proposed { entry, record, asks, .. } in rows.proposals(hub)? {
        // Of a closed record's proposals, only one for a new ticket can still be carried out.
        if !record.closed || asks.ticket.is_some() {
            let why = format!("`{}` proposes {}", asks.login, asks.described());
            let since = hub.entry(&entry)?.received;
            let item = Item::new("proposal", &record.hash, &asks.login, why, since);
            items.push(Item { proposal: Some(entry), ..item });
        }
    }
    Ok(items)
}

fn offers(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let judging = Judging::new(hub, hub.settings()?)?;
    let (places, under_way) = (Places::of(&judging)?, UnderWay::now(hub));
    let mut items = Vec::new();
    for offered in rows.offers(hub)? {
        let offer = Offer::new(hub, offered)?;
        let candidate @ Candidate { checkin, into, unit } = &offer.candidate;
        let Some(unit) = unit else { continue };
        // It has landed by `fossil merge`, or as a part of a later check-in.
        if hub.repo.leads_on_to(checkin, into)? {
            continue;
        }
        // Its unit could not put a failed landing right, and has a row of its own that says why.
        if offer.has_failed() && unit.needs_person() {
            continue;
        }
        let obstacle = match under_way.as_ref().and_then(|it| it.said_of(hub, candidate)) {
            Some(said) => Ok(Some((WaitsFor::Node, said))),
            None => match offer.obstacle(&judging) {
                Ok(None) => places.obstacle(hub, &offer),
                other => other,
            },
        };
        let (waits_for, why) = match obstacle {
            Ok(Some(obstacle)) => obstacle,
            Ok(None) => why_not_landed(hub, into, under_way.as_ref()),
            Err(error) => (WaitsFor::Person, format!("it cannot be judged: {}", error.explained())),
        };
        // It may have landed since the test above, and `obstacle` then calls that a refusal.
        if waits_for == WaitsFor::Person && hub.repo.leads_on_to(checkin, into)? {
            continue;
        }
        let failed = match offer.has_failed() {
            true => hub.landings_of(&unit.record, checkin)?.pop().map(|it| it.landing),
            false => None,
        };
        let with_agent = failed.as_ref().filter(|_| waits_for == WaitsFor::Agent);
        let with_agent = with_agent.and_then(|failed| why_sent_back(failed, &unit.login));
        let setback = failed.map(|it| it.outcome);
        // Landing the same check-in again would meet the same conflict.
        let is_futile = with_agent.is_some() || setback == Some(LandingOutcome::Conflict);
        let (_, report) = hub.report_of(&unit.record, checkin)?.unwrap_or_default();
        let tags = hub.result_tags(checkin)?;
        let review = Review {
            summary: report.summary,
            check: report.check.map(|check| check.ending()),
            missing_passes: missing_passes(&judging.settings, &tags),
            setback,
            into: into.clone(),
            size: None,
        };
        let why = with_agent.unwrap_or(why);
        items.push(Item {
            waits_for,
            checkin: Some(checkin.clone()),
            can_land: !is_futile && matches!(offer.unfit(&judging), Ok(None)),
            evidence: Evidence::of(&tags).sentences,
            review: Some(review),
            notices: report.notices.unwrap_or_default(),
            ..Item::new("checkin", &unit.record, &unit.login, why, offer.since)
        });
    }
    Ok(items)
}

/// Whom a check-in waits for once nothing stands in its way.
fn why_not_landed(hub: &Hub, into: &str, ahead: Option<&UnderWay>) -> Waits {
    let is_elsewhere = hub.link.role() != Role::Hub;
    let behind = ahead.map(|it| format!(", behind a landing that began {} ago", it.duration(hub)));
    let behind = behind.unwrap_or_default();
    let in_line = (WaitsFor::Node, format!("it is in line to land in `{into}`{behind}"));
    match Trouble::of_lander(hub).read() {
        _ if is_elsewhere || hub.lander().is_there() => in_line,
        Some(fault) => (WaitsFor::Person, fault),
        None if hub.dispatcher().is_there() => in_line,
        None => (WaitsFor::Person, "nothing is running to land it: `ocx2 up` starts that".into()),
    }
}

fn turns(hub: &Hub, rows: &Rows) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for unit in &rows.units(hub)? {
        let reason = hub.wait_reason(unit)?;
        let unit_folder = UnitFolder::of(hub, &unit.record, &unit.login);
        let fault = Trouble::of(hub, &unit.record, &unit.login).read();
        let (waits_for, why) = match &reason {
            None if fault.is_some() => (WaitsFor::Person, fault.unwrap_or_default()),
            _ if unit_folder.is_working() => (WaitsFor::Agent, "it is taking a turn".into()),
            None => match hub.why_stranded(unit)? {
                Some(why) => (WaitsFor::Person, why),
                None => why_not_started(hub, unit, &unit_folder),
            },
            Some(WaitReason::Idle) if unit.stalled => {
                (WaitsFor::Person, "its last turn took no input".into())
            }
            Some(WaitReason::Idle | WaitReason::Closed | WaitReason::Terminated) => continue,
            Some(WaitReason::Budget(cap)) if cap.until.is_none() => {
                (WaitsFor::Person, cap.why.clone())
            }
            Some(reason @ WaitReason::Evidence(..)) => (WaitsFor::Ci, reason.to_string()),
            Some(reason @ WaitReason::After(_)) => (WaitsFor::Record, reason.to_string()),
            Some(reason @ WaitReason::Paused(_)) if unit.paused_until.is_some() => {
                let why = unit.last.as_ref().map_or("", |last| &last.summary);
                let whom =
                    if unit.pause_needs_person() { WaitsFor::Person } else { WaitsFor::Clock };
                (whom, format!("{reason}. {why}"))
            }
            Some(reason @ (WaitReason::Paused(_) | WaitReason::Budget(_))) => {
                (WaitsFor::Clock, reason.to_string())
            }
            Some(reason @ WaitReason::PutOff(_)) => {
                let last = unit.last.as_ref().filter(|last| !last.outcome.is_good());
                let cause = last.map(|last| format!(": {}", last.summary)).unwrap_or_default();
                (WaitsFor::Clock, format!("{reason}{cause}"))
            }
            Some(reason @ WaitReason::Claimed(..)) => (WaitsFor::Node, reason.to_string()),
            Some(reason) => (WaitsFor::Person, reason.to_string()),
        };
        let kind = if reason == Some(WaitReason::Approval) { "approval" } else { "turn" };
        let since = unit.waiting_since().unwrap_or(unit.scheduled);
        items.push(Item { waits_for, ..Item::new(kind, &unit.record, &unit.login, why, since) });
    }
    Ok(items)
}

fn why_not_started(hub: &Hub, unit: &Unit, unit_folder: &UnitFolder) -> Waits {
    let nodes = unit.run().map(|run| run.node.0.join("`, `")).unwrap_or_default();
    let cap = hub.node.policy.parallel_turns;
    match hub.is_mine(unit) {
        false => (WaitsFor::Node, format!("it waits for the node `{nodes}` to take its inputs")),
        true if unit_folder.session().is_there() || hub.dispatcher().is_there() => {
            (WaitsFor::Node, format!("it is in line: the node's `parallel_turns` is {cap}"))
        }
        true => (
            WaitsFor::Person,
            "nothing is running to take its inputs: `ocx2 up` starts that".into(),
        ),
    }
}

/// The main branch, if its tip is red or it cannot follow its upstream.
pub(crate) fn main_branch_trouble(hub: &Hub) -> Result<Option<Item>> {
    let main = hub.repo.main_branch()?;
    if let Some((tip, sender, since)) = hub.newest_on(&main)?
        && let Some(red) = hub.result_tags(&tip)?.iter().find(|tag| !tag.passed)
    {
        let name = short(&tip);
        let why = format!("`{}` failed {name}, the tip of `{main}`, in `{}`", red.sender, red.name);
        let item = Item::new("branch", "", &sender, why, since);
        return Ok(Some(Item { title: main, checkin: Some(tip), ..item }));
    }
    let troubles: Vec<_> = follow::troubles(hub).iter().map(|it| it.explained()).collect();
    Ok((!troubles.is_empty()).then(|| {
        let why = format!("following the upstream: {}", troubles.join(" "));
        Item {
            title: main,
            ..Item::new("branch", "", NODE_LOGIN, why, follow::troubled_since(hub))
        }
    }))
}
