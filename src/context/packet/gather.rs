//! Collects all that a packet could hold, before the budget cuts it. What the agent may not read is left out here.

use std::collections::BTreeSet;

use ocx2_protocol::memory::Scope;
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::short;
use ocx2_protocol::text::{clock_time, summary};
use ocx2_protocol::unit::{Approval, InputKind, Unit};

use super::{Item, Packet, Withheld, digits};
use crate::base::error::Result;
use crate::context::events::{self, Posted};
use crate::context::heard::{is_heard, is_said};
use crate::context::memory::{self, State, one_line};
use crate::context::{inputs, suggestions};
use crate::hub::Hub;
use crate::hub::records::{Entry, Record};
use crate::hub::rivals::Rivals;

/// How far back each list looks, so that a long record costs no more than a short one.
const TURNS: u32 = 50;
const ENTRIES: u32 = 20;
/// The kinds of event that the section of recent entries leaves out.
const NOT_RECENT: [&str; 3] = [events::DISMISS, events::BLOCKER, events::NEXT];

pub(crate) struct PastTurn {
    pub seq: i64,
    pub entry: String,
    pub report: Report,
}

struct Gathering<'a> {
    hub: &'a Hub,
    record: &'a Record,
    unit: Option<&'a Unit>,
    outsiders: bool,
    rivals: Rivals<'a>,
    /// The turns, newest first. The events below are in the same order.
    turns: Vec<PastTurn>,
    events: Vec<Posted>,
}

pub(super) fn whole(hub: &Hub, record: &Record, unit: Option<&Unit>) -> Result<Packet> {
    let outsiders = unit.and_then(Unit::run).is_some_and(|run| run.process.outsiders);
    let rivals =
        unit.and_then(Unit::run).map(|run| Rivals::of(&record.hash, run)).unwrap_or_default();
    let (mut turns, mut events) =
        (turns(hub, record)?, events::recent(hub, &record.hash, outsiders)?);
    turns.retain(|turn| !rivals.has(&turn.report.login));
    events.retain(|event| !rivals.has(&event.sender));
    let (advice, dismissed) = suggestions::of(&turns, &events, hub.now());
    let it = Gathering { hub, record, unit, outsiders, rivals, turns, events };
    let login = unit.map(|unit| unit.login.clone());
    let mut packet = Packet {
        record: record.hash.clone(),
        goal: it.goal()?,
        tried: it.tried()?,
        check: it.check().into_iter().collect(),
        blockers: it.blockers()?,
        files: it.files(),
        ..Packet::default()
    };
    packet.next = it.next(&packet.goal)?;
    packet.recent = it.recent(&packet)?;
    for suggestion in advice {
        let text = format!("{}: {}", suggestion.id, suggestion.advice);
        let item = Item::new(text, "ocx2", &suggestion.evidence[0]);
        let evidence = suggestion.evidence.iter().map(|hash| digits(hash)).collect();
        packet.suggestions.push(Item { evidence, ..item });
    }
    let (mut proposed, mut others) = (0, 0);
    for memory in memory::all(hub, Some(&record.hash))?.iter().rev() {
        let item = Item::new(one_line(&memory.text), &memory.author, &memory.id);
        match (memory.state, memory.scope) {
            _ if rivals.has(&memory.author) => others += 1,
            (State::Active, Scope::Semantic) => packet.facts.push(item),
            _ if memory.reaches(&record.hash, login.as_deref()) => packet.memory.push(item),
            (State::Active, _) => others += 1,
            (State::Proposed, _) => proposed += 1,
            _ => {}
        }
    }
    let (forged, unheeded) = it.unheard()?;
    let withheld = [
        (unheeded, "entries from logins that may not check in"),
        (forged, "entries sent under another's name"),
        (proposed, "facts that nobody has accepted"),
        (others, "other units' working memory"),
        (dismissed, "dismissed suggestions"),
    ];
    let withheld = withheld.into_iter().filter(|(count, _)| *count > 0);
    packet.withheld = withheld.map(|(count, why)| Withheld { count, why: why.into() }).collect();
    Ok(Packet { login, ..packet })
}

/// Whether any unit's packet has the suggestion `name`, dismissed or not.
pub(crate) fn suggests(hub: &Hub, record: &Record, name: &str) -> Result<bool> {
    let (turns, mut found) = (turns(hub, record)?, Vec::new());
    for outsiders in [false, true] {
        found.extend(suggestions::all(&turns, &events::recent(hub, &record.hash, outsiders)?));
    }
    Ok(found.iter().any(|it| it.id == name))
}

