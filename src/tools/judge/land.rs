//! The tools `land` and `lander`, which merge, check and commit check-ins.

use ocx2_protocol::escape;
use ocx2_protocol::signal::{Landing, LandingOutcome};

use crate::git::clone::pull_line;
use crate::hub::push::Push;
use crate::review::candidate::Candidate;
use crate::review::lander::{land_all, start_lander};
use crate::review::landing::commit::STAYS_OPEN;
use crate::review::landing::{Attempt, LandingResult, batch, tidy_up};
use crate::tools::common::names;
use crate::tools::common::prelude::*;

/// Merges a check-in, checks the merged tree, commits that tree and closes the ticket.
///
/// Exit code 1 means that the merge conflicts or is red, and has gone back to its agent.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Land {
    /// A hash prefix, a branch for its tip, or a record for its newest check-in.
    pub checkin: String,
    /// The branch to advance. Default: the one that its agent proposed, or the one that it started from.
    pub into: Option<String>,
    /// Put it in line and return at once; its record then says what came of it.
    #[serde(default)]
    pub background: bool,
    /// `FIELD=JSON` for the check's run, as in `limits.seconds=60`.
    #[serde(default)]
    pub set: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Landed {
    #[serde(flatten)]
    pub landing: Landing,
    pub record: Option<String>,
    /// The entry, as posted.
    pub text: String,
    /// Why a workspace was not freed.
    pub kept: Vec<String>,
    /// In a project from git: the command that brings the main branch to your clone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull: Option<String>,
}

impl Tool for Land {
    const SPEC: Spec = Spec::new("land", HelpGroup::Judge, Need::CheckIn, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["checkin"])
        .terminal_only(&["set"])
        .slow()
        .on_first_page();
    type Output = Landed;

    fn run(self, call: &Call) -> Result<Landed> {
        let (hub, by) = (call.hub()?, call.user()?);
        if !self.set.is_empty() {
            call.require_need(Need::Trusted)?;
        }
        let checkin = names::checkin(call, &self.checkin)?;
        let candidate = Candidate::new(hub, checkin, self.into)?;
        let record = candidate.unit.as_ref().map(|unit| unit.record.clone());
        let attempt = Attempt::new(hub, &candidate, &by)?;
        hub.require_autonomy(&by, "land")?;
        call.require_person("land")?;
        // Only a check-in on an open record can wait in the lander's line, and `--set` is not kept
        // there.
        let is_open = record.as_ref().map(|it| hub.is_closed(it)).transpose()? == Some(false);
        if !is_open {
            // Its landing may have been killed before it freed the workspace.
            tidy_up(hub, &[])?;
        }
        candidate.ready(hub)?;
        let LandingResult { landing, text } = match self.background {
            true if !self.set.is_empty() => {
                return Err(Error::bad_input("`--set` excludes `--background`", "leave one out"));
            }
            true if is_open => {
                let text = format!("In line to land: {}.", attempt.subject());
                let queued = attempt.landing(LandingOutcome::Queued);
                let told = attempt.tell(Push::from(&by), text, queued)?;
                start_lander(hub).map(|_| told)?
            }
            _ => {
                call.progress(&format!("Merging {} and checking it.", short(&candidate.checkin)));
                batch::land_one(&attempt, &self.set)?
            }
        };
        let records = record.as_deref();
        let kept =
            if landing.landed.is_some() { tidy_up(hub, records.as_slice())? } else { vec![] };
        let is_on_main = landing.landed.is_some() && landing.into == hub.repo.main_branch()?;
        let pull = pull_line(hub)?.filter(|_| is_on_main);
        Ok(Landed { landing, record, text, kept, pull })
    }

    fn show(it: &Landed) -> Option<String> {
        let Landing { checkin, into, landed, .. } = &it.landing;
        let said = match landed {
            Some(landed) => {
                let rest = it.text.rfind(STAYS_OPEN).map_or("", |at| &it.text[at..]);
                let pull = it.pull.as_ref().map(|line| format!("\nIn your clone: {line}"));
                let pull = pull.unwrap_or_default();
                format!("Landed {} in `{into}` as {}.{rest}{pull}", short(checkin), short(landed))
            }
            None => escape::as_written(&it.text),
        };
        Some(it.kept.iter().fold(said, |said, why| format!("{said}\nA workspace is kept: {why}")))
    }

    fn failure(it: &Landed) -> Option<Kind> {
        let is_good = matches!(it.landing.outcome, LandingOutcome::Landed | LandingOutcome::Queued);
        (!is_good).then_some(Kind::Failed)
    }
}

/// Lands every check-in that is due, and ends. This process is the lander.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunLander {}

impl Tool for RunLander {
    const SPEC: Spec = Spec::new("lander", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        land_all(call.open_hub()?).map(|()| Nothing {})
    }
}
