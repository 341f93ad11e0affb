//! Turns arrivals into events, and gives each to the units that it concerns.

use std::collections::{BTreeMap, HashMap};

use ocx2_fossil::{Arrival, Artifact, Tag, TagKind};
use rusqlite::{Params, params};
use serde_json::Value;

use super::Hub;
use super::records::{Said, said};
use crate::error::Result;
use crate::protocol::fold::{Event, Rank, What};
use crate::protocol::message::{Message, Parts};
use crate::protocol::report::{Outcome, Report};
use crate::protocol::signal::Signal;
use crate::protocol::unit::{ATTENTION, CHECKINS, Unit};
use crate::protocol::{NODE_LOGIN, VERDICT_TAG};

type Key = (String, String);

pub struct Applier<'a> {
    hub: &'a Hub,
    ranks: HashMap<String, Rank>,
    /// Units touched by this batch, with when. Each is saved once.
    touched: BTreeMap<Key, (Unit, i64)>,
}

impl<'a> Applier<'a> {
    pub fn new(hub: &'a Hub, ranks: HashMap<String, Rank>) -> Self {
        Self { hub, ranks, touched: BTreeMap::new() }
    }

    pub fn apply_all(mut self, arrivals: &[Arrival]) -> Result<()> {
        for arrival in arrivals {
            if let Some(artifact) = self.hub.repo.artifact(&arrival.hash)? {
                self.apply(arrival, &artifact)?;
            }
        }
        self.touched.values().try_for_each(|(unit, changed)| self.hub.save_unit(unit, *changed))
    }

