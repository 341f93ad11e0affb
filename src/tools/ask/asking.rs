//! What every tool that writes a run shares: checking it first, and posting it whole.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::parcel::{Parcel, new_ticket};
use crate::hub::records::{Record, RecordKind};
use crate::node::admit::admit;
use crate::node::{dispatch, session};
use crate::protocol::message;
use crate::protocol::run::Run;
use crate::template::{Expanded, Template};
use crate::tools::{Call, Surface};
use crate::turn::gate::summary;

/// A tool's own answer, or with `--dry-run` just the run.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum OrRun<T> {
    Done(T),
    Run(Map<String, Value>),
}

impl<T> OrRun<T> {
    pub fn dry(expanded: Expanded) -> Self {
        Self::Run(serde_json::from_value(expanded.json).unwrap_or_default())
    }

    pub fn done(&self) -> Option<&T> {
        if let Self::Done(done) = self { Some(done) } else { None }
    }

    pub fn show(&self, done: impl FnOnce(&T) -> Option<String>) -> Option<String> {
        match self {
            Self::Done(answer) => done(answer),
            Self::Run(run) => serde_json::to_string_pretty(run).ok(),
        }
    }
}

/// The template that a caller names. Only the command line may name a file or a URL.
pub fn template_from(call: &Call, source: &str) -> Result<Template> {
    let hub = call.hub()?;
    let mut template = Template::find(hub, source, call.surface == Surface::Terminal)?;
    template.text = hub.node.redactor(Vec::new())?.text(&template.text);
    Ok(template)
}

/// The text that goes before a run. A template's process may be one that must not be given it.
pub fn text_for<'a>(template: &'a Template, text: &'a str, expanded: &mut Expanded) -> &'a str {
    let text = if text.is_empty() { &template.text } else { text };
    if !template.is_title_only() || text.is_empty() {
        return text;
    }
    expanded.json["x-about"] = text.into();
    ""
}

/// A new ticket's title: the text, or what the template says of itself if it needs none.
pub fn title_for<'a>(template: &'a Template, text: &'a str) -> &'a str {
    let has_own_task = !template.fragment["process"]["command"].is_null();
    let own = [template.about(), &template.name].into_iter().filter(|_| has_own_task);
    let mut titles = [text, &template.text].into_iter().chain(own);
    titles.find(|title| !title.trim().is_empty()).unwrap_or_default()
}

/// A run that the hub has.
#[derive(Serialize, JsonSchema)]
pub struct Asked {
    pub record: String,
    pub login: String,
    /// The entry that holds the run.
    pub run: String,
    pub runner: Option<String>,
    /// The record's page, when the hub is up.
    pub url: Option<String>,
    /// The unit's session, when it is on this node.
    pub pid: Option<i32>,
}

/// Where a run goes: on a record, or on a ticket that is opened with it.
pub struct Target {
    pub record: Record,
    pub is_new: bool,
}

impl Target {
    pub fn existing(call: &Call, name: &str) -> Result<Self> {
        let record = call.writable_record(name)?;
        if record.closed {
            return Err(Error::refused(
                "the ticket is closed, so no agent works on it",
                "reopen it, or start a new one",
            ));
        }
        Ok(Self { record, is_new: false })
    }

    /// A new ticket, named by the first line of `text`.
    pub fn ticket(call: &Call, text: &str) -> Result<Self> {
        call.require("ni", "open tickets")?;
        Self::new_ticket(text)
    }

    /// The same, for a caller who needs no capability: the node itself.
    pub fn new_ticket(text: &str) -> Result<Self> {
        let title = Some(summary(text))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| text.trim().chars().take(120).collect());
        if title.is_empty() {
            return Err(Error::bad_input("the text is empty", "say what is to be done"));
        }
        let (status, priority) = ("Open".into(), String::new());
        let record = Record {
            hash: new_ticket(),
            kind: RecordKind::Ticket,
            title,
            status,
            closed: false,
            priority,
        };
        Ok(Self { record, is_new: true })
    }

    /// Fails, having written nothing, if this node is to take the run and would not.
    pub fn check(&self, hub: &Hub, expanded: &Expanded) -> Result<()> {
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
    pub fn post(&self, call: &Call, text: &str, expanded: &Expanded) -> Result<Asked> {
        self.post_with(call.hub()?, Parcel::from(&sender(call)?), text, expanded)
    }

    fn post_with(
        &self,
        hub: &Hub,
        mut parcel: Parcel,
        text: &str,
        expanded: &Expanded,
    ) -> Result<Asked> {
        let run = &expanded.run;
        let mut json = expanded.json.clone();
        expanded.made.iter().for_each(|made| made.write(&mut json));
        crate::trust::signing::sign(hub, &parcel.login, &self.record.hash, text, &mut json)?;
        let entry = message::entry(text, &json);
        // The signature counts towards the limit on a message.
        super::post::check_text(&entry)?;
        let entry = match self.is_new {
            true => parcel.ticket(&self.record.hash, &self.record.title, &entry)?,
            false => parcel.entry(&self.record, &entry, None)?,
        };
        if hub.knows_senders() {
            logins(run).try_for_each(|login| hub.care_for(login))?;
        }
        hub.send(&parcel)?;
        let (record, url) = (self.record.hash.clone(), hub.url_of(&self.record));
        Ok(Asked {
            record,
            login: run.login.clone(),
            run: entry,
            runner: run.process.runner.clone(),
            url,
            pid: None,
        })
    }

    /// Checks the run, posts it and sees that it is taken.
    pub fn start(&self, call: &Call, text: &str, expanded: &Expanded) -> Result<Asked> {
        self.start_with(call.hub()?, Parcel::from(&sender(call)?), text, expanded)
    }

    /// The same, as the last entry of a parcel whose sender's rights the caller has seen to.
    pub fn start_with(
        &self,
        hub: &Hub,
        parcel: Parcel,
        text: &str,
        expanded: &Expanded,
    ) -> Result<Asked> {
        self.check(hub, expanded)?;
        let mut asked = self.post_with(hub, parcel, text, expanded)?;
        if hub.knows_senders()
            && hub.is_addressed(&expanded.run.node)
            && !expanded.run.process.manual
        {
            asked.pid = session::start(hub, &asked.record, &asked.login)?;
        }
        dispatch::nudge(hub, &asked.record).map(|()| asked)
    }
}

fn sender(call: &Call) -> Result<String> {
    call.require("i", "check in, which posting a run needs")?;
    call.user()
}

/// The logins that a run works under: its own, and its helpers'.
fn logins(run: &Run) -> impl Iterator<Item = &String> {
    [&run.login].into_iter().chain(run.handoff.keys())
}
