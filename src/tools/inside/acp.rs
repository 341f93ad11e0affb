//! The process of each runner whose agent speaks the Agent Client Protocol.

use std::io::Read;

use ocx2_protocol::values::TREE;
use ocx2_runners::acp::{self, Options};

use super::agent::{Agent, Ended};
use crate::tools::common::prelude::*;

/// Takes a turn with an agent that speaks the Agent Client Protocol: a prompt in, JSON lines out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Acp {
    /// The agent's session to carry on.
    pub conversation: Option<String>,
    /// The agent's program and its arguments.
    pub command: Vec<String>,
}

impl Tool for Acp {
    const SPEC: Spec =
        Spec::new("acp", HelpGroup::Plumbing, Need::Nothing, Effect::Writes).on(&[Surface::Inside]);
    type Output = Ended;

    fn run(self, _: &Call) -> Result<Ended> {
        let Self { command, conversation } = self;
        let options =
            Options { command, conversation, root: TREE.into(), tools: std::env::current_exe()? };
        let mut prompt = Vec::new();
        std::io::stdin().read_to_end(&mut prompt)?;
        let prompt = String::from_utf8_lossy(&prompt);
        Ok(Ended { answered: acp::run(&options, &prompt, &mut std::io::stdout()) })
    }

    fn show(ended: &Ended) -> Option<String> {
        Agent::show(ended)
    }

    fn failure(ended: &Ended) -> Option<Kind> {
        Agent::failure(ended)
    }
}
