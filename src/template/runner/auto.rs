//! `auto`: the hub's checks and verdicts, as evidence for choosing a runner.

use ocx2_runners::Runner;
use ocx2_runners::auto::{self, Arm};

use super::known;
use crate::base::error::{Error, Result};
use crate::hub::Hub;

/// Newest first. A commit passes unless the last word of a reviewer or of CI on it is a fail.
/// A turn that only answered, was paused, cut off or refused, or ran a person's own command, says
/// nothing of its runner.
const RESULTS: &str = "
    SELECT outcome = 'committed' AND NOT EXISTS (
      SELECT 1 FROM mark WHERE checkin = turn.checkin AND NOT passed AND seq = (
        SELECT max(seq) FROM mark AS same
        WHERE (same.checkin, same.name, same.sender) = (mark.checkin, mark.name, mark.sender)))
    FROM turn WHERE template = ?1 AND runner = ?2
      AND outcome IN ('committed', 'check-failed', 'failed', 'over-limit')
      AND (SELECT message ->> 'command' FROM entry WHERE hash = turn.entry) IS NULL
    ORDER BY seq DESC LIMIT 200";

/// One of the usable runners, and why.
pub fn choose(hub: &Hub, template: &str, login: &str) -> Result<(Runner, String)> {
    let runners = known::usable(hub, login)?;
    let arm = |runner: &Runner| -> Result<Arm> {
        let mut results = hub.rows(RESULTS, [template, &runner.name], |row| row.get(0))?;
        results.reverse();
        Ok(Arm { name: runner.name.clone(), results })
    };
    let arms: Vec<_> = runners.iter().map(arm).collect::<Result<_>>()?;
    let choice = getrandom::u64().ok().and_then(|seed| auto::choose(&arms, seed));
    let chosen = choice.and_then(|choice| {
        Some((runners.into_iter().find(|runner| runner.name == choice.name)?, choice.why))
    });
    chosen.ok_or_else(|| Error::unavailable("no runner could be drawn", "name one"))
}
