//! The tools `close` and `reopen`, which close a record and open it again.

use super::hold::LIFT;
use super::terminate::described;
use crate::review::control::Decision;
use crate::review::retire::{self, Retired};
use crate::tools::common::arguments::checked_note;
use crate::tools::common::names;
use crate::tools::common::prelude::*;

/// The resolutions that Fossil's ticket page offers for a ticket that is over.
const RESOLUTIONS: [&str; 11] = [
    "Fixed",
    "Rejected",
    "Workaround",
    "Unable_To_Reproduce",
    "Works_As_Designed",
    "External_Bug",
    "Not_A_Bug",
    "Duplicate",
    "Overcome_By_Events",
    "Drive_By_Patch",
    "Misconfiguration",
];

/// Drops a record's work: ends its turns, closes its branch and takes it out of the queue.
///
/// Uncommitted work is attached to the record as a patch. `reopen` undoes the rest.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Close {
    /// A record, or one of its check-ins.
    pub record: String,
    /// Why.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
    /// One of Fossil's, such as `Duplicate`. Default: `Rejected` if a check-in has not landed.
    pub resolution: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Closed {
    pub record: String,
    /// The workspaces on this node that were removed.
    pub removed: Vec<Retired>,
    /// Why a workspace was not removed.
    pub kept: Vec<String>,
}

fn resolution_named(name: &str) -> Result<&'static str> {
    let plain = name.trim().replace([' ', '-'], "_");
    RESOLUTIONS.into_iter().find(|it| it.eq_ignore_ascii_case(&plain)).ok_or_else(|| {
        let hint = format!("give one of {}", RESOLUTIONS.join(", "));
        Error::bad_input(format!("`{name}` is not a resolution"), hint)
    })
}

impl Tool for Close {
    const SPEC: Spec = Spec::new("close", HelpGroup::End, Need::CheckIn, Effect::Destroys)
        .everywhere()
        .words(&["record", "note"])
        .slow();
    type Output = Closed;

    fn run(self, call: &Call) -> Result<Closed> {
        let (hub, record) = (call.hub()?, names::record(call, &self.record)?);
        let (by, note) = (call.user()?, checked_note(&self.note)?);
        let resolution = self.resolution.as_deref().map(resolution_named).transpose()?;
        if hub.holds_on_hub()?.iter().any(|hold| hold.record == record.hash) {
            call.require_person(LIFT)?;
        }
        Decision { hub, by: &by, note: &note }.close(&record, resolution)?;
        let (removed, kept) = retire::all_after_closing(hub, &record)?;
        Ok(Closed { record: record.hash, removed, kept })
    }

    fn show(it: &Closed) -> Option<String> {
        let mut text = format!("Closed {}.\n", short(&it.record));
        text.extend(it.removed.iter().map(|it| format!("Removed {}", described(it))));
        text.extend(it.kept.iter().map(|why| format!("A workspace is kept: {why}\n")));
        Some(text)
    }
}

/// Opens a closed record again. Its agents go on, with whatever was written meanwhile.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Reopen {
    /// A record, or one of its check-ins.
    pub record: String,
    /// What is still to be done. Its agents take this as their next input.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Reopened {
    pub record: String,
}

impl Tool for Reopen {
    const SPEC: Spec = Spec::new("reopen", HelpGroup::End, Need::CheckIn, Effect::Writes)
        .everywhere()
        .words(&["record", "note"]);
    type Output = Reopened;

    fn run(self, call: &Call) -> Result<Reopened> {
        let (hub, record) = (call.hub()?, names::record(call, &self.record)?);
        let (by, note, name) = (call.user()?, checked_note(&self.note)?, short(&record.hash));
        if !record.closed {
            let hint = format!("if it is held, `ocx2 resume {name}` lifts that");
            return Err(Error::refused(format!("{name} is not closed"), hint));
        }
        call.require_person("reopen a record")?;
        Decision { hub, by: &by, note: &note }.reopen(&record)?;
        Ok(Reopened { record: record.hash })
    }

    fn show(it: &Reopened) -> Option<String> {
        Some(format!("Reopened {}.", short(&it.record)))
    }
}
