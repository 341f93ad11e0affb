//! The tool `follow`, which runs the process that follows the hub's upstream.

use crate::hub::holds::Hold;
use crate::review::follow;
use crate::tools::common::prelude::*;

/// Runs the process that follows the hub's upstream.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Follow {
    /// Look once, and say what is wrong.
    #[serde(default)]
    pub once: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Looked {
    /// The hold on the hub that kept commits from being imported.
    pub hold: Option<Hold>,
}

impl Tool for Follow {
    const SPEC: Spec = Spec::new("follow", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Looked;

    fn run(self, call: &Call) -> Result<Looked> {
        let hub = call.open_hub()?;
        hub.require_own_file()?;
        if !self.once {
            return follow::run(hub).map(|()| Looked { hold: None });
        }
        let settings = hub.settings()?;
        follow::look_at_git(&hub, &settings).and(follow::look_at_forge(&hub, &settings))?;
        Ok(Looked { hold: hub.holds_on_hub()?.pop() })
    }

    fn show(looked: &Looked) -> Option<String> {
        let said = |hold: &Hold| format!("No commit is imported. {}", hold.refusal().explained());
        Some(looked.hold.as_ref().map(said).unwrap_or_default())
    }
}
