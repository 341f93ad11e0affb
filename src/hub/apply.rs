//! Turns arrivals into events, and gives each to the units that it concerns.

mod again;
mod attachments;
mod checkins;
mod fields;
mod holds;
mod offers;
mod result_tags;
mod unheard;

use std::collections::{BTreeMap, HashSet};

use ocx2_fossil::{Arrival, Artifact};
use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::signal::{LandingOutcome, Signal};
use ocx2_protocol::unit::{ATTENTION, Unit};
use rusqlite::{Params, params};
use serde_json::Value;

use self::unheard::DeliveredEntry;
use super::Hub;
use super::ranks::Ranks;
use super::records::{Said, said};
use crate::base::error::Result;

type Key = (String, String);

pub(crate) struct Applier<'a> {
    hub: &'a Hub,
    ranks: Ranks,
    /// The logins whose ranks this batch has noted in the index.
    ranked: HashSet<String>,
    /// The units that this batch has changed, each with the time of the change. Each is saved once.
    touched: BTreeMap<Key, (Unit, i64)>,
}

impl<'a> Applier<'a> {
    pub(crate) fn new(hub: &'a Hub, ranks: Ranks) -> Self {
        Self { hub, ranks, ranked: HashSet::new(), touched: BTreeMap::new() }
    }

    pub(super) fn apply_all(mut self, arrivals: &[Arrival]) -> Result<()> {
        for arrival in arrivals {
            if let Some((user, _)) = self.hub.repo.user_and_comment(&arrival.hash)? {
                // A check-in is tested whoever wrote it; what matters is who delivered it.
                let event = self.event(arrival, self.sender(arrival, &user))?;
                self.checkin(event)?;
            } else if let Some(artifact) = self.hub.repo.artifact(&arrival.hash)? {
                self.apply(arrival, &artifact)?;
            }
        }
        self.touched.values().try_for_each(|(unit, changed)| self.hub.save_unit(unit, *changed))
    }

