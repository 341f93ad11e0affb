use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::node::place::Place;
use crate::node::presence::wait_until;
use crate::node::{dispatch, session};
use crate::protocol::signal::Signal;
use crate::tools::see::units::UnitView;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// How long a session has to close its turn before it is ended.
const GRACE: Duration = Duration::from_secs(10);

/// Ends a unit's turn and session. Its tree is kept, and its inputs wait for `restart`.
#[derive(Deserialize, JsonSchema)]
pub struct Stop {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
}

impl Tool for Stop {
    const SPEC: Spec = Spec::new("stop", Job::Work, Need::CheckIn, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["record", "login"]);
    type Output = UnitView;

    fn run(self, call: &Call) -> Result<UnitView> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        if !hub.require_unit(&record.hash, &self.login)?.stopped {
            let text = format!("Stopped `{}`.", self.login);
            hub.say(&call.user()?, &record, &text, &Signal::Stop { login: self.login.clone() })?;
        }
        dispatch::nudge(hub, &record.hash)?;
        let presence = Place::of(hub, &record.hash, &self.login).session();
        if !(presence.poke() && wait_until(GRACE, || !presence.is_there())) {
            session::end(hub, &record.hash, &self.login)?;
        }
        hub.refresh()?;
        UnitView::of(hub, &hub.require_unit(&record.hash, &self.login)?)
    }
}

/// Lifts a stop or a pause, and gives the unit a new session.
#[derive(Deserialize, JsonSchema)]
pub struct Restart {
    /// A hash prefix or a URL.
    pub record: String,
    /// The unit's login.
    pub login: String,
}

impl Tool for Restart {
    const SPEC: Spec = Spec::new("restart", Job::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "login"]);
    type Output = UnitView;

    fn run(self, call: &Call) -> Result<UnitView> {
        let (hub, record) = (call.hub()?, call.writable_record(&self.record)?);
        let unit = hub.require_unit(&record.hash, &self.login)?;
        if record.closed {
            return Err(Error::refused(
                "the ticket is closed, so no agent works on it",
                "reopen it first",
            ));
        }
        if unit.terminated || unit.run().is_none() {
            return Err(Error::refused(
                format!("`{}` has no run to go on with", self.login),
                "post one with `ocx2 start`",
            ));
        }
        session::end(hub, &record.hash, &self.login)?;
        if unit.stopped || unit.stalled || unit.paused_until.is_some() {
            let text = format!("Restarted `{}`.", self.login);
            hub.say(&call.user()?, &record, &text, &Signal::Restart { login: self.login.clone() })?;
        }
        if hub.knows_senders() && hub.is_mine(&unit) {
            session::start(hub, &record.hash, &self.login)?;
        }
        dispatch::nudge(hub, &record.hash)?;
        UnitView::of(hub, &hub.require_unit(&record.hash, &self.login)?)
    }
}
