//! Decides what is tried again without a person: a check-in that a reviewer or CI could not judge,
//! and work that was held up because its base was red.

use serde::{Deserialize, Serialize};

use super::fold::{Event, Rank};
use super::report::{Outcome, Report};
use super::unit::{Input, InputKind, Unit};

const FIRST_DELAY_SECONDS: i64 = 5;
/// How long after its first failure a reviewer or CI is still offered a check-in.
const PATIENCE_SECONDS: i64 = 3_600;
/// How often a red on one check-in is run again because its agent answered it with no change.
pub const RERUNS_WHEN_DISPUTED: u32 = 1;

/// A check-in that a reviewer or CI failed to judge. It stays pending, and later ones go first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PutOff {
    /// The hash of the input.
    pub input: String,
    pub failures: u32,
    /// When it first failed, and when it is offered again, in Unix seconds.
    pub since: i64,
    pub until: i64,
}

impl Report {
    /// The inputs that it answers with no change, as an agent does when a red is not its doing.
    pub fn disputes(&self) -> &[String] {
        if self.outcome == Outcome::Answered { &self.answers } else { &[] }
    }
}

impl Unit {
    /// Notes the check-ins that a report failed to judge, while there is time left. CI that runs
    /// out of time has judged, by its tag `cut-off`.
    pub(crate) fn put_off_failed_review(&mut self, report: &Report, received: i64) {
        let ran_out_of_time = report.limit.as_ref().is_some_and(|it| it.ends_with("seconds"));
        let has_failed = self.run().filter(|run| !run.process.manual).is_some_and(|run| {
            let is_judge =
                run.closing.verdict || (run.closing.tag.is_some() && !run.closing.commit);
            (is_judge && report.outcome == Outcome::Failed)
                || (run.closing.verdict && ran_out_of_time)
        });
        for input in self.pending.iter().filter(|it| report.answers.contains(&it.hash)) {
            let earlier = self.put_off.iter().position(|it| it.input == input.hash);
            let earlier = earlier.map(|place| self.put_off.remove(place));
            let (failures, since) = earlier.map_or((0, received), |it| (it.failures, it.since));
            let until = received + (FIRST_DELAY_SECONDS << failures.min(10));
            let last_chance = since + PATIENCE_SECONDS;
            if has_failed && input.kind == InputKind::Checkin && received < last_chance {
                let (input, until) = (input.hash.clone(), until.min(last_chance));
                self.put_off.push(PutOff { input, failures: failures + 1, since, until });
            }
        }
    }

    /// When an input that was put off is offered again, if that is still to come.
    pub(crate) fn offered_again(&self, input: &Input, now: i64) -> Option<i64> {
        self.put_off.iter().find(|it| it.input == input.hash && it.until > now).map(|it| it.until)
    }

    /// If every input that would start the process is put off: when the first is offered again.
    pub fn put_off_until(&self, now: i64) -> Option<i64> {
        let waits = self.run()?.process.waits;
        let starting = self.pending.iter().filter(|it| it.kind != InputKind::Run || !waits);
        // `None` is the least, so one input that is not put off decides.
        let first = starting.map(|input| self.offered_again(input, now)).min()?;
        first.filter(|_| self.tick(now).is_none())
    }

    /// Whether a red check in the next turn would go to a person, since no attempt is left.
    pub fn is_on_last_attempt(&self) -> bool {
        self.run().is_some_and(|run| {
            self.red_checks >= run.limits.attempts.unwrap_or(0)
                && (self.escalated || run.escalate.is_none())
        })
    }

    /// Gives the unit a new check-in on the branch that was red, since that may have mended it.
    pub(crate) fn hear_new_base(&mut self, event: &Event, branch: &str) {
        let is_awaited = self.red_base.as_ref().is_some_and(|red| red.branch == branch);
        if is_awaited && event.rank >= Rank::Developer {
            self.pending.retain(|input| input.kind != InputKind::Base);
            self.take(event, InputKind::Base, Some(&event.hash));
            (self.merge, self.red_checks) = (Some(event.hash.clone()), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::unit::PostedRun;

    #[test]
    fn a_review_that_always_fails_is_offered_at_doubling_delays_for_an_hour() {
        let run = json!({"login": "reviewer", "closing": {"verdict": true}});
        let (hash, sender, node) = Default::default();
        let run = Ok(serde_json::from_value(run).unwrap());
        let input = json!({"hash": "a", "kind": "checkin", "sender": "bot", "received": 0});
        let mut unit = Unit {
            runs: vec![PostedRun { hash, sender, node, run, trusted: true, is_orphaned: false }],
            pending: vec![serde_json::from_value(input).unwrap()],
            ..Unit::default()
        };
        let failed = Report { answers: vec!["a".into()], ..Report::default() };
        let times = std::iter::successors(Some(0), |&now| {
            unit.put_off_failed_review(&failed, now);
            unit.put_off_until(now)
        });
        let times: Vec<i64> = times.take(20).collect();
        assert_eq!(times, [0, 5, 15, 35, 75, 155, 315, 635, 1275, 2555, 3600]);
    }
}
