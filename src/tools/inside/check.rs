use ocx2_sandbox::Ending;
use schemars::JsonSchema;
use serde::Deserialize;

use super::waiting::meanwhile;
use crate::error::{Error, Kind, Result};
use crate::protocol::report::Check;
use crate::tools::{Call, Effect, Job, Need, Spec, Surface, Tool};
use crate::turn::site::describe;

/// Runs the project's check on the files as they are now.
///
/// It runs as it will when the turn ends: in a fresh sandbox, on a snapshot of the tree.
#[derive(Deserialize, JsonSchema)]
pub struct RunCheck {}

impl Tool for RunCheck {
    const SPEC: Spec = Spec::new("check", Job::Inside, Need::Nothing, Effect::Reads)
        .on(&[Surface::Gate])
        .everyday();
    type Output = Check;

    fn run(self, call: &Call) -> Result<Check> {
        let (turn, hub) = (call.turn()?, call.hub()?);
        let unnamed = || Error::unavailable("this run names no check", "do without it");
        let command = turn.site.run.closing.check.as_ref().ok_or_else(unnamed)?;
        // Waiting for a long check is not being idle.
        let checked = meanwhile(
            || turn.site.touch(),
            || turn.site.check(hub, &turn.snapshot(hub)?, command),
        )?;
        let mut check = checked.check;
        if !matches!(checked.ending, Ending::Exited(_)) {
            check.tail += &format!("\nThe check {}.", describe(&checked.ending));
        }
        Ok(check)
    }

    fn show(check: &Check) -> Option<String> {
        let word = if check.passed { "passed" } else { "failed" };
        Some(format!("{}\nThe check `{}` {word}.", check.tail, check.command).trim_start().into())
    }

    fn failure(check: &Check) -> Option<Kind> {
        (!check.passed).then_some(Kind::Failed)
    }
}
