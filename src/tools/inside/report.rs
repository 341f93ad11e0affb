//! The tool `report`, which sets a turn's answer.

use crate::base::threads::locked;
use crate::tools::common::arguments::require_words;
use crate::tools::common::prelude::*;

/// Sets the answer that is posted when this turn ends.
#[derive(Deserialize, JsonSchema)]
pub struct SetReport {
    /// Markdown, for people.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Set {
    pub record: String,
    pub login: String,
}

impl Tool for SetReport {
    const SPEC: Spec = Spec::new("report", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(&[Surface::Gate])
        .everyday()
        .words(&["text"])
        .for_small_models()
        .for_helpers();
    type Output = Set;

    fn run(self, call: &Call) -> Result<Set> {
        require_words(&self.text, "text", "say what you did or found")?;
        let turn = call.turn()?;
        *locked(&turn.answer) = Some(self.text);
        Ok(Set { record: turn.record.hash.clone(), login: turn.unit.login.clone() })
    }

    fn show(_: &Set) -> Option<String> {
        Some("It is posted when the turn ends.".into())
    }
}
