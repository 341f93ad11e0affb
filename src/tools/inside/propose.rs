//! The tool `propose`, which lets an agent ask for what it may not do itself.

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::{Proposal, Signal};
use ocx2_protocol::text::summary;
use ocx2_protocol::{ANSWER_BYTES, escape};

use crate::review::candidate::only_tip;
use crate::template::Template;
use crate::tools::common::prelude::*;

const PER_UNIT: u32 = 50;

/// Asks for what you may not do: to advance a branch, to open a ticket, or another agent's help.
///
/// It does none of these itself. A person or the hub's policy decides, after your turn or during it.
#[derive(Deserialize, JsonSchema)]
pub struct Propose {
    /// The branch that your checked change should advance. Default, if nothing else is asked: the
    /// one that your work started from.
    pub branch: Option<String>,
    /// The title of a new ticket.
    pub ticket: Option<String>,
    /// The template of an agent to launch: on the new ticket, or else on this record.
    pub launch: Option<String>,
    /// A record, or an earlier proposal of a ticket, that must land before that agent starts.
    #[serde(default)]
    pub after: Vec<String>,
    /// The ticket's description, the helper's task, or your reasons.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Posted {
    /// The entry that holds it, which `--after` and `approve` take.
    pub proposal: String,
    pub record: String,
}

impl Propose {
    fn fault(&self) -> Option<(&str, &str)> {
        let is_work = self.ticket.is_some() || self.launch.is_some();
        let (is_launch, has_text) = (self.launch.is_some(), !self.text.trim().is_empty());
        Some(if self.branch.is_some() && is_work {
            ("it asks for a branch and for more work", "propose each by itself")
        } else if self.ticket.as_ref().is_some_and(|title| summary(title).is_empty()) {
            ("the ticket has no title", "say in one line what is to be done")
        } else if !is_launch && !self.after.is_empty() {
            (
                "`--after` delays an agent, but this proposal launches none",
                "add `--launch TEMPLATE`",
            )
        } else if is_launch && self.ticket.is_none() && !has_text {
            ("the helper has no task", "give it with `--text`")
        } else if self.text.len() > ANSWER_BYTES {
            ("the text is longer than 64 KiB", "send less")
        } else {
            return None;
        })
    }
}

impl Tool for Propose {
    const SPEC: Spec = Spec::new("propose", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(&[Surface::Gate])
        .words(&["branch"]);
    type Output = Posted;

    fn run(self, call: &Call) -> Result<Posted> {
        let (hub, turn) = (call.hub()?, call.turn()?);
        let (record, login) = (&turn.record, &turn.unit.login);
        if let Some((message, hint)) = self.fault() {
            return Err(Error::bad_input(message, hint));
        }
        if hub.proposals_made(&record.hash, login)? >= PER_UNIT {
            let message = format!("a unit may make {PER_UNIT} proposals");
            return Err(Error::refused(message, "say the rest in your answer"));
        }
        let is_for_a_branch = self.ticket.is_none() && self.launch.is_none();
        let base = hub.base_branch(Some(&turn.unit))?;
        let branch = is_for_a_branch.then(|| self.branch.unwrap_or(base));
        if let Some(branch) = &branch {
            if turn.branch().is_none_or(|own| own == *branch) {
                let message = format!("this run commits nothing that could advance `{branch}`");
                return Err(Error::bad_input(message, "name another branch than your own"));
            }
            only_tip(hub, branch)?;
        }
        self.launch.iter().try_for_each(|name| Template::named(hub, name).map(drop))?;
        let mut after = Vec::new();
        for name in &self.after {
            after.push(match hub.proposal(name)? {
                Some(earlier) if earlier.asks.ticket.is_some() => earlier.entry,
                _ => hub.record(name)?.hash,
            });
        }
        let redactor = turn.sandbox.redactor();
        let ticket = self.ticket.map(|title| summary(&redactor.text(&title)));
        let (launch, after) = (self.launch, Names(after));
        let asks = Proposal { login: login.clone(), branch, ticket, launch, after, set_up: None };
        let own = Some(self.text).filter(|text| !text.trim().is_empty());
        let text = own.unwrap_or_else(|| format!("`{login}` proposes {}.", asks.described()));
        let text = escape::markdown(&redactor.text(&text));
        let proposal = hub.say(login, record, &text, &Signal::Proposal(asks))?;
        hub.dispatcher().poke();
        Ok(Posted { proposal, record: record.hash.clone() })
    }

    fn show(it: &Posted) -> Option<String> {
        Some(format!("Proposed as {}. A person or the hub's policy decides.", short(&it.proposal)))
    }
}