    fn sql(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.hub.index.prepare_cached(sql)?.execute(parameters)?)
    }

    /// The login that delivered an artifact which names `user`.
    fn sender<'s>(&self, arrival: &'s Arrival, user: &'s str) -> &'s str {
        if self.hub.knows_senders() { arrival.sender.as_deref().unwrap_or("nobody") } else { user }
    }

    /// Notes that the fold must be made again when this login's rights change.
    fn depend_on(&mut self, login: &str) -> Result<()> {
        if self.ranked.insert(login.into()) {
            let row = [login, self.ranks.now(login).name(), &self.ranks.basis(login)];
            self.sql("INSERT OR IGNORE INTO sender VALUES(?1, ?2, ?3)", row)?;
        }
        Ok(())
    }

    fn event(&mut self, arrival: &Arrival, sender: &str) -> Result<Event> {
        self.depend_on(sender)?;
        Ok(Event {
            hash: arrival.hash.clone(),
            sender: sender.into(),
            rank: self.ranks.of(sender, arrival),
            rank_at_receipt: self.ranks.at_receipt(sender, arrival),
            received: arrival.received.as_second(),
            what: What::Attention,
        })
    }

    fn apply(&mut self, arrival: &Arrival, artifact: &Artifact) -> Result<()> {
        let user = artifact.user();
        let is_renamed = self.ranks.sent_under_former_name(user, arrival);
        let sender = if is_renamed { user } else { self.sender(arrival, user) };
        let mut event = self.event(arrival, sender)?;
        // Fossil's forms write `anonymous` for a visitor who has not logged in.
        if sender != user && (sender, user) != ("nobody", "anonymous") {
            (event.rank, event.rank_at_receipt) = (Rank::Forged, Rank::Forged);
        }
        match artifact {
            Artifact::Attachment(attached) => self.attachment(event, attached),
            Artifact::Control(control) => control.tags.iter().try_for_each(|tag| {
                self.move_to_branch(&event, tag)?;
                self.result_tag(&event, control, tag)
            }),
            _ => said(&arrival.hash, artifact)
                .map_or(Ok(()), |said| self.record(event, artifact, said)),
        }
    }

    fn record(&mut self, event: Event, artifact: &Artifact, said: Said) -> Result<()> {
        let record = said.record;
        let was_closed = self.hub.is_closed(record)?;
        self.fields(&event, artifact, &said)?;
        let parts = said
            .text
            .map(|text| if said.is_edit { Parts { text, json: None } } else { Parts::of(text) });
        let message = parts.as_ref().and_then(Parts::message);
        self.control(&event, record, message.as_ref())?;
        let is_closed = self.hub.is_closed(record)?;
        if is_closed != was_closed {
            self.follow_closing(&event, record, is_closed)?;
        }
        let Some(parts) = parts else { return Ok(()) };
        let kept = parts.value().filter(|_| parts.kind() != Some("run")).map(Value::to_string);
        self.sql(
            "INSERT OR IGNORE INTO entry(hash, record, sender, rank, received, kind, message)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            params![
                event.hash,
                record,
                event.sender,
                event.rank.name(),
                event.received,
                parts.kind(),
                kept
            ],
        )?;
        self.entry(record, event, message, was_closed && is_closed)
    }

    fn entry(
        &mut self,
        record: &str,
        event: Event,
        message: Option<Message>,
        is_closed: bool,
    ) -> Result<()> {
        let runs_as = match &message {
            Some(Message::Report(report)) if self.note_if_late(record, &event, report)? => {
                return Ok(());
            }
            Some(Message::Run(run)) => Some(&run.login),
            Some(Message::BadRun { login, .. }) => Some(login),
            _ => None,
        };
        if let Some(login) = runs_as.filter(|_| event.rank >= Rank::Retired) {
            self.sql("INSERT OR IGNORE INTO topic VALUES(?1, ?1, ?2)", [record, login])?;
            self.depend_on(login)?;
        }
        if matches!(&message, Some(Message::Run(run)) if run.renews.is_none()) {
            self.accept(record, &event)?;
        }
        let what = What::Entry { record: record.into(), message: message.clone() };
        let event = Event { what, ..event };
        let told = self.tell(record, &event)?;
        let units: Vec<&Unit> = told.iter().map(|key| &self.touched[key].0).collect();
        let own = units.iter().find(|unit| unit.record == record && unit.login == event.sender);
        let message = message.as_ref();
        self.note_if_unheard(&DeliveredEntry {
            record,
            event: &event,
            message,
            units: &units,
            is_closed,
        })?;
        let mut attention = false;
        match message {
            Some(Message::Report(report)) => {
                if let Some(unit) = own.filter(|unit| unit.previous.as_ref() == Some(&event.hash)) {
                    attention = self.turn(unit, &event, report)?;
                    self.try_again((record.into(), event.sender.clone()), report)?;
                }
            }
            _ if event.rank < Rank::Retired => {}
            Some(Message::Run(run)) if event.rank == Rank::Trusted => {
                self.hand_over_unjudged(record, run)?;
            }
            Some(Message::Signal(Signal::Unheard { entry, .. })) if event.sender == NODE_LOGIN => {
                self.sql("DELETE FROM unheard WHERE entry = ?1", [entry])?;
            }
            Some(Message::Signal(Signal::Landing(landing))) => {
                let is_good =
                    [LandingOutcome::Landed, LandingOutcome::Queued, LandingOutcome::Reverted];
                attention = !is_good.contains(&landing.outcome) && landing.to.is_empty();
                self.offers(&event, record, [Some(&landing.checkin), landing.landed.as_ref()])?;
                let is_left_open = landing.reverts.is_some() && landing.to.is_empty();
                if is_left_open && let Some(key) = self.hub.maker(&landing.checkin)? {
                    self.tell_unit(key, &Event { what: What::Reverted, ..event.clone() })?;
                }
            }
            Some(Message::Signal(Signal::Proposal(_))) if own.is_some() => {
                attention = true;
                self.offers(&event, record, [None; 2])?;
            }
            Some(Message::Signal(Signal::Decision { proposal, .. })) => {
                let asked_on = "SELECT record FROM proposal WHERE entry = ?1";
                if let Some(record) = self.hub.value::<String>(asked_on, [proposal])? {
                    self.offers(&event, &record, [None; 2])?;
                }
            }
            Some(Message::Signal(Signal::Ask { .. })) => attention = own.is_some(),
            Some(Message::Signal(Signal::Waits { .. })) => {
                attention = event.sender == NODE_LOGIN || own.is_some();
            }
            // The record was reopened while the workspace was being freed.
            Some(Message::Signal(Signal::Terminated { until_reopened: true, .. }))
                if !is_closed =>
            {
                self.follow_closing(&event, record, self.hub.is_closed(record)?)?;
            }
            _ => {}
        }
        if attention {
            self.tell(ATTENTION, &Event { what: What::Attention, ..event })?;
        }
        Ok(())
    }

    /// Notes a report that counts, and says whether it leaves something for a person.
    fn turn(&self, unit: &Unit, event: &Event, report: &Report) -> Result<bool> {
        let used = |name| report.usage.get(name).and_then(Value::as_f64).unwrap_or(0.0);
        let template = unit.run().and_then(|run| run.template.as_ref());
        self.sql(
            "INSERT INTO turn VALUES(NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
            params![
                event.hash,
                unit.record,
                unit.login,
                report.outcome.to_string(),
                report.runner,
                template,
                report.checkin,
                used("input_tokens") as u32,
                used("output_tokens") as u32,
                report.usage.get("cost_usd").and_then(Value::as_f64),
                report.node,
                report.milliseconds as u32,
                event.received
            ],
        )?;
        if let Some(checkin) = &report.checkin {
            self.offers(event, &unit.record, [Some(checkin), None])?;
        }
        // A notifier's own report notifies nobody. Otherwise two failing notifiers would wake each
        // other for ever.
        let is_offered = "SELECT 1 FROM offer WHERE checkin = ?1 AND open";
        let is_nobodys_red = report.outcome == Outcome::CheckFailed
            && unit.run().is_some_and(|run| run.closing.tag.is_some())
            && !self.hub.exists(is_offered, [&report.base])?;
        let needs_person = is_nobodys_red || unit.needs_person();
        Ok(!unit.is_notifier() && report.command.is_none() && needs_person)
    }

    fn listeners(&self, topic: &str) -> Result<Vec<Key>> {
        let listeners = "SELECT record, login FROM topic WHERE topic = ?1";
        self.hub.rows(listeners, [topic], |row| row.try_into())
    }

    fn tell(&mut self, topic: &str, event: &Event) -> Result<Vec<Key>> {
        let keys = self.listeners(topic)?;
        keys.iter().try_for_each(|key| self.tell_unit(key.clone(), event))?;
        Ok(keys)
    }

    /// A unit as it stands at this point of the batch.
    fn unit(&self, record: &str, login: &str) -> Result<Option<Unit>> {
        match self.touched.get(&(record.into(), login.into())) {
            Some((unit, _)) => Ok(Some(unit.clone())),
            None => self.hub.unit(record, login),
        }
    }

    fn tell_unit(&mut self, key: Key, event: &Event) -> Result<()> {
        let mut unit = match self.touched.remove(&key) {
            Some((unit, _)) => unit,
            None => self.hub.unit(&key.0, &key.1)?.unwrap_or_else(|| Unit::new(&key.0, &key.1)),
        };
        let before = unit.topics();
        unit.hear(event);
        let after = unit.topics();
        for (sql, topics, except) in [
            ("DELETE FROM topic WHERE (topic, record, login) = (?1, ?2, ?3)", &before, &after),
            ("INSERT OR IGNORE INTO topic VALUES(?1, ?2, ?3)", &after, &before),
        ] {
            for topic in topics.iter().filter(|topic| !except.contains(topic)) {
                self.sql(sql, [topic, &key.0, &key.1])?;
            }
        }
        self.touched.insert(key, (unit, event.received));
        Ok(())
    }
}
