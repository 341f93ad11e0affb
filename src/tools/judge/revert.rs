//! The tool `revert`, which takes a landing out again.

use ocx2_protocol::signal::Landing;
use ocx2_protocol::{NOTE_CHARACTERS, escape};

use crate::review::landing::LandingResult;
use crate::review::landing::revert::revert;
use crate::tools::common::names;
use crate::tools::common::prelude::*;

/// Undoes one landing, keeps later work, and reopens the ticket with your note.
///
/// Exit code 1 means that this conflicts or is red, and that the record's agent is asked to do it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Revert {
    /// A record for its newest landing, or a check-in that has landed.
    pub record: String,
    /// Why.
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Reverted {
    #[serde(flatten)]
    pub landing: Landing,
    pub record: String,
    /// The entry, as posted.
    pub text: String,
}

impl Tool for Revert {
    const SPEC: Spec = Spec::new("revert", HelpGroup::Judge, Need::CheckIn, Effect::Writes)
        .everywhere()
        .words(&["record", "note"])
        .slow();
    type Output = Reverted;

    fn run(self, call: &Call) -> Result<Reverted> {
        let (hub, by, note) = (call.hub()?, call.user()?, escape::printable(self.note.trim()));
        if !(1..=NOTE_CHARACTERS).contains(&note.chars().count()) {
            let message = format!("a revert needs a note of at most {NOTE_CHARACTERS} characters");
            return Err(Error::bad_input(message, "say what is wrong with the change"));
        }
        let record = names::record(call, &self.record)?;
        hub.require_autonomy(&by, "revert")?;
        call.require_person("revert")?;
        let checkin = hub.repo.resolve_checkin(self.record.trim()).ok();
        let LandingResult { landing, text } = revert(hub, &record, checkin.as_deref(), &by, &note)?;
        Ok(Reverted { landing, record: record.hash, text })
    }

    fn show(it: &Reverted) -> Option<String> {
        let Landing { into, landed: Some(revert), reverts: Some(merge), .. } = &it.landing else {
            return Some(escape::as_written(&it.text));
        };
        let (merge, revert, record) = (short(merge), short(revert), short(&it.record));
        Some(format!(
            "Reverted {merge} in `{into}` as {revert}.\n\
             To have its agent try again: ocx2 post {record} TEXT"
        ))
    }

    fn failure(it: &Reverted) -> Option<Kind> {
        it.landing.landed.is_none().then_some(Kind::Failed)
    }
}
