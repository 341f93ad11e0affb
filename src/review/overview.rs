//! What the queue tells a reviewer of an offered check-in, besides whom it waits for.

use ocx2_protocol::signal::{Landing, LandingOutcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Review {
    /// The first line of what its agent said of it, in Markdown.
    pub summary: String,
    /// How its turn's check ended, such as `passed`.
    pub check: Option<&'static str>,
    /// How many more passing verdicts the hub asks for.
    pub(super) missing_passes: usize,
    /// How its last landing ended, if that failed.
    pub(super) setback: Option<LandingOutcome>,
    /// The branch that it would land in.
    pub into: String,
    /// What landing would change, for a caller who asks for `sizes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Size {
    pub files: usize,
    /// The lines that it adds.
    pub added: u64,
    /// The lines that it removes.
    pub removed: u64,
}

/// What became of a failed landing, if it went back to the agent `login`.
pub(super) fn why_sent_back(failed: &Landing, login: &str) -> Option<String> {
    let into = &failed.into;
    let cause = match (failed.outcome, &failed.files[..]) {
        (LandingOutcome::Conflict, [only]) => format!("conflicts with `{into}` in `{only}`"),
        (LandingOutcome::Conflict, all) => {
            format!("conflicts with `{into}` in {} files", all.len())
        }
        (LandingOutcome::CheckFailed, _) => format!("fails the check once merged with `{into}`"),
        _ => return None,
    };
    Some(format!("it {cause}, so it went back to `{login}`, who must offer a new check-in"))
}
