//! What the queue tells a reviewer of an offered check-in, besides whom it waits for.

use ocx2_protocol::signal::{Landing, LandingOutcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::unattended::Offer;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::settings::Settings;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Review {
    /// The first line of what its agent said of it, in Markdown.
    pub summary: String,
    /// How its turn's check ended, such as `passed`.
    pub check: Option<&'static str>,
    /// How many more passing verdicts the hub asks for.
    missing_passes: usize,
    /// How its last landing ended, if that failed.
    setback: Option<LandingOutcome>,
    /// The branch that it would land in.
    pub into: String,
    /// What landing would change, for a caller who asks for `sizes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    #[serde(skip)]
    failed: Option<Landing>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Size {
    pub files: usize,
    /// The lines that it adds.
    pub added: u64,
    /// The lines that it removes.
    pub removed: u64,
}

impl Review {
    pub(crate) fn of(hub: &Hub, settings: &Settings, offer: &Offer, record: &str) -> Result<Self> {
        let checkin = &offer.candidate.checkin;
        let report = hub.report_of(record, checkin)?.map(|(_, report)| report).unwrap_or_default();
        let passes =
            hub.result_tags(checkin)?.iter().filter(|it| it.is_verdict() && it.passed).count();
        let failed = match offer.has_failed() {
            true => hub.landings_of(record, checkin)?.pop().map(|it| it.landing),
            false => None,
        };
        Ok(Self {
            check: report.check.as_ref().map(|check| check.ending()),
            summary: report.summary,
            missing_passes: (settings.passes as usize).saturating_sub(passes),
            setback: failed.as_ref().map(|it| it.outcome),
            into: offer.candidate.into.clone(),
            size: None,
            failed,
        })
    }

    /// Whether its landing met a conflict. Landing the same check-in again would meet the same one.
    pub(super) fn has_conflict(&self) -> bool {
        self.setback == Some(LandingOutcome::Conflict)
    }

    /// What became of its landing, and what its agent does about that.
    pub(super) fn why_sent_back(&self, login: &str) -> Option<String> {
        let Landing { into, files, outcome, .. } = self.failed.as_ref()?;
        let cause = match (outcome, &files[..]) {
            (LandingOutcome::Conflict, [only]) => format!("it conflicts with `{into}` in `{only}`"),
            (LandingOutcome::Conflict, _) => {
                format!("it conflicts with `{into}` in {} files", files.len())
            }
            (LandingOutcome::CheckFailed, _) => {
                format!("it fails the check once merged with `{into}`")
            }
            _ => return None,
        };
        Some(format!("{cause}, so it went back to `{login}`, who must offer a new check-in"))
    }
}
