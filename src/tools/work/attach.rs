//! The tool `attach`, which joins a turn's live output.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::relay::{Keys, relay};
use crate::confine::live;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::tools::common::prelude::*;

/// How long a unit that is due may be without a session, before this command stops waiting.
const UNATTENDED: Duration = Duration::from_secs(5);

/// Joins a run's terminal, with its recent output. Ctrl-\ detaches, and the run goes on.
///
/// Several may join at once; the terminal has the size of whoever joined or resized last.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Attach {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
    /// Only watch: send no keys, and leave the size alone.
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Attached {
    pub record: String,
    pub login: String,
    /// False if it was the turn that ended.
    pub detached: bool,
}

impl Attached {
    pub(crate) fn show(&self) -> String {
        let (record, login) = (short(&self.record), &self.login);
        if self.detached {
            format!("Detached. `ocx2 attach {record} {login}` joins it again.")
        } else {
            format!("The turn has ended. `ocx2 wait {record}` prints its report.")
        }
    }
}

impl Tool for Attach {
    const SPEC: Spec = Spec::new("attach", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .words(&["record", "login"])
        .on_first_page();
    type Output = Attached;

    fn run(self, call: &Call) -> Result<Attached> {
        let (hub, record) = (call.hub()?, call.record(&self.record)?.hash);
        let unit = hub.require_unit(&record, &self.login)?;
        if let Some(run) = unit.run() {
            if !run.process.terminal {
                return Err(Error::bad_input(
                    format!("the run of `{}` has no `process.terminal`", self.login),
                    "follow it with `ocx2 watch RECORD`, or get a shell there with `ocx2 run MESSAGE --shell`",
                ));
            }
            if !hub.is_addressed(&run.node) {
                let message = format!("its terminal is on the node {}", run.node.0.join(" or "));
                return Err(Error::unavailable(message, "run `ocx2 attach RECORD LOGIN` there"));
            }
        }
        let feed = connect(hub, &record, &self.login)?;
        join(call, feed, &record, &self.login, self.read_only)
    }

    fn show(attached: &Attached) -> Option<String> {
        Some(attached.show())
    }
}

pub(crate) fn join(
    call: &Call,
    feed: UnixStream,
    record: &str,
    login: &str,
    read_only: bool,
) -> Result<Attached> {
    call.progress("Ctrl-\\ detaches.");
    let detached = relay(feed, if read_only { Keys::Watched } else { Keys::Joined }, call.is_json)?;
    Ok(Attached { record: record.into(), login: login.into(), detached })
}

/// The feed of the turn that is under way, or of one that is about to be.
fn connect(hub: &Hub, record: &str, login: &str) -> Result<UnixStream> {
    let (unit_folder, mut attended) = (UnitFolder::of(hub, record, login), Instant::now());
    loop {
        if let Ok(feed) = unit_folder.connect(live::SOCKET) {
            return Ok(feed);
        }
        hub.refresh()?;
        let (unit, record) = (hub.require_unit(record, login)?, short(record));
        let (why, hint) = match hub.wait_reason(&unit)? {
            _ if unit_folder.is_working() => Default::default(),
            None if attended.elapsed() < UNATTENDED => Default::default(),
            None => ("it has no session".into(), format!("run `ocx2 restart {record} {login}`")),
            Some(reason @ WaitReason::Manual) => {
                (reason.to_string(), format!("run `ocx2 run {record}`"))
            }
            Some(reason) => (
                reason.to_string(),
                format!("see `ocx2 standing {record}`; `ocx2 run {record}` starts it again"),
            ),
        };
        if !why.is_empty() {
            return Err(Error::unavailable(
                format!("`{login}` has no process running: {why}"),
                hint,
            ));
        }
        if unit_folder.session().is_there() {
            attended = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
