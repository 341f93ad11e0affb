//! A lasting fault that keeps this node from working on one unit. It is reported on that unit: in a
//! note that `queue`, `standing` and `wait` read, and once in an entry on the unit's record.

use std::fs;
use std::path::PathBuf;

use ocx2_protocol::escape;
use ocx2_protocol::run::Names;
use ocx2_protocol::signal::Signal;

use crate::base::backoff::Backoff;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::node::process_folder::ProcessFolder;

/// Failures in a row after which a fault no longer counts as a short one.
const LASTING: u32 = 3;
const OPENING: &str = "The node cannot work on this just now, and keeps trying.";

pub(crate) struct Trouble {
    /// The note's file. It lies outside the process's own folder, which may be what is wrong.
    note: PathBuf,
    /// A record and a login. The lander's trouble has none, and `queue` shows it on everything that
    /// waits to land.
    unit: Option<(String, String)>,
    /// The processes that keep trying. Once they are gone, the note is out of date.
    triers: Vec<ProcessFolder>,
}

/// Why a process keeps ending, by the error at the end of its log.
pub(crate) fn last_words(process: &ProcessFolder) -> Error {
    let text = String::from_utf8_lossy(&fs::read(process.log()).unwrap_or_default()).into_owned();
    match text.trim_end().rsplit_once("ocx2: ").and_then(|(_, said)| said.split_once("\nNext: ")) {
        Some((message, hint)) if !hint.contains('\n') => Error::unavailable(message, hint),
        _ => {
            let hint = format!("read {}", process.log().display());
            Error::unavailable("its process keeps dying", hint)
        }
    }
}

impl Trouble {
    pub(crate) fn of(hub: &Hub, record: &str, login: &str) -> Self {
        let note = hub.folder.join(format!("trouble-{record}-{login}.json"));
        let triers = vec![hub.dispatcher(), UnitFolder::of(hub, record, login).session()];
        Self { note, unit: Some((record.into(), login.into())), triers }
    }

    pub(crate) fn of_lander(hub: &Hub) -> Self {
        let note = hub.folder.join("trouble-lander.json");
        Self { note, unit: None, triers: vec![hub.dispatcher()] }
    }

    /// The fault and its next step, while it lasts.
    pub(crate) fn read(&self) -> Option<String> {
        let error: Error = files::read_cached(&self.note)?;
        let said = format!("the node cannot work on it, and keeps trying: {}", error.explained());
        self.triers.iter().any(ProcessFolder::is_there).then_some(said)
    }

    pub(crate) fn clear(&self) {
        let _ = fs::remove_file(&self.note);
    }

    /// Reports the fault on the unit, if it has lasted. The fault may itself prevent the note or
    /// the entry, so neither depends on the other.
    pub(crate) fn report(&self, error: &Error, tries: &Backoff, hub: impl FnOnce() -> Result<Hub>) {
        if tries.failures < LASTING {
            return;
        }
        let noted = files::write_cached(&self.note, error);
        let posted = match self.unit.as_ref().filter(|_| tries.failures == LASTING) {
            Some((record, login)) => hub().and_then(|hub| post(&hub, record, login, error)),
            None => Ok(()),
        };
        if let Err(why) = noted.and(posted) {
            tracing::warn!("the fault could not be reported on the unit's record: {why}");
        }
    }
}

/// Posts a note to nobody, so that no agent takes it as an input.
fn post(hub: &Hub, record: &str, login: &str, error: &Error) -> Result<()> {
    hub.refresh()?;
    let newest = hub.newest_from(record, login)?;
    if newest.map(|it| hub.text(&it.hash)).transpose()?.is_some_and(|it| it.starts_with(OPENING)) {
        return Ok(());
    }
    let text = format!("{OPENING} {}", escape::markdown(&error.explained()));
    let note = Signal::Note { to: Names::default() };
    hub.say(login, &hub.record(record)?, &text, &note).map(drop)
}
