//! `auto`: the hub's checks and verdicts, as evidence for choosing a runner.

use ocx2_runners::Runner;
use ocx2_runners::auto::{self, Arm};

use super::known;
use crate::base::error::{Error, Result};
use crate::hub::Hub;

/// One of the usable runners, and why.
pub(super) fn choose(hub: &Hub, template: &str, login: &str) -> Result<(Runner, String)> {
    let runners = known::usable(hub, login)?;
    let arm = |runner: &Runner| -> Result<Arm> {
        let results = hub.runner_results(template, &runner.name)?;
        Ok(Arm { name: runner.name.clone(), results })
    };
    let arms: Vec<_> = runners.iter().map(arm).collect::<Result<_>>()?;
    let choice = getrandom::u64().ok().and_then(|seed| auto::choose(&arms, seed));
    let chosen = choice.and_then(|choice| {
        Some((runners.into_iter().find(|runner| runner.name == choice.name)?, choice.why))
    });
    chosen.ok_or_else(|| Error::unavailable("no runner could be drawn", "name one"))
}
