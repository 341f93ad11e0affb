//! Notes which check-ins are being landed now, and since when, so that `queue` can show it. The
//! note may be lost.

use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::hub::Hub;
use crate::node::process_folder::{ProcessFolder, ProcessLock};
use crate::review::candidate::Candidate;

const NOTE: &str = "checkins.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct UnderWay {
    pub checkins: Vec<String>,
    /// When the landing began, in Unix seconds.
    pub since: i64,
}

/// The note counts only while a process holds this folder, so one that a crash left says nothing.
fn folder(hub: &Hub) -> ProcessFolder {
    ProcessFolder(hub.folder.join("landing-under-way"))
}

impl UnderWay {
    /// Shows the landing in the queue until the result is dropped. It goes on even if it cannot be
    /// shown.
    pub(crate) fn show(&self, hub: &Hub) -> Option<ProcessLock> {
        let folder = folder(hub);
        files::make_folder(&folder.0).ok()?;
        files::write_cached(&folder.0.join(NOTE), self).ok()?;
        folder.take().ok()?
    }

    pub(crate) fn now(hub: &Hub) -> Option<Self> {
        let folder = folder(hub);
        folder.is_there().then(|| files::read_cached(&folder.0.join(NOTE)))?
    }

    /// What the queue says of a check-in that is part of it.
    pub(crate) fn said_of(
        &self,
        hub: &Hub,
        Candidate { checkin, into, .. }: &Candidate,
    ) -> Option<String> {
        let with = match self.checkins.len().saturating_sub(1) {
            0 => String::new(),
            others => format!(", together with {others} more"),
        };
        let said = format!("its landing in `{into}` has been under way for {}", self.duration(hub));
        self.checkins.contains(checkin).then(|| said + &with)
    }

    /// How long it has lasted, such as `2m 5s`.
    pub(crate) fn duration(&self, hub: &Hub) -> String {
        format!("{:#}", jiff::SignedDuration::from_secs((hub.now() - self.since).max(0)))
    }
}
