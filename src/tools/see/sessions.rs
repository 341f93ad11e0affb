//! The tool `sessions`, which shows this node's processes.

use std::io::{Read, Seek, SeekFrom};

use ocx2_protocol::escape::printable;

use super::units::Units;
use crate::hub::unit_folder::UnitFolder;
use crate::node::process_folder::ProcessFolder;
use crate::tools::common::prelude::*;
use crate::tools::common::views::UnitView;

const TAIL_BYTES: u64 = 4_000;

/// Shows this node's processes: each one's state, its release and the end of its log.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Sessions {
    /// The most units to look at. Default: 200.
    pub limit: Option<u32>,
    /// How many to skip.
    pub offset: u32,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Processes {
    /// The dispatcher, the server and the lander, then the units that have a folder here.
    pub sessions: Vec<Session>,
    /// The `offset` of the next page, if there is one.
    pub next: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Session {
    pub record: Option<String>,
    pub login: Option<String>,
    pub state: String,
    pub pid: Option<i32>,
    /// The id of the release that it runs, or `installed`.
    pub release: Option<String>,
    pub title: String,
    pub log: String,
}

fn tail(process_folder: &ProcessFolder) -> std::io::Result<String> {
    let (mut log, mut bytes) = (std::fs::File::open(process_folder.log())?, Vec::new());
    let start = log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    log.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    // Half a line could hold half a secret, which redaction would not know.
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').skip(usize::from(start > 0));
    Ok(printable(&String::from_utf8_lossy(&lines.collect::<Vec<_>>().concat())))
}

impl Tool for Sessions {
    const SPEC: Spec =
        Spec::new("sessions", HelpGroup::See, Need::Admin, Effect::Reads).everywhere();
    type Output = Processes;

    fn run(self, call: &Call) -> Result<Processes> {
        let hub = call.hub()?;
        let redactor = hub.node.redactor(Vec::new())?;
        let releases = hub.node.folder.join("releases");
        let process = |process_folder: ProcessFolder, title: &str, if_absent: &str| {
            let info = process_folder.info();
            let mut log = redactor.text(&tail(&process_folder).unwrap_or_default());
            if call.surface != Surface::Terminal {
                log = ocx2_cgi::without_paths(&log);
            }
            let release = info.as_ref().map(|info| {
                let folder = info.program.strip_prefix(&releases).ok().and_then(|it| it.parent());
                folder.and_then(|it| it.file_name()?.to_str()).unwrap_or("installed").into()
            });
            let state = if info.is_some() { "running" } else { if_absent }.into();
            let pid = info.and_then(|info| info.pid);
            Session { record: None, login: None, state, pid, release, title: title.into(), log }
        };
        let mut sessions = Vec::new();
        if self.offset == 0 {
            sessions.push(process(hub.dispatcher(), "Dispatcher", "down"));
            sessions.push(process(hub.server(), "Server", "down"));
            // The lander runs only while something is due.
            sessions.push(process(hub.lander(), "Lander", "idle"));
        }
        let listed = Units { limit: self.limit, offset: self.offset }.run(call)?;
        for UnitView { record, login, state, title, .. } in listed.units {
            let unit_folder = UnitFolder::of(hub, &record, &login);
            if unit_folder.0.exists() {
                let own = process(unit_folder.session(), &title, &state);
                sessions.push(Session { record: Some(record), login: Some(login), state, ..own });
            }
        }
        Ok(Processes { sessions, next: listed.next })
    }
}
