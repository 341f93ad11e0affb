//! The fold: how one event, taken in the hub's order, changes a unit.

use globset::Glob;

use super::message::Message;
pub use super::rank::Rank;
use super::report::{Outcome, Pause, Report};
use super::run::{Names, Run, Subscription};
use super::signal::Signal;
use super::unit::{Approval, Claim, Input, InputKind, LastTurn, PostedRun, Unit};
use super::validate;

#[derive(Clone, Debug)]
pub struct Event {
    pub hash: String,
    pub sender: String,
    /// The rank for starting or passing work: the lower of the sender's ranks at receipt and now.
    pub rank: Rank,
    /// The rank for ending or failing work, which a later loss of rights must not undo.
    pub rank_at_receipt: Rank,
    /// When the hub received it, in Unix seconds by the hub's clock.
    pub received: i64,
    pub what: What,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most events are entries, and none is kept")]
pub enum What {
    Entry {
        record: String,
        message: Option<Message>,
    },
    Attachment {
        record: String,
        name: String,
    },
    Checkin {
        branch: String,
    },
    /// A verdict or a CI tag that counts, on one of this unit's check-ins.
    ResultTag {
        checkin: String,
        passed: bool,
    },
    Reopened {
        record: String,
    },
    /// A revert of this unit's work, after which no agent is asked for anything.
    Reverted,
    /// Something needs a person.
    Attention,
}

impl Unit {
    pub fn hear(&mut self, event: &Event) {
        if event.rank == Rank::Forged {
            return;
        }
        let is_own = event.sender == self.login;
        self.note_reply(event);
        match &event.what {
            What::Reopened { record } => self.hear_reopening(record),
            What::Reverted => self.reverted = self.pending.is_empty().then(|| event.hash.clone()),
            What::Entry { record, message: Some(message) } if *record == self.record => {
                self.hear_message(event, message);
            }
            _ if is_own || self.is_ended() || self.run().is_none() => {}
            What::Entry { record, message: None } => {
                let follows =
                    |it: &Subscription| self.follows(it, record) && it.attachments.is_empty();
                let listens = self.listens.contains(record) && event.rank >= Rank::Developer;
                if let Some(feed) = self.subscribed(event, follows).or(listens.then_some(false)) {
                    self.take(event, InputKind::Entry, None).feed = feed;
                    self.hear_person();
                }
            }
            What::Entry { message: Some(message), .. } => self.hear_addressed(event, message),
            What::Attachment { record, name } => {
                let wants = |it: &Subscription| {
                    let named = validate::paths(&it.attachments);
                    self.follows(it, record)
                        && named
                            .is_ok_and(|it| it.is_match(name) || it.is_match(name.to_lowercase()))
                };
                if self.subscribed(event, wants).is_some() {
                    self.take(event, InputKind::Attachment, None);
                    self.hear_person();
                }
            }
            What::Checkin { branch } => {
                self.hear_new_base(event, branch);
                let matches = |glob: &String| {
                    Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(branch))
                };
                let is_new = self.pending.iter().all(|input| input.hash != event.hash);
                let follows = |it: &Subscription| is_new && it.branch.iter().any(matches);
                if let Some(feed) = self.subscribed(event, follows) {
                    self.take(event, InputKind::Checkin, Some(&event.hash)).feed = feed;
                }
            }
            What::ResultTag { passed: true, .. } => {}
            What::ResultTag { checkin, .. } => {
                self.take(event, InputKind::Mark, Some(checkin));
                // No agent works under a login that the node works for.
                if event.rank == Rank::Trusted {
                    self.hear_person();
                }
            }
            What::Attention => {
                if let Some(feed) = self.subscribed(event, |it| it.attention) {
                    self.take(event, InputKind::Attention, None).feed = feed;
                }
            }
        }
    }

    fn follows(&self, subscription: &Subscription, record: &str) -> bool {
        let named = subscription.record.as_deref();
        named.map(|it| if it == "self" { &self.record } else { it }) == Some(record)
    }

    /// `None` if no subscription takes the event. Otherwise, whether that subscription feeds a
    /// running process.
    fn subscribed(&self, event: &Event, wants: impl Fn(&Subscription) -> bool) -> Option<bool> {
        let admits = |from: &Names| {
            from.has("*")
                || from.has(&event.sender)
                || from.is_empty() && event.rank >= Rank::Developer
        };
        let mut subscriptions = self.run()?.subscriptions.iter();
        subscriptions.find(|it| wants(it) && admits(&it.from)).map(|it| it.feed)
    }

    pub(crate) fn take(
        &mut self,
        event: &Event,
        kind: InputKind,
        subject: Option<&String>,
    ) -> &mut Input {
        (self.stalled, self.has_last_word, self.reverted) = (false, false, None);
        if self.pending.is_empty() {
            self.first_paused_until.take_if(|until| *until <= event.received);
        }
        let is_repeat = self.pending.last().is_some_and(|last| last.hash == event.hash);
        if !is_repeat {
            self.pending.push(Input {
                hash: event.hash.clone(),
                kind,
                sender: event.sender.clone(),
                received: event.received,
                subject: subject.cloned(),
                feed: false,
            });
        }
        self.pending.last_mut().expect("one was just pushed")
    }

