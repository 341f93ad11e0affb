//! The tool `context`, which gives a record's continuity packet.

use crate::context::packet::passport::{self, Passport};
use crate::context::packet::{self, DEFAULT_TOKENS, Item, Packet, Withheld};
use crate::tools::common::prelude::*;
use crate::tools::common::subject::{self, ALL_SURFACES};

/// Shows a record's goal, failures, last check, blockers and next step.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Context {
    /// Default, in a sandbox: your own.
    pub record: Option<String>,
    /// The login of the agent whose work to show.
    pub login: Option<String>,
    /// The budget. Default: 2000.
    pub tokens: Option<u32>,
    /// Instead: who the agent is and what it may do.
    pub passport: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Given {
    Packet(Box<Packet>),
    Passport(Box<Passport>),
}

impl Tool for Context {
    const SPEC: Spec = Spec::new("context", HelpGroup::Inside, Need::Nothing, Effect::Reads)
        .on(ALL_SURFACES)
        .everyday()
        .words(&["record"]);
    type Output = Given;

    fn run(self, call: &Call) -> Result<Given> {
        let (hub, record) = (call.hub()?, subject::record(call, self.record.as_deref())?);
        let own = call.turn.filter(|turn| turn.record.hash == record.hash);
        let login = self.login.as_deref().or(own.map(|turn| &*turn.unit.login));
        if self.passport && self.tokens.is_some() {
            return Err(Error::bad_input("a passport has no budget", "leave out `--tokens`"));
        }
        if self.passport {
            return Ok(Given::Passport(passport::of(hub, &record, login)?.into()));
        }
        if call.turn.is_some_and(|turn| own.is_none() || login != Some(&turn.unit.login)) {
            // Another unit's packet holds its working memory, and follows its run's policy.
            let message = "inside a sandbox, `context` gives only your own packet";
            let hint = "name no record or login; `search` finds the rest";
            return Err(Error::refused(message, hint));
        }
        let budget = self.tokens.unwrap_or(DEFAULT_TOKENS);
        let mut packet = packet::of(hub, &record, login, budget)?;
        // A fact may lie on a record that the caller may not read.
        if call.turn.is_none() && !packet.facts.is_empty() {
            let visible = subject::visible(call)?;
            let is_hidden =
                |fact: &mut Item| !visible.iter().any(|it| it.id.starts_with(&fact.hash));
            let count = packet.facts.extract_if(.., is_hidden).count();
            let why = "facts that you may not read".into();
            packet.withheld.extend((count > 0).then_some(Withheld { count, why }));
        }
        Ok(Given::Packet(packet.into()))
    }

    fn show(given: &Given) -> Option<String> {
        Some(match given {
            Given::Packet(packet) => packet.markdown(),
            Given::Passport(passport) => passport.markdown(),
        })
    }
}
