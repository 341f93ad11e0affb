//! The fold of a person's control over work: what a ticket's fields mean, what reopening a record
//! does to its units, and when an agent waits for a reply.

use super::fold::{Event, Rank, What};
use super::message::Message;
use super::report::{Outcome, Report};
use super::signal::Signal;
use super::text::summary;
use super::unit::Unit;

/// Fossil's statuses, other than `Closed`, which say that no work is wanted now.
const RESTING: [&str; 3] = ["Deferred", "Fixed", "Tested"];

/// Why no work is wanted on a ticket that is not closed. `None` if work is wanted, as it is under
/// any status of a project's own.
pub fn why_not_live(status: &str, resolution: &str) -> Option<String> {
    let resolution = resolution.trim();
    if !resolution.is_empty() && !resolution.eq_ignore_ascii_case("open") {
        return Some(format!("the ticket's resolution is {}", summary(resolution)));
    }
    let resting = RESTING.iter().find(|it| it.eq_ignore_ascii_case(status.trim()));
    resting.map(|status| format!("the ticket's status is {status}"))
}

/// The line of an answer that a person most needs: its last question, or else its first line.
pub fn question_in(answer: &str) -> String {
    summary(answer.lines().rfind(|line| line.contains('?')).unwrap_or(answer))
}

impl Unit {
    /// Whether the unit takes no input at all. A unit that was terminated only because its record
    /// closed keeps its inputs, in case the record is reopened.
    pub fn is_ended(&self) -> bool {
        self.terminated && !self.until_reopened
    }

    pub(crate) fn hear_termination(&mut self, until_reopened: bool) {
        self.until_reopened = until_reopened && !self.is_ended();
        (self.terminated, self.red_base, self.has_last_word) = (true, None, false);
        self.put_off.clear();
        if self.is_ended() {
            self.pending.clear();
        }
    }

    pub(crate) fn hear_reopening(&mut self, record: &str) {
        if record == self.record {
            self.terminated = self.is_ended();
            (self.until_reopened, self.has_last_word) = (false, false);
        }
    }

    /// A person's words on its record are a reply, even those that are addressed to another unit.
    /// After a revert, any unit's new run or landing also shows that the work has been taken up.
    pub(crate) fn note_reply(&mut self, event: &Event) {
        let What::Entry { record, message } = &event.what else { return };
        match message {
            _ if *record != self.record || event.rank < Rank::Developer => {}
            None | Some(Message::Signal(Signal::Note { .. })) => {
                (self.has_last_word, self.reverted) = (false, None);
            }
            Some(Message::Run(run)) if run.renews.is_none() => self.reverted = None,
            Some(Message::Signal(Signal::Landing(_))) => self.reverted = None,
            _ => {}
        }
    }

    /// The entry that waits for a person's reply: a revert, or an answer with no change.
    pub fn awaits_reply(&self) -> Option<&str> {
        let answer = self.last.as_ref().filter(|last| last.outcome == Outcome::Answered);
        self.reverted.as_deref().or(answer.filter(|_| self.has_last_word).map(|last| &*last.entry))
    }

    /// Whether a report, once folded, leaves an agent with nothing to do until a person replies.
    /// Reviewers, CI, jobs, schedules and notifiers are there to wait, and ask nothing.
    pub(crate) fn is_last_word(&self, report: &Report) -> bool {
        let converses = self.run().is_some_and(|run| {
            let stands_by = run.subscriptions.iter().any(|it| it.record.is_none());
            let judges = run.closing.result_tag().is_some();
            !(stands_by || judges || run.process.waits || run.process.terminal)
        });
        converses
            && report.outcome == Outcome::Answered
            && report.to.is_empty()
            && self.pending.is_empty()
    }
}
