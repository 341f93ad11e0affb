//! The tool `follow`, which runs the process that follows the hub's upstream.

use crate::review::follow;
use crate::tools::common::prelude::*;

/// Is the process that follows the hub's upstream.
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

/// The git repository that was named and its secret, or else those that the hub follows.
pub(super) fn named_or_followed(
    hub: &Hub,
    named: Option<String>,
    secret: Option<String>,
) -> Result<(Option<String>, Option<String>)> {
    let settings = hub.settings()?;
    Ok(match named.is_none() && settings.follow.is_some() {
        true => (settings.follow, secret.or(settings.follow_secret)),
        false => (named, secret),
    })
}
