//! The tool `handoff`, which gives a subtask to a helper.

use crate::tools::common::arguments::require_words;
use crate::tools::common::prelude::*;
use crate::turn::handoff::Returned;

/// Gives a small, self-contained subtask to a helper, and waits for its answer.
///
/// The helper works in your tree under its own login, with the tools that the run grants it.
#[derive(Deserialize, JsonSchema)]
pub struct Handoff {
    /// All that the helper needs to know; it sees nothing of the thread.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// The helper's login. Default: the run's only one.
    pub to: Option<String>,
}

impl Tool for Handoff {
    const SPEC: Spec = Spec::new("handoff", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(&[Surface::Gate])
        .everyday()
        .words(&["text"])
        .for_small_models();
    type Output = Returned;

    fn run(self, call: &Call) -> Result<Returned> {
        require_words(&self.text, "text", "say what the helper is to do")?;
        call.turn()?.hand_off(call.hub()?, self.to.as_deref(), &self.text)
    }

    fn show(returned: &Returned) -> Option<String> {
        let files = Some(returned.files.join(", ")).filter(|files| !files.is_empty());
        let changed = files.map(|files| format!("\n\nChanged: {files}")).unwrap_or_default();
        Some(format!("{}{changed}", returned.text.trim_end()))
    }

    fn failure(returned: &Returned) -> Option<Kind> {
        (!returned.outcome.is_good()).then_some(Kind::Failed)
    }
}
