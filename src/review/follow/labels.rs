//! Starts an agent on each open issue that a listed person has given the chosen label.

use ocx2_protocol::NODE_LOGIN;
use ocx2_protocol::escape;
use ocx2_protocol::upstream::ForgeNote;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::git::forge::{Comment, Edit, Forge, Labelling};
use crate::git::issues;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::settings::ForgeSettings;
use crate::session::asked::Target;
use crate::template::{self, Options, RunRequest, Template};

/// The part of following under which issues that were edited after their label are noted.
pub(super) const EDITED: &str = "labelled issues";

pub(super) fn start_agents(hub: &Hub, wanted: &ForgeSettings, forge: &Forge) -> Result<()> {
    let Some(label) = &wanted.label else { return super::note(hub, EDITED, None) };
    let (mut outcome, mut edited) = (Ok(()), Vec::new());
    for issue in forge.ask::<Value>(&["labelled", label])? {
        outcome = outcome.and(start(hub, wanted, forge, label, issue, &mut edited));
    }
    outcome?;
    let trouble = (!edited.is_empty()).then(|| {
        Error::refused(
            "someone who is not in `forge.people` edited an issue after it was labelled",
            format!("read {} again, then take the label off and put it back", edited.join(", ")),
        )
    });
    super::note(hub, EDITED, trouble.as_ref())
}

fn start(
    hub: &Hub,
    wanted: &ForgeSettings,
    forge: &Forge,
    label: &str,
    mut issue: Value,
    edited: &mut Vec<String>,
) -> Result<()> {
    let (number, ticket) = issues::ticket_of(hub, &issue)?;
    if !hub.units_on(&ticket)?.is_empty() {
        return Ok(());
    }
    // A form can put the label on anyone's issue, so what counts is who put it there last.
    let labellings: Vec<Labelling> = forge.ask(&["labellings", &number.to_string()])?;
    let last = labellings.into_iter().rfind(|it| it.label.eq_ignore_ascii_case(label));
    let is_listed = |author: &Option<String>| author.as_ref().is_some_and(|it| wanted.hears(it));
    let Some(Labelling { author: Some(person), at, .. }) = last.filter(|it| is_listed(&it.author))
    else {
        return Ok(());
    };
    // The label vouches for the text that its giver read, and for no later one.
    let edits: Vec<Edit> = forge.ask(&["edits", &number.to_string()])?;
    if edits.iter().any(|edit| edit.at >= at && !is_listed(&edit.author)) {
        edited.push(format!("issue {number}"));
        return Ok(());
    }
    let mut comments: Vec<Comment> = forge.ask(&["comments", &number.to_string()])?;
    comments.retain(|it| is_listed(&it.author));
    let body = issue["body"].as_str().map(issues::digest);
    let vouched = comments.iter().map(|it| it.id.clone()).chain(body).collect();
    issue["comments"] = comments.iter().map(Comment::of_issue).collect();
    issues::import(hub, NODE_LOGIN, &Value::from(vec![issue]).to_string())?;

    let target = Target { record: hub.record(&ticket)?, is_new: false };
    if target.record.closed {
        return Ok(());
    }
    let template = Template::named(hub, &wanted.template)?;
    let options = Options { program: wanted.program.clone(), ..Options::default() };
    let request = RunRequest {
        template: &template,
        record: &ticket,
        login: None,
        runner: None,
        options: &options,
    };
    let expanded = template::expand(hub, &request)?;
    // The note goes in one push with the run, so that no kill can part them.
    let mut push = Push::from(NODE_LOGIN);
    let text = format!("{} labelled the issue {}.", escape::code(&person), escape::code(label));
    let note = ForgeNote { labelled: Some(number), vouched, ..ForgeNote::default() };
    hub.signed_entry(&mut push, &target.record, &text, &note)?;
    target.start(hub, push, &format!("Do what issue {number} asks."), &expanded).map(drop)
}
