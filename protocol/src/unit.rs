//! Where one unit's work stands: the state that the fold builds, and what follows from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::again::PutOff;
use super::report::{Outcome, Pause, RedBase};
use super::run::{Names, Run};
use super::{INPUTS_PER_TURN, schedule};

/// A unit gives up when its provider is down in this many turns in a row.
pub const TRIES_IN_AN_OUTAGE: u64 = 8;
/// A run's second runner works during a pause that is longer than this.
const LONG_PAUSE_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    pub record: String,
    pub login: String,
    /// The accepted run, then those posted since, oldest first.
    pub runs: Vec<PostedRun>,
    pub pending: Vec<Input>,
    /// Other records that it follows by `listen`.
    pub listens: Vec<String>,
    pub stopped: bool,
    pub terminated: bool,
    /// The unit was terminated because its record closed. It goes on if the record is reopened.
    pub until_reopened: bool,
    /// It answered with no change, and no person has replied.
    pub has_last_word: bool,
    /// The entry of a revert that left its record open with no agent at work, until someone replies.
    pub reverted: Option<String>,
    /// The last turn took no input, so another turn would only repeat it.
    pub stalled: bool,
    pub approval: Approval,
    pub paused_until: Option<i64>,
    /// Why its last turn paused.
    pub pause: Option<Pause>,
    /// While the second runner works in the first one's place: when the first one's pause ends.
    pub first_paused_until: Option<i64>,
    pub claim: Option<Claim>,
    /// How many turns in a row were interrupted. The counts below are of turns in a row too.
    pub interruptions: u64,
    pub pauses: u64,
    pub outages: u64,
    pub red_checks: u64,
    pub turns_since_person: u64,
    pub escalated: bool,
    /// The time that its schedules were last answered up to.
    pub scheduled: i64,
    /// The entry of its newest report, which the next receipt names.
    pub previous: Option<String>,
    pub last: Option<LastTurn>,
    /// Its newest check-in.
    pub checkin: Option<String>,
    /// A check-in that it was told to merge and has not yet committed.
    pub merge: Option<String>,
    /// The pending check-ins that it failed to review.
    pub put_off: Vec<PutOff>,
    /// Its last turn was red on its base too, so it waits for a new one.
    pub red_base: Option<RedBase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedRun {
    pub hash: String,
    pub sender: String,
    pub node: Names,
    /// The run, or why it is not one.
    pub run: Result<Run, String>,
    /// The node works for the run's sender, or a report has since accepted the run.
    pub trusted: bool,
    /// The node worked for its sender at receipt, and that login may no longer check in.
    pub is_orphaned: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    pub hash: String,
    pub kind: InputKind,
    pub sender: String,
    /// When the hub received it, in Unix seconds.
    pub received: i64,
    /// The check-in, branch or tag that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// It may be written to a process that is already running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub feed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    Run,
    Entry,
    Request,
    /// A file attached to a record.
    Attachment,
    Checkin,
    /// A failing verdict or a red tag on the unit's own check-in.
    Mark,
    /// The unit's own report of a red check.
    Retry,
    /// A new check-in on the branch that was red under the unit's work.
    Base,
    Attention,
    Schedule,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Approval {
    #[default]
    None,
    Asked,
    Given,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub hash: String,
    pub node: String,
    /// When it lapses by the hub's clock, in Unix seconds.
    pub until: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastTurn {
    /// The entry that holds its report.
    pub entry: String,
    pub outcome: Outcome,
    pub summary: String,
    /// When the hub received it, in Unix seconds.
    pub received: i64,
}

impl Unit {
    pub fn new(record: &str, login: &str) -> Self {
        Self { record: record.into(), login: login.into(), ..Self::default() }
    }

    /// The newest run that has not been refused, with its entry's hash.
    pub fn governing(&self) -> Option<(&str, &Run)> {
        let mut trusted = self.runs.iter().rev().filter(|posted| posted.trusted);
        trusted.find_map(|posted| Some((&*posted.hash, posted.run.as_ref().ok()?)))
    }

    pub fn run(&self) -> Option<&Run> {
        self.governing().map(|(_, run)| run)
    }

    /// The governing run as the next turn takes it, which may be with its second runner.
    pub fn effective_run(&self) -> Option<Run> {
        let run = self.run()?;
        let next = run.escalate.as_ref().filter(|_| self.uses_second_runner());
        Some(next.map_or_else(|| run.clone(), |runner| run.with_runner(runner)))
    }

    /// True once the first runner's attempts are spent, and during its long pause.
    pub fn uses_second_runner(&self) -> bool {
        self.escalated || self.first_paused_until.is_some()
    }

    /// Whether a second runner would take over, instead of waiting from `now` to `until`.
    pub fn changes_runner_for(&self, until: i64, now: i64) -> bool {
        let has_second = self.run().is_some_and(|run| run.escalate.is_some());
        has_second && !self.uses_second_runner() && until.saturating_sub(now) > LONG_PAUSE_SECONDS
    }

    /// Whether its own pause is one that waiting is unlikely to end.
    pub fn pause_needs_person(&self) -> bool {
        matches!(self.pause, Some(Pause::SignedOut | Pause::NoCredit))
            || self.pauses >= TRIES_IN_AN_OUTAGE
    }

    /// Runs that no report has yet accepted or refused.
    pub fn unanswered_runs(&self) -> impl Iterator<Item = &PostedRun> {
        self.runs.iter().filter(|posted| self.pending.iter().any(|it| it.hash == posted.hash))
    }

    /// The streams of events that can change this unit.
    pub fn topics(&self) -> Vec<String> {
        let mut topics = vec![self.record.clone()];
        topics.extend(self.listens.iter().cloned());
        for it in self.run().map_or(&[][..], |run| &run.subscriptions) {
            topics.extend(it.record.clone().filter(|record| record != "self"));
            topics.extend(it.branch.as_ref().map(|_| CHECKINS.into()));
            topics.extend(it.attention.then(|| ATTENTION.into()));
        }
        topics.extend(self.red_base.as_ref().map(|_| CHECKINS.into()));
        topics.sort();
        topics.dedup();
        topics
    }

    pub fn is_notifier(&self) -> bool {
        self.run().is_some_and(|run| run.subscriptions.iter().any(|it| it.attention))
    }

    fn schedules(&self) -> impl Iterator<Item = &str> {
        self.run()
            .into_iter()
            .flat_map(|run| &run.subscriptions)
            .flat_map(|it| it.schedule.as_deref())
    }

    pub fn next_scheduled(&self) -> Option<i64> {
        self.schedules().filter_map(|it| schedule::next(it, self.scheduled)).min()
    }

    /// The one input that stands for every scheduled time that has passed.
    pub fn tick(&self, now: i64) -> Option<Input> {
        let due = self.schedules().filter_map(|it| schedule::due(it, self.scheduled, now)).max()?;
        let name = format!("schedule {} {} {}", self.record, self.login, self.scheduled);
        Some(Input {
            hash: ocx2_fossil::hash(name.as_bytes()),
            kind: InputKind::Schedule,
            sender: self.login.clone(),
            received: due,
            subject: None,
            feed: self.run()?.subscriptions.iter().any(|it| it.schedule.is_some() && it.feed),
        })
    }

    /// Whether an input waits that would start the process.
    pub fn is_due(&self, now: i64) -> bool {
        let has_input = self.waiting_since().is_some() || self.tick(now).is_some();
        self.run().is_some() && !self.stalled && has_input
    }

    /// When the oldest input arrived that would start the process.
    pub fn waiting_since(&self) -> Option<i64> {
        let waits = self.run().is_some_and(|run| run.process.waits);
        let starts = |input: &&Input| input.kind != InputKind::Run || !waits;
        self.pending.iter().find(starts).map(|input| input.received)
    }

    /// What the next turn takes, in the hub's order. Inputs about a check-in go one at a time.
    pub fn next_inputs(&self, now: i64) -> Vec<Input> {
        let Some(run) = self.run() else { return Vec::new() };
        let mut room = run.process.inputs.unwrap_or(INPUTS_PER_TURN);
        let one_subject = run.workspace.branch.is_none() && !run.is_fed();
        let mut inputs: Vec<Input> = Vec::new();
        // A person's own `turn` takes the inputs that were put off, if there are no others.
        let takes_all = self.put_off_until(now).is_some();
        let offered =
            self.pending.iter().filter(|it| takes_all || self.offered_again(it, now).is_none());
        for input in offered.cloned().chain(self.tick(now)).take(INPUTS_PER_TURN) {
            let only_rides_along = input.kind == InputKind::Run && run.process.waits;
            let stands_alone = one_subject && input.subject.is_some();
            let has_work = inputs.iter().any(|it| it.kind != InputKind::Run || !run.process.waits);
            if room == 0 || (stands_alone && has_work) {
                break;
            }
            inputs.push(input);
            room = if stands_alone { 0 } else { room - usize::from(!only_rides_along) };
        }
        inputs
    }

    /// Whether its last turn left something that only a person can move on.
    pub fn needs_person(&self) -> bool {
        let Some(last) = &self.last else { return self.approval == Approval::Asked };
        let retries = !self.put_off.is_empty()
            || self.pending.iter().any(|input| input.kind == InputKind::Retry);
        let only_tags = self.run().is_some_and(|run| run.closing.tag.is_some());
        self.approval == Approval::Asked
            || match last.outcome {
                Outcome::CheckFailed => !retries && !only_tags,
                Outcome::Failed | Outcome::OverLimit => !retries,
                Outcome::Refused | Outcome::Unchecked => true,
                // A person is told once, at the third pause in a row, when waiting has plainly not
                // helped.
                Outcome::Paused => self.pauses == 3,
                Outcome::Committed | Outcome::Answered | Outcome::Interrupted => false,
            }
    }
}

/// The topics that are not a record's hash.
pub const CHECKINS: &str = "checkins";
pub const ATTENTION: &str = "attention";