    fn hear_person(&mut self) {
        self.turns_since_person = 0;
        self.red_checks = 0;
    }

    fn hear_message(&mut self, event: &Event, message: &Message) {
        let is_own = event.sender == self.login;
        match message {
            Message::Run(run) if run.login == self.login => {
                self.hear_run(event, &run.node, Ok((**run).clone()));
            }
            Message::BadRun { login, node, why } if *login == self.login => {
                self.hear_run(event, node, Err(why.clone()));
            }
            Message::Report(report) if is_own => self.hear_report(event, report),
            Message::Signal(signal) if signal.login() == Some(&self.login) => {
                self.hear_signal(event, signal);
            }
            _ if is_own || self.is_ended() || self.run().is_none() => {}
            _ => self.hear_addressed(event, message),
        }
    }

    fn hear_addressed(&mut self, event: &Event, message: &Message) {
        let (to, needs, kind, subject) = match message {
            Message::Report(report) if report.outcome.takes_inputs() => {
                (&report.to, Rank::Developer, InputKind::Entry, report.checkin.clone())
            }
            Message::Signal(Signal::Note { to }) => (to, Rank::Developer, InputKind::Entry, None),
            Message::Signal(Signal::Landing(landing)) => {
                (&landing.to, Rank::Developer, InputKind::Entry, None)
            }
            Message::Signal(Signal::Request { to, at }) => {
                (to, Rank::Trusted, InputKind::Request, Some(at.clone().unwrap_or_default()))
            }
            _ => return,
        };
        // A job has no subscription. It runs for requests, and not for other entries.
        let is_job =
            self.run().is_some_and(|run| run.subscriptions.is_empty() && run.process.waits);
        if !to.has(&self.login) || event.rank < needs || (is_job && kind != InputKind::Request) {
            return;
        }
        self.take(event, kind, subject.as_ref());
        match message {
            Message::Signal(Signal::Landing(landing)) => {
                self.merge = landing.merge.clone().or(self.merge.take());
            }
            // Only people write notes and requests.
            Message::Signal(_) => self.hear_person(),
            _ => {}
        }
    }

    fn hear_run(&mut self, event: &Event, node: &Names, run: Result<Run, String>) {
        if event.rank < Rank::Retired || self.runs.iter().any(|posted| posted.hash == event.hash) {
            return;
        }
        let trusted = event.rank == Rank::Trusted;
        let is_orphaned = event.rank_at_receipt == Rank::Trusted && event.rank == Rank::Retired;
        let (hash, sender) = (event.hash.clone(), event.sender.clone());
        let posted = PostedRun { hash, sender, node: node.clone(), run, trusted, is_orphaned };
        if let Some(replaced) = posted.run.as_ref().ok().and_then(|it| it.renews.as_ref())
            && event.rank_at_receipt == Rank::Trusted
        {
            // If another run came first, that one is the newer request and stands.
            if self.governing().is_some_and(|(entry, _)| entry == replaced) {
                self.runs.push(posted);
            }
            return;
        }
        if trusted && posted.run.is_ok() {
            (self.stopped, self.terminated, self.escalated) = (false, false, false);
            (self.paused_until, self.first_paused_until) = (None, None);
            self.scheduled = event.received;
            self.hear_person();
        }
        self.runs.push(posted);
        self.take(event, InputKind::Run, None);
    }

    fn hear_signal(&mut self, event: &Event, signal: &Signal) {
        let is_own = event.sender == self.login;
        let is_trusted = event.rank == Rank::Trusted;
        let was_trusted = event.rank_at_receipt == Rank::Trusted;
        match signal {
            Signal::Stop { .. } if event.rank >= Rank::Retired => self.stopped = true,
            Signal::Restart { .. } if is_trusted => {
                (self.stopped, self.stalled, self.paused_until) = (false, false, None);
                self.first_paused_until = None;
            }
            Signal::Terminated { until_reopened, .. } if is_own || was_trusted => {
                self.hear_termination(*until_reopened);
            }
            Signal::Listen { record, stop, .. }
                if is_own || is_trusted || (*stop && was_trusted) =>
            {
                self.listens.retain(|other| other != record);
                self.listens.extend((!stop).then(|| record.clone()));
            }
            Signal::Claim { node, seconds, .. } if is_own => {
                let until = event.received + i64::from(*seconds);
                match self.claim.as_mut().filter(|claim| event.received < claim.until) {
                    Some(claim) if claim.node == *node => claim.until = until,
                    Some(_) => {}
                    None => {
                        self.claim =
                            Some(Claim { hash: event.hash.clone(), node: node.clone(), until });
                    }
                }
            }
            Signal::Ask { .. } if is_own && self.approval == Approval::None => {
                self.approval = Approval::Asked;
            }
            Signal::Approve { .. } if is_trusted => self.approval = Approval::Given,
            _ => {}
        }
    }

