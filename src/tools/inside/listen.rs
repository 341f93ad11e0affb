//! The tool `listen`, which makes a unit follow another record.

use ocx2_protocol::escape;
use ocx2_protocol::signal::Signal;

use crate::tools::common::prelude::*;

const PER_UNIT: usize = 32;

/// Has an agent follow another record, so that people's later entries there are its inputs too.
#[derive(Deserialize, JsonSchema)]
pub struct Listen {
    /// A hash prefix or a URL.
    pub record: String,
    /// Follow it no longer.
    #[serde(default)]
    pub stop: bool,
    /// Outside a sandbox: the record of the unit that is to listen.
    pub on: Option<String>,
    /// Outside a sandbox: that unit's login.
    pub login: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listening {
    pub record: String,
    pub login: String,
    /// The other records that the unit now follows.
    pub listens: Vec<String>,
}

impl Tool for Listen {
    const SPEC: Spec = Spec::new("listen", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(&[Surface::Gate, Surface::Terminal])
        .words(&["record"]);
    type Output = Listening;

    fn run(self, call: &Call) -> Result<Listening> {
        let (own, login) = match (call.turn, self.on, self.login) {
            (Some(turn), None, None) => (turn.record.clone(), turn.unit.login.clone()),
            (Some(_), ..) => {
                return Err(Error::refused(
                    "an agent can make only its own unit follow a record",
                    "name just the record",
                ));
            }
            (None, Some(on), Some(login)) => {
                call.require_need(Need::Trusted)?;
                (call.writable_record(&on)?, login)
            }
            (None, ..) => {
                let hint = "name one with `--on RECORD --login LOGIN`";
                return Err(Error::bad_input("no unit is named to follow the record", hint));
            }
        };
        let (hub, other) = (call.hub()?, call.record(&self.record)?.hash);
        if other == own.hash {
            return Err(Error::bad_input("that is the unit's own record", "name another"));
        }
        let listens = hub.require_unit(&own.hash, &login)?.listens;
        if listens.contains(&other) == self.stop {
            if !self.stop && listens.len() >= PER_UNIT {
                let message = format!("a unit may follow {PER_UNIT} records");
                return Err(Error::refused(message, "drop one with `--stop`"));
            }
            let verb = if self.stop { "no longer follows" } else { "now follows" };
            let text = format!("`{login}` {verb} {}.", escape::link(&other));
            let said = Signal::Listen { login: login.clone(), record: other, stop: self.stop };
            hub.say(&call.user()?, &own, &text, &said)?;
        }
        let listens = hub.require_unit(&own.hash, &login)?.listens;
        Ok(Listening { record: own.hash, login, listens })
    }
}
