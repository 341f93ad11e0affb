//! The tools `stop` and `restart`, which stop a unit and start it again.

use std::time::Duration;

use ocx2_protocol::signal::Signal;

use crate::base::threads::wait_until;
use crate::hub::unit_folder::UnitFolder;
use crate::session::{self, asked};
use crate::tools::common::asking;
use crate::tools::common::prelude::*;
use crate::tools::common::views::UnitView;

/// How long a session has to close its turn before it is ended.
const GRACE: Duration = Duration::from_secs(10);

/// Ends a unit's turn and session. Its tree is kept, and its inputs wait for `restart`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Stop {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
}

impl Tool for Stop {
    const SPEC: Spec = Spec::new("stop", HelpGroup::Work, Need::CheckIn, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["record", "login"])
        .slow()
        .on_first_page();
    type Output = UnitView;

    fn run(self, call: &Call) -> Result<UnitView> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        if !hub.require_unit(&record.hash, &self.login)?.stopped {
            let text = format!("Stopped `{}`.", self.login);
            hub.say(&call.user()?, &record, &text, &Signal::Stop { login: self.login.clone() })?;
        }
        asked::nudge(hub, &record.hash)?;
        let process_folder = UnitFolder::of(hub, &record.hash, &self.login).session();
        if !(process_folder.poke() && wait_until(GRACE, || !process_folder.is_there())) {
            session::end(hub, &record.hash, &self.login)?;
        }
        hub.refresh()?;
        UnitView::of(hub, &hub.require_unit(&record.hash, &self.login)?)
    }
}

/// Lifts a stop or a pause, and gives the unit a new session.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Restart {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
}

impl Tool for Restart {
    const SPEC: Spec = Spec::new("restart", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "login"]);
    type Output = UnitView;

    fn run(self, call: &Call) -> Result<UnitView> {
        let (hub, record) = (call.hub()?, asking::on_record(call, &self.record)?.record);
        let unit = hub.require_unit(&record.hash, &self.login)?;
        if unit.terminated || unit.run().is_none() {
            return Err(Error::refused(
                format!("`{}` has no run to go on with", self.login),
                "post one with `ocx2 start RECORD LOGIN`",
            ));
        }
        let was_working = UnitFolder::of(hub, &record.hash, &self.login).is_working();
        session::end(hub, &record.hash, &self.login)?;
        if was_working || unit.stopped || unit.stalled || unit.paused_until.is_some() {
            let cut = if was_working { ", which cut its turn off" } else { "" };
            let text = format!("Restarted `{}`{cut}.", self.login);
            hub.say(&call.user()?, &record, &text, &Signal::Restart { login: self.login.clone() })?;
        }
        if hub.knows_senders() && hub.is_mine(&unit) {
            session::start(hub, &record.hash, &self.login)?;
        }
        asked::nudge(hub, &record.hash)?;
        UnitView::of(hub, &hub.require_unit(&record.hash, &self.login)?)
    }
}