    /// In a pool, a report counts only if its claim was current when the hub received it.
    pub fn is_late(&self, report: &Report, received: i64) -> bool {
        // A run that a newer one has replaced is no longer known. The report's claim then shows
        // whether it was pooled.
        let run = self.runs.iter().find(|posted| posted.hash == report.run);
        let is_pooled = run.map_or(report.claim.is_some(), |posted| posted.node.0.len() > 1);
        let holds =
            |claim: &Claim| Some(&claim.hash) == report.claim.as_ref() && received < claim.until;
        is_pooled && !self.claim.as_ref().is_some_and(holds)
    }

    fn counts(&self, report: &Report, received: i64) -> bool {
        report.record == self.record
            && report.login == self.login
            && !self.is_late(report, received)
    }

    fn hear_report(&mut self, event: &Event, report: &Report) {
        if !self.counts(report, event.received) || self.previous.as_ref() == Some(&event.hash) {
            return;
        }
        self.previous = Some(event.hash.clone());
        if report.command.is_some() {
            return;
        }
        let (entry, summary) = (event.hash.clone(), report.summary.clone());
        self.last =
            Some(LastTurn { entry, outcome: report.outcome, summary, received: event.received });
        let in_a_row = |count: u64, outcome| if report.outcome == outcome { count + 1 } else { 0 };
        // Only interruptions by a fault count towards giving up. Reports from 0.1.0 do not say
        // which were on purpose.
        if report.outcome != Outcome::Interrupted || !(report.on_purpose || self.stopped) {
            self.interruptions = in_a_row(self.interruptions, Outcome::Interrupted);
        }
        self.pauses = in_a_row(self.pauses, Outcome::Paused);
        self.hear_pause(report, event.received);
        if !report.outcome.takes_inputs() {
            return;
        }
        self.put_off_failed_review(report, event.received);
        self.pending.retain(|input| {
            !report.answers.contains(&input.hash)
                || self.put_off.iter().any(|it| it.input == input.hash)
        });
        // A refusal that names a base is about the turn's changes, so the run itself stays.
        if report.outcome == Outcome::Refused && report.base.is_none() {
            self.runs.retain(|posted| posted.hash != report.run);
            if self.runs.is_empty() {
                self.pending.clear();
            }
            return;
        }
        if let Some(accepted) = self.runs.iter().position(|posted| posted.hash == report.run) {
            self.runs.drain(..accepted);
            // If the run's sender has lost its rights, the unit's turns stay on the record, but it
            // takes no more until someone restarts it.
            self.stopped |= self.runs[0].is_orphaned && !self.runs[0].trusted;
            self.runs[0].trusted = true;
        }
        self.stalled =
            !self.pending.is_empty() && report.answers.is_empty() && report.scheduled.is_none();
        self.approval = Approval::None;
        self.turns_since_person += 1;
        if let Some(scheduled) = report.scheduled {
            self.scheduled = scheduled;
            self.hear_person();
        }
        if report.outcome == Outcome::Committed {
            (self.checkin, self.merge) = (report.checkin.clone(), None);
        }
        self.red_checks = in_a_row(self.red_checks, Outcome::CheckFailed);
        let is_manual = self.run().is_some_and(|run| run.process.manual);
        self.red_base = report.red_base.clone().filter(|_| !is_manual);
        if report.red_base.is_none() {
            self.pending.retain(|input| input.kind != InputKind::Base);
            self.feed_back_red_check(event);
        }
        self.has_last_word = self.is_last_word(report);
        // A runner that gave up has no further attempt to spend.
        let gave_up = matches!(report.outcome, Outcome::Failed | Outcome::OverLimit);
        let has_next = !self.escalated && self.run().is_some_and(|run| run.escalate.is_some());
        if gave_up && has_next && report.base.is_some() {
            self.escalated = true;
            self.take(event, InputKind::Retry, None);
        }
    }

    /// Notes a report's pause, or that it has none, and chooses the runner that is free sooner.
    fn hear_pause(&mut self, report: &Report, now: i64) {
        let is_paused = report.outcome == Outcome::Paused;
        self.pause = report.pause.filter(|_| is_paused);
        self.outages = if self.pause == Some(Pause::Outage) { self.outages + 1 } else { 0 };
        (self.paused_until, self.first_paused_until) =
            match (report.until.filter(|_| is_paused), self.first_paused_until) {
                (Some(until), None) if self.changes_runner_for(until, now) => (None, Some(until)),
                (Some(second), Some(first)) if first <= second && !self.escalated => {
                    (Some(first), None)
                }
                (None, Some(first)) if first <= now => (None, None),
                both => both,
            };
    }

    fn feed_back_red_check(&mut self, report: &Event) {
        let Some(run) = self.run().filter(|run| self.red_checks > 0 && run.closing.commit) else {
            return;
        };
        if self.red_checks > run.limits.attempts.unwrap_or(0) {
            if self.escalated || run.escalate.is_none() {
                return;
            }
            (self.escalated, self.red_checks) = (true, 0);
        }
        self.take(report, InputKind::Retry, None);
    }
}
