//! What every tool that writes a run shares: checking it first, and posting it whole.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::call::Call;
use super::row::Surface;
use crate::base::error::{Error, Result};
use crate::hub::push::Push;
use crate::session::asked::{Asked, Target};
use crate::template::{self, Expanded, RunRequest, Template};
use crate::turn::gate_socket;

/// A tool's own answer, or with `--dry-run` just the run.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum OrRun<T> {
    Done(T),
    Run(Map<String, Value>),
}

impl<T> OrRun<T> {
    pub(crate) fn dry(expanded: Expanded) -> Self {
        Self::Run(serde_json::from_value(expanded.json).unwrap_or_default())
    }

    pub(crate) fn done(&self) -> Option<&T> {
        if let Self::Done(done) = self { Some(done) } else { None }
    }

    pub(crate) fn show(&self, done: impl FnOnce(&T) -> Option<String>) -> Option<String> {
        match self {
            Self::Done(answer) => done(answer),
            Self::Run(run) => serde_json::to_string_pretty(run).ok(),
        }
    }
}

/// The template that a caller names. Only the command line may name a file or a URL.
pub(crate) fn template_from(call: &Call, source: &str) -> Result<Template> {
    let hub = call.hub()?;
    let mut template = Template::find(hub, source, call.surface == Surface::Terminal)?;
    template.text = hub.node.redactor(Vec::new())?.text(&template.text);
    Ok(template)
}

/// The text that goes before a run. A template's process may be one that must not be given it.
pub(crate) fn text_for<'a>(
    template: &'a Template,
    text: &'a str,
    expanded: &mut Expanded,
) -> &'a str {
    let text = if text.is_empty() { &template.text } else { text };
    if !template.is_title_only() || text.is_empty() {
        return text;
    }
    expanded.json["x-about"] = text.into();
    ""
}

/// A new ticket's title: the text, or what the template says of itself if it needs none.
pub(crate) fn title_for<'a>(template: &'a Template, text: &'a str) -> &'a str {
    let has_own_task = !template.fragment["process"]["command"].is_null();
    let own = [template.about(), &template.name].into_iter().filter(|_| has_own_task);
    let mut titles = [text, &template.text].into_iter().chain(own);
    titles.find(|title| !title.trim().is_empty()).unwrap_or_default()
}

/// An empty push from the caller, who must have the right to post a run.
pub(crate) fn push_of(call: &Call) -> Result<Push> {
    call.require("i", "check in, which posting a run needs")?;
    Ok(Push::from(&call.user()?))
}

/// Checks a run, posts it from the caller after `text`, and sees that it is taken.
pub(crate) fn start(call: &Call, target: &Target, text: &str, run: &Expanded) -> Result<Asked> {
    target.start(call.hub()?, push_of(call)?, text, run)
}

/// The record that a run is to go on, which must be open.
pub(crate) fn on_record(call: &Call, name: &str) -> Result<Target> {
    let record = call.writable_record(name)?;
    if record.closed {
        return Err(Error::refused(
            "the ticket is closed, so no agent works on it",
            "reopen it, or start a new one",
        ));
    }
    Ok(Target { record, is_new: false })
}

/// A new ticket, named by the first line of `text`.
pub(crate) fn on_new_ticket(call: &Call, text: &str) -> Result<Target> {
    call.require("ni", "open tickets")?;
    Target::new_ticket(text)
}

/// Writes a run out in full. Fails if it grants a tool that a sandbox does not have.
pub(crate) fn expand(call: &Call, request: &RunRequest) -> Result<Expanded> {
    let expanded = template::expand(call.hub()?, request)?;
    gate_socket::require_known_tools(call.table, &expanded.run).map(|()| expanded)
}