fn turns(hub: &Hub, record: &Record) -> Result<Vec<PastTurn>> {
    let turns = hub.newest_turns(&record.hash, TURNS)?.into_iter();
    let turns = turns.map(|(entry, report)| PastTurn { seq: entry.seq, entry: entry.hash, report });
    Ok(turns.filter(|it| it.report.command.is_none()).collect())
}

fn noted(posted: &Posted) -> Item {
    Item::new(&posted.event.text, &posted.sender, &posted.hash)
}

fn last_line(output: &str) -> &str {
    output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
}

impl Gathering<'_> {
    fn said(&self, entry: &Entry) -> Result<Option<Item>> {
        if !is_said(entry.kind.as_deref())
            || !is_heard(self.hub, entry, self.outsiders)?
            || self.rivals.show_in(self.hub, entry)?
        {
            return Ok(None);
        }
        let text = inputs::entry_text(self.hub, &entry.hash)?;
        Ok((!text.trim().is_empty()).then(|| Item::new(text, &entry.sender, &entry.hash)))
    }

    /// The title with the first thing asked, then what the unit's own run asks.
    fn goal(&self) -> Result<Vec<Item>> {
        let first = self.hub.first_requests(&self.record.hash, self.outsiders, ENTRIES)?;
        let asked = first.iter().find_map(|entry| self.said(entry).transpose()).transpose()?;
        let title = one_line(&self.record.title);
        let mut goal = vec![match asked {
            Some(asked) if asked.text.starts_with(title.trim_end_matches('…')) => asked,
            Some(asked) => Item { text: format!("{title}\n\n{}", asked.text), ..asked },
            None => Item::new(title, "title", &self.record.hash),
        }];
        if let Some((run, _)) = self.unit.and_then(Unit::governing) {
            let own = self.said(&self.hub.entry(run)?)?;
            let own = own.filter(|own| own.hash != goal[0].hash);
            goal.extend(own);
        }
        Ok(goal)
    }

    fn tried(&self) -> Result<Vec<Item>> {
        let mut tried = Vec::new();
        for PastTurn { seq, entry, report } in &self.turns {
            if report.outcome.is_good() || report.outcome == Outcome::Paused {
                continue;
            }
            let words = summary(&inputs::entry_text(self.hub, entry)?);
            let cause = report.check.as_ref().map(|check| last_line(&check.tail));
            let cause = cause.filter(|it| !it.is_empty()).unwrap_or(&report.summary);
            let text = match words == cause {
                true => format!("{}: {words}", report.outcome),
                false => format!("{}: {words} -> {cause}", report.outcome),
            };
            tried.push((*seq, Item::new(text, &report.login, entry)));
        }
        let failures = self.events.iter().filter(|it| it.event.kind == events::FAILURE);
        tried.extend(failures.map(|it| (it.seq, noted(it))));
        for turn in &self.turns {
            let Some(checkin) = &turn.report.checkin else { continue };
            for tag in self.hub.counted_result_tags(checkin)?.iter().filter(|it| !it.passed) {
                let text = format!("{} failed `{}` {}", short(checkin), tag.name, tag.note);
                tried.push((turn.seq, Item::new(text, &tag.sender, &tag.hash)));
            }
        }
        tried.sort_by_key(|(seq, _)| std::cmp::Reverse(*seq));
        Ok(tried.into_iter().map(|(_, item)| item).collect())
    }

    fn check(&self) -> Option<Item> {
        let (turn, check) =
            self.turns.iter().find_map(|it| Some((it, it.report.check.as_ref()?)))?;
        let result = check.ending();
        let text = format!("`{}` {result}\n{}", summary(&check.command), check.tail);
        Some(Item::new(text, &turn.report.login, &turn.entry))
    }

    fn blockers(&self) -> Result<Vec<Item>> {
        let mut blockers: Vec<_> =
            events::standing(&self.events, events::BLOCKER).into_iter().map(noted).collect();
        let Some(unit) = self.unit else { return Ok(blockers) };
        let newest = |kind: &str, text: String| -> Result<Option<Item>> {
            let sent = self.hub.newest_about(&unit.record, &unit.login, kind)?;
            Ok(sent.map(|it| Item::new(text, &it.sender, &it.hash)))
        };
        for earlier in unit.run().iter().flat_map(|run| &run.after.0) {
            if self.hub.record(earlier).is_ok() && !self.hub.is_done(earlier)? {
                let text = format!("{} must close first", short(earlier));
                blockers.push(Item::new(text, "run", earlier));
            }
        }
        if unit.stopped {
            blockers.extend(newest("stop", "The unit is stopped until `restart`".into())?);
        }
        if unit.approval == Approval::Asked {
            blockers.extend(newest("ask", "The next turn waits for `approve`".into())?);
        }
        if let Some(until) = unit.paused_until {
            blockers.extend(newest("report", format!("Paused until {}", clock_time(until)))?);
        }
        let is_stuck = unit.needs_person() && unit.pending.is_empty();
        if let Some(last) = unit.last.as_ref().filter(|_| is_stuck) {
            let text = format!("Needs a person: {}", last.summary);
            blockers.push(Item::new(text, &unit.login, &last.entry));
        }
        if let Some(theirs) = &unit.merge {
            blockers.push(Item::new("This check-in must be merged first", "land", theirs));
        }
        Ok(blockers)
    }

    /// What the unit's last turn left in the tree, then what each earlier one committed.
    fn files(&self) -> Vec<Item> {
        let own = |turn: &&PastTurn| self.unit.is_some_and(|unit| unit.login == turn.report.login);
        let (mut named, mut items) = (BTreeSet::new(), Vec::new());
        for (age, PastTurn { entry, report, .. }) in self.turns.iter().filter(own).enumerate() {
            let (state, hash) = match &report.checkin {
                Some(checkin) => ("committed", checkin),
                None if age == 0 => ("not committed", entry),
                None => continue,
            };
            let new = report.files.iter().filter(|path| named.insert(*path));
            let new: Vec<_> = new.map(|path| one_line(path)).collect();
            if !new.is_empty() {
                items.push(Item::new(format!("{state}: {}", new.join(", ")), &report.login, hash));
            }
        }
        items
    }

    /// The newest waiting inputs, a noted step, or else what the last turn leaves to do.
    fn next(&self, goal: &[Item]) -> Result<Vec<Item>> {
        let mut next = Vec::new();
        let waiting = self.unit.iter().flat_map(|unit| unit.pending.iter().rev());
        for input in waiting.filter(|it| it.kind != InputKind::Retry).take(ENTRIES as usize) {
            let entry = self.hub.find_entry(Some(&input.hash))?;
            let is_heeded = match &entry {
                Some(entry) => is_heard(self.hub, entry, self.outsiders)?,
                None => true,
            };
            // An entry of another record is only named, since its text is for those who may read
            // that record.
            let text = match entry.filter(|it| it.record != self.record.hash) {
                Some(entry) => format!("an entry on {}", short(&entry.record)),
                None => inputs::text(self.hub, input)?,
            };
            let is_goal = goal.iter().any(|item| input.hash.starts_with(&item.hash));
            if is_heeded && !is_goal && !text.trim().is_empty() {
                next.push(Item::new(format!("Answer: {text}"), &input.sender, &input.hash));
            }
        }
        next.extend(events::standing(&self.events, events::NEXT).into_iter().map(noted));
        if !next.is_empty() {
            return Ok(next);
        }
        let last = self.unit.and_then(|unit| unit.last.as_ref());
        let step = match last.map(|last| last.outcome) {
            _ if self.record.closed => "Nothing: the record is closed",
            None => "Begin on the goal",
            Some(Outcome::CheckFailed) => "Make the last check pass",
            Some(Outcome::Committed) => "Review and land the check-in",
            Some(Outcome::Answered) => "Wait for a reply to the last answer",
            Some(Outcome::Unchecked) => "Name a check, so that the changes can be committed",
            Some(_) => "Remove the cause of the last turn's end, and go on",
        };
        Ok(vec![Item::new(step, "ocx2", last.map_or(&self.record.hash, |last| &last.entry))])
    }

    fn recent(&self, packet: &Packet) -> Result<Vec<Item>> {
        let newest = self.hub.newest_entries(&self.record.hash, self.outsiders, ENTRIES, 0)?;
        let shown = [&packet.goal, &packet.tried, &packet.next, &packet.blockers];
        let is_shown = |item: &Item| {
            shown.iter().copied().flatten().any(|it| it.hash == item.hash && it.from == item.from)
        };
        let mut recent = Vec::new();
        for entry in &newest {
            let event = self.events.iter().find(|it| it.seq == entry.seq);
            recent.extend(match event.filter(|it| !NOT_RECENT.contains(&&*it.event.kind)) {
                Some(Posted { event, sender, hash, .. }) => {
                    Some(Item::new(format!("{}: {}", event.kind, event.text), sender, hash))
                }
                None => self.said(entry)?,
            });
        }
        recent.retain(|item| !is_shown(item));
        Ok(recent)
    }

    /// How many entries were forged, and how many others are not heeded.
    fn unheard(&self) -> Result<(usize, usize)> {
        let (mut forged, mut unheeded) = (0, 0);
        for entry in self.hub.doubtful_entries(&self.record.hash)? {
            if !is_heard(self.hub, &entry, true)? {
                forged += 1;
            } else if !is_heard(self.hub, &entry, self.outsiders)? {
                unheeded += 1;
            }
        }
        Ok((forged, unheeded))
    }
}