    fn sql(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.hub.index.prepare_cached(sql)?.execute(parameters)?)
    }

    fn apply(&mut self, arrival: &Arrival, artifact: &Artifact) -> Result<()> {
        let sender = if self.hub.knows_senders() {
            arrival.sender.as_deref()
        } else {
            Some(artifact.user())
        };
        let sender = sender.unwrap_or("nobody").to_owned();
        let rank = self.hub.rank_in(&self.ranks, &sender);
        self.sql("INSERT OR IGNORE INTO sender VALUES(?1, ?2)", [&sender, rank.name()])?;
        // Fossil's forms write `anonymous` for a visitor who has not logged in.
        let agrees =
            sender == artifact.user() || (sender == "nobody" && artifact.user() == "anonymous");
        let rank = if agrees { rank } else { Rank::Forged };
        let (hash, received) = (arrival.hash.clone(), arrival.received.as_second());
        let event = Event { hash, sender, rank, received, what: What::Attention };
        match artifact {
            Artifact::Checkin(_) => self.checkin(event),
            Artifact::Control(control) => {
                control.tags.iter().try_for_each(|tag| self.mark(&event, tag))
            }
            _ => said(&arrival.hash, artifact)
                .map_or(Ok(()), |said| self.record(event, artifact, said)),
        }
    }

    fn checkin(&mut self, event: Event) -> Result<()> {
        let branch = self.hub.repo.branch_of(&event.hash)?.unwrap_or_default();
        self.sql(
            "INSERT OR IGNORE INTO checkin(hash, sender, branch, received) VALUES(?1, ?2, ?3, ?4)",
            params![event.hash, event.sender, branch, event.received],
        )?;
        // A check-in is tested whoever wrote it; what matters is who delivered it.
        let rank = self.hub.rank_in(&self.ranks, &event.sender);
        self.tell(CHECKINS, &Event { what: What::Checkin { branch }, rank, ..event }).map(drop)
    }

    fn mark(&mut self, event: &Event, tag: &Tag) -> Result<()> {
        let (Some(checkin), Some(value)) = (&tag.target, &tag.value) else { return Ok(()) };
        let (word, note) = value.split_once(':').unwrap_or((value, ""));
        let found: Vec<(String, Option<String>, Option<String>)> = self.hub.rows(
            "SELECT sender, record, login FROM checkin WHERE hash = ?1",
            [checkin],
            |row| row.try_into(),
        )?;
        let Some((author, record, login)) = found.into_iter().next() else { return Ok(()) };
        let (passed, may_say) = match (tag.name == VERDICT_TAG, &*word.trim().to_lowercase()) {
            (true, word @ ("pass" | "fail")) => (word == "pass", event.sender != author),
            (false, word @ ("green" | "red")) => {
                (word == "green", self.tags(&event.sender, &tag.name)?)
            }
            _ => return Ok(()),
        };
        if !may_say || event.rank < Rank::Developer || tag.kind != TagKind::Add {
            return Ok(());
        }
        self.sql(
            "INSERT INTO mark(hash, checkin, name, passed, note, sender, received)
             VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            params![
                event.hash,
                checkin,
                tag.name,
                passed,
                note.trim(),
                event.sender,
                event.received
            ],
        )?;
        if let Some(key) = record.zip(login) {
            let what = What::Mark { checkin: checkin.clone(), passed };
            self.tell_unit(key, &Event { what, ..event.clone() })?;
        }
        Ok(())
    }

    /// Whether a login has a unit whose run closes with this tag.
    fn tags(&self, login: &str, tag: &str) -> Result<bool> {
        let closes_with =
            |unit: &Unit| unit.run().is_some_and(|run| run.closing.tag.as_deref() == Some(tag));
        let saved = "SELECT 1 FROM unit WHERE tag = ?1 AND login = ?2";
        Ok(self.touched.values().any(|(unit, _)| unit.login == login && closes_with(unit))
            || self.hub.value::<bool>(saved, [tag, login])?.is_some())
    }

    fn record(&mut self, event: Event, artifact: &Artifact, said: Said) -> Result<()> {
        let record = said.record;
        self.sql(
            "INSERT INTO record(hash, is_thread, changed) VALUES(?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET changed = ?3",
            params![record, matches!(artifact, Artifact::Forum(_)), event.received],
        )?;
        if event.rank > Rank::Forged {
            let field = |name| match artifact {
                Artifact::Ticket(change) => change.fields.get(name),
                Artifact::Forum(post) => {
                    post.title.as_ref().filter(|_| name == "title" && !said.is_edit)
                }
                _ => None,
            };
            self.sql(
                "UPDATE record SET title = coalesce(?2, title), status = coalesce(?3, status),
                   closed = coalesce(lower(trim(?3)) = 'closed', closed),
                   priority = coalesce(?4, priority) WHERE hash = ?1",
                params![record, field("title"), field("status"), field("priority")],
            )?;
            self.sql(
                "UPDATE unit SET changed = ?2 WHERE record = ?1",
                params![record, event.received],
            )?;
        }
        let Some(text) = said.text else { return Ok(()) };
        let parts = if said.is_edit { Parts { text, json: None } } else { Parts::of(text) };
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
        self.entry(record, event, parts.message())
    }

    fn entry(&mut self, record: &str, event: Event, message: Option<Message>) -> Result<()> {
        let runs_as = match &message {
            Some(Message::Run(run)) => Some(&run.login),
            Some(Message::BadRun { login, .. }) => Some(login),
            _ => None,
        };
        if let Some(login) = runs_as.filter(|_| event.rank >= Rank::Retired) {
            self.sql("INSERT OR IGNORE INTO topic VALUES(?1, ?1, ?2)", [record, login])?;
        }
        let what = What::Entry { record: record.into(), message: message.clone() };
        let event = Event { what, ..event };
        let told = self.tell(record, &event)?;
        let units: Vec<&Unit> = told.iter().map(|key| &self.touched[key].0).collect();
        let own = units.iter().find(|unit| unit.record == record && unit.login == event.sender);
        let mut attention = false;
        match &message {
            _ if event.rank < Rank::Developer && !matches!(message, Some(Message::Report(_))) => {}
            Some(Message::Report(report)) => {
                if let Some(unit) = own.filter(|unit| unit.previous.as_ref() == Some(&event.hash)) {
                    attention = self.turn(unit, &event, report)?;
                }
            }
            Some(Message::Signal(Signal::Unheard { entry, .. })) if event.sender == NODE_LOGIN => {
                self.sql("DELETE FROM unheard WHERE entry = ?1", [entry])?;
            }
            Some(Message::Signal(Signal::Landing(landing))) => {
                attention = landing.landed.is_none() && landing.to.is_empty();
                if let Some(landed) = &landing.landed {
                    self.sql("UPDATE record SET closed = 1 WHERE hash = ?1", [record])?;
                    self.sql(
                        "UPDATE checkin SET (record, login) = (SELECT record, login FROM checkin
                           WHERE hash = ?2) WHERE hash = ?1 AND sender = ?3",
                        [landed, &landing.checkin, &event.sender],
                    )?;
                }
            }
            Some(Message::Run(run)) if !self.ranks.contains_key(&run.login) => {
                let why = format!("the hub has no login `{}`; `ocx2 launch` makes one", run.login);
                self.sql(
                    "INSERT OR IGNORE INTO unheard VALUES(?1, ?2, ?3)",
                    [&event.hash, record, &why],
                )?;
            }
            Some(Message::Signal(Signal::Ask { .. } | Signal::Proposal(_))) => {
                attention = own.is_some()
            }
            _ => {
                if let Some(why) = why_unheard(&event, message.as_ref(), &units) {
                    self.sql(
                        "INSERT OR IGNORE INTO unheard VALUES(?1, ?2, ?3)",
                        [&event.hash, record, &why],
                    )?;
                }
            }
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
            "INSERT INTO turn VALUES(NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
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
                used("cost_usd"),
                report.milliseconds as u32,
                event.received
            ],
        )?;
        self.sql(
            "UPDATE checkin SET record = ?2, login = ?3 WHERE hash = ?1 AND sender = ?3",
            params![report.checkin, unit.record, unit.login],
        )?;
        // Or two notifiers whose commands fail would notify each other for ever.
        let notifies = unit.topics().iter().any(|topic| topic == ATTENTION);
        let awaits_review = report.outcome == Outcome::Committed;
        Ok(!notifies && report.command.is_none() && (awaits_review || unit.needs_person()))
    }

    fn tell(&mut self, topic: &str, event: &Event) -> Result<Vec<Key>> {
        let listeners = "SELECT record, login FROM topic WHERE topic = ?1";
        let keys: Vec<Key> = self.hub.rows(listeners, [topic], |row| row.try_into())?;
        keys.iter().try_for_each(|key| self.tell_unit(key.clone(), event))?;
        Ok(keys)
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

/// Why no unit will take an entry that was plainly meant for one.
fn why_unheard(event: &Event, message: Option<&Message>, units: &[&Unit]) -> Option<String> {
    let has_it = |unit: &&&Unit| unit.pending.last().is_some_and(|input| input.hash == event.hash);
    let (stopped, working): (Vec<&Unit>, Vec<&Unit>) =
        units.iter().filter(has_it).partition(|unit| unit.stopped);
    match message {
        Some(Message::Broken(why)) => Some(format!("this looks like a message, but: {why}")),
        _ if !working.is_empty() => None,
        None | Some(Message::Signal(_)) if !stopped.is_empty() => {
            Some(format!("`{}` is stopped; it takes this once it is restarted", stopped[0].login))
        }
        Some(Message::Signal(Signal::Request { .. })) if event.rank < Rank::Trusted => {
            Some("a request runs code, so it must come from a login that the node works for".into())
        }
        Some(Message::Signal(Signal::Request { to, .. } | Signal::Note { to }))
            if !to.is_empty() =>
        {
            Some(format!("no unit of `{}` follows this record", to.0.join("`, `")))
        }
        None if !units.is_empty()
            && units.iter().all(|unit| unit.terminated || unit.runs.is_empty()) =>
        {
            Some("every run on this record was ended or refused; launch a new one".into())
        }
        _ => None,
    }
}
