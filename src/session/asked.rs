//! Posting a run, and waking the units that a new entry concerns.

use ocx2_protocol::message;
use ocx2_protocol::run::Run;
use ocx2_protocol::text::summary;
use schemars::JsonSchema;
use serde::Serialize;

use super::slots::waiting_in_line;
use crate::base::error::{Error, Result};
use crate::confine::admit::admit;
use crate::hub::push::{Push, new_ticket};
use crate::hub::records::{Record, RecordKind};
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::hub::{Hub, signing};
use crate::session;
use crate::template::Expanded;

/// Wakes the running sessions after one of our own commands has written on a record. It starts
/// none.
pub(crate) fn nudge(hub: &Hub, record: &str) -> Result<()> {
    let has_dispatcher = hub.dispatcher().poke();
    for unit in hub.units_on(record)? {
        UnitFolder::of(hub, &unit.record, &unit.login).session().poke();
    }
    if has_dispatcher {
        return Ok(());
    }
    // What was written may be an input to units on other records, or what they waited for.
    let is_in_line = waiting_in_line(&hub.node);
    for (record, login) in hub.waiting_unit_names()? {
        let unit_folder = UnitFolder::of(hub, &record, &login);
        if is_in_line(&unit_folder) {
            continue;
        }
        let reason = hub.require_unit(&record, &login).and_then(|unit| hub.wait_reason(&unit));
        if !matches!(
            reason,
            Ok(Some(WaitReason::After(_) | WaitReason::Paused(_) | WaitReason::Budget(_)))
        ) {
            unit_folder.session().poke();
        }
    }
    Ok(())
}

/// A run that the hub has.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Asked {
    pub record: String,
    pub login: String,
    /// The entry that holds the run.
    pub run: String,
    pub runner: Option<String>,
    /// The record's page, when the hub is up.
    pub url: Option<String>,
    /// The process of the unit's session. Null if none is running on this node.
    pub pid: Option<i32>,
}

/// Where a run goes: on a record, or on a ticket that is opened with it.
pub(crate) struct Target {
    pub record: Record,
    pub is_new: bool,
}

impl Target {
    /// A new ticket, named by the first line of `text`.
    pub(crate) fn new_ticket(text: &str) -> Result<Self> {
        let title = Some(summary(text))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| text.trim().chars().take(120).collect());
        if title.is_empty() {
            return Err(Error::bad_input("the text is empty", "say what is to be done"));
        }
        let (hash, kind, status) = (new_ticket(), RecordKind::Ticket, "Open".into());
        let record = Record { hash, kind, title, status, closed: false, priority: String::new() };
        Ok(Self { record, is_new: true })
    }

    /// Fails, having written nothing, if this node is to take the run and would not.
    pub(crate) fn check(&self, hub: &Hub, expanded: &Expanded) -> Result<()> {
        if !hub.knows_senders() {
            return Ok(());
        }
        hub.check_nodes(&expanded.run)?;
        logins(&expanded.run).try_for_each(|login| hub.check_agent_login(login))?;
        if !hub.is_addressed(&expanded.run.node) {
            return Ok(());
        }
        ocx2_sandbox::require()?;
        admit(hub, &self.record.hash, &expanded.run)
    }

    /// Posts a run that has passed `check`, after `text`, making its logins if need be.
    pub(crate) fn post(
        &self,
        hub: &Hub,
        mut push: Push,
        text: &str,
        expanded: &Expanded,
    ) -> Result<Asked> {
        let run = &expanded.run;
        let mut json = expanded.json.clone();
        expanded.made.iter().for_each(|made| made.write(&mut json));
        signing::sign(hub, &push.login, &self.record.hash, text, &mut json)?;
        let entry = message::entry(text, &json);
        // The signature counts towards the limit on a message.
        signing::check_text(&entry)?;
        let entry = match self.is_new {
            true => push.ticket(&self.record.hash, &self.record.title, &entry)?,
            false => push.entry(&self.record, &entry, None)?,
        };
        if self.is_new && !self.record.priority.is_empty() {
            push.change_ticket(&self.record.hash, &[("priority", &self.record.priority)], "")?;
        }
        if hub.knows_senders() {
            logins(run).try_for_each(|login| hub.care_for(login))?;
        }
        hub.send(&push)?;
        let (record, url) = (self.record.hash.clone(), hub.url_of(&self.record));
        let (login, runner) = (run.login.clone(), run.process.runner.clone());
        Ok(Asked { record, login, run: entry, runner, url, pid: None })
    }

    /// Checks the run, posts it as the last entry of `push`, and sees that it is taken.
    pub(crate) fn start(
        &self,
        hub: &Hub,
        push: Push,
        text: &str,
        expanded: &Expanded,
    ) -> Result<Asked> {
        self.check(hub, expanded)?;
        let mut asked = self.post(hub, push, text, expanded)?;
        if hub.knows_senders()
            && hub.is_addressed(&expanded.run.node)
            && !expanded.run.process.manual
        {
            asked.pid = session::start(hub, &asked.record, &asked.login)?;
        }
        nudge(hub, &asked.record).map(|()| asked)
    }
}

/// The logins that a run works under: its own, and its helpers'.
fn logins(run: &Run) -> impl Iterator<Item = &String> {
    [&run.login].into_iter().chain(run.handoff.keys())
}
