//! The tool `follow`, which runs the process that follows the hub's upstream.

use crate::review::follow;
use crate::tools::common::prelude::*;

/// Runs the process that follows the hub's upstream.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Follow {
    /// Look once, and say what is wrong.
    #[serde(default)]
    pub once: bool,
}

impl Tool for Follow {
    const SPEC: Spec = Spec::new("follow", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let hub = call.open_hub()?;
        hub.require_own_file()?;
        if !self.once {
            return follow::run(hub).map(|()| Nothing {});
        }
        let settings = hub.settings()?;
        follow::look_at_git(&hub, &settings).and(follow::look_at_forge(&hub, &settings))?;
        Ok(Nothing {})
    }
}
