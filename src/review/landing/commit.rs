//! Commits a checked line: each merge, its signed entry and its ticket's closing, as one request.

use ocx2_fossil::TagKind;
use ocx2_protocol::report::Check;
use ocx2_protocol::signal::{Landing, LandingOutcome, OLD_TESTS_TAG, Signal};
use ocx2_protocol::text::summary;
use ocx2_protocol::{escape, short};

use super::line::Line;
use super::old_tests::TestEdits;
use super::{Attempt, LandingResult};
use crate::base::error::Result;
use crate::base::fault;
use crate::git::commit::subject;
use crate::hub::link;
use crate::hub::push::Push;
use crate::hub::records::{Record, RecordKind};
use crate::review::candidate::Candidate;
use crate::review::control::{FIXED, one_decision_at_a_time, set_fields, tag_closed};
use crate::review::tries;
use crate::turn::gate::DraftReport;

/// The signed tag on the landing of a check-in that has no record.
const LANDED_TAG: &str = "landed";
pub(crate) const STAYS_OPEN: &str = " The ticket stays open: ";

/// Sends the line, whose tree has passed the check in `draft`, and gives one result for each merge.
/// `None` if the tip has moved, or if what the line was built on no longer holds.
pub(crate) fn commit(
    line: &Line,
    draft: DraftReport,
    is_ready: &dyn Fn() -> bool,
) -> Result<Option<Vec<LandingResult>>> {
    let Some(last) = line.attempts().last() else { return Ok(Some(Vec::new())) };
    let (hub, into, count) = (last.hub, &last.candidate.into, line.merges.len());
    let check = draft.report.check.clone().unwrap_or_default();
    let (command, notes) = (summary(&check.command), draft.notes.clone());
    let redactor = draft.redactor.clone();
    // The logs go to the record of the last merge, whose tree was checked.
    let mut push = last.push_with_logs(draft)?;

    let (mut tree, mut newest, mut landed) = (line.tree.clone(), line.tip().to_owned(), Vec::new());
    tree.files = tree.base_files.clone();
    for (place, merge) in line.merges.iter().enumerate() {
        tree.base_files = std::mem::replace(&mut tree.files, merge.files.clone());
        let comment = redactor.text(&merge.attempt.comment(&command, count - 1 - place)?);
        let merged = Some(&*merge.attempt.candidate.checkin);
        newest = tree.commit(&hub.repo, &mut push, into, &comment, (&newest, merged))?;
        landed.push(newest.clone());
    }

    let (mut results, mut left) = (Vec::new(), Vec::new());
    for (merge, landed) in line.merges.iter().zip(landed) {
        let (attempt, is_last) = (merge.attempt, landed == newest);
        if merge.tests == TestEdits::Unvouched {
            hub.signed_tag(&mut push, &attempt.candidate.checkin, OLD_TESTS_TAG, "green")?;
        }
        let (marks, vouched) = attempt.vouchers()?;
        let last_merge = escape::link(&newest);
        let checked = match is_last {
            true => "the merged tree".into(),
            false => format!("{last_merge}, the last of {count} merges that were checked together"),
        };
        let (subject, vouched) = (attempt.subject(), escape::literal(&vouched));
        let (link, command) = (escape::link(&landed), escape::code(&command));
        let mut text =
            format!("Landed {subject} as {link}{vouched}. {command} passed on {checked}.");
        let rest = attempt.work_left()?;
        text.extend(rest.iter().map(|rest| format!("{STAYS_OPEN}{rest}.")));
        let asked = attempt.record.as_ref().map(|record| hub.revert_asked_for(&record.hash));
        let reverts = asked.transpose()?.flatten();
        text.extend(reverts.iter().map(|it| format!("{STAYS_OPEN}this reverts {}.", short(it))));
        text.extend(notes.iter().filter(|_| is_last).map(|note| format!("\n\n{note}")));
        if let Some(unit) = attempt.candidate.unit.as_ref().filter(|_| reverts.is_none()) {
            text += &tries::ended_by(hub, unit)?;
        }
        // One flaky run is recorded once.
        let flaky = check.flaky.clone().filter(|_| is_last);
        let landing = Landing {
            landed: Some(landed),
            checked: Some(newest.clone()),
            check: Some(Box::new(Check { flaky, ..check.clone() })),
            marks,
            reverts,
            ..attempt.landing(LandingOutcome::Landed)
        };
        let result = LandingResult { landing, text };
        attempt.record_landed(&mut push, &result, rest.is_none())?;
        results.push(result);
        left.push(rest);
    }

    fault::point("sending", "landing");
    let sender = link::sender(&hub.repo, last.by)?;
    let left_now = || line.attempts().map(Attempt::work_left).collect::<Result<Vec<_>>>();
    let holds = || is_ready() && left_now().is_ok_and(|now| now == left);
    let deciding = one_decision_at_a_time(hub)?;
    if !hub.repo.push_onto(into, line.tip(), &sender, push.artifacts(), holds)? {
        return Ok(None);
    }
    drop(deciding);
    fault::point("sent", "landing");
    hub.read_back(&push).map(|()| Some(results))
}

impl Attempt<'_> {
    /// The tags that met the hub's policy, and the words that name their senders.
    fn vouchers(&self) -> Result<(Vec<String>, String)> {
        let mut tags = self.hub.result_tags(&self.candidate.checkin)?;
        tags.retain(|tag| !tag.is_evidence());
        let logins: Vec<_> = tags.iter().map(|tag| tag.sender.as_str()).collect();
        let words = match &logins[..] {
            [] => String::new(),
            logins => format!(", passed by {}", logins.join(", ")),
        };
        Ok((tags.into_iter().map(|tag| tag.hash).collect(), words))
    }

    /// The comment of its merge, which `later` more merges follow before the tree that was checked.
    fn comment(&self, command: &str, later: usize) -> Result<String> {
        let checkin = &self.candidate.checkin;
        let intent = match &self.record {
            Some(it) => format!("{} [{}]", escape::comment(&subject(&it.title)), short(&it.hash)),
            None => escape::comment(&summary(&self.hub.repo.checkin(checkin)?.comment)),
        };
        let tree = match later {
            0 => "on the merged tree".into(),
            1 => "together with the next merge".into(),
            later => format!("together with the next {later} merges"),
        };
        Ok(format!(
            "Intent: {intent}\nExpression: Land [{}]{}\nDemonstrates: {} passed {tree}",
            short(checkin),
            escape::comment(&self.vouchers()?.1),
            escape::comment(command),
        ))
    }

    /// Adds the signed entry. If the unit `is_done`, it also closes the branch and the ticket.
    fn record_landed(&self, push: &mut Push, result: &LandingResult, is_done: bool) -> Result<()> {
        let (hub, LandingResult { landing, text }) = (self.hub, result);
        let Some(record) = &self.record else {
            let landed = landing.landed.as_deref().unwrap_or_default();
            return hub.signed_tag(push, landed, LANDED_TAG, &landing.checkin).map(drop);
        };
        if is_done {
            self.close_branch(push)?;
        }
        hub.signed_entry(push, record, text, &Signal::Landing(landing.clone()))?;
        // Closing a ticket ends the other tries. Where the record stays open, a stop must.
        if (record.kind == RecordKind::Thread || !is_done) && landing.reverts.is_none() {
            for login in self.candidate.unit.iter().flat_map(tries::rivals) {
                let stop = Signal::Stop { login: login.clone() };
                hub.signed_entry(push, record, "Another try has landed.", &stop)?;
            }
        }
        if is_done && landing.reverts.is_none() {
            set_fields(hub, push, record, &FIXED)?;
        }
        Ok(())
    }

    /// What closing the ticket would drop unseen: later work, or an input that came meanwhile.
    fn work_left(&self) -> Result<Option<String>> {
        let Candidate { checkin, unit, .. } = self.candidate;
        let would_close = |it: &Record| it.kind == RecordKind::Ticket && !it.closed;
        let before = unit.as_ref().filter(|_| self.record.as_ref().is_some_and(would_close));
        let Some(before) = before else { return Ok(None) };
        let now = self.hub.require_unit(&before.record, &before.login)?;
        let own = now.checkin.clone().filter(|it| it != checkin);
        if let Some(later) = self.candidate.later(self.hub)?.or(own)
            && self.hub.repo.is_ancestor(checkin, &later)?
        {
            return Ok(Some(format!("the later check-in {} has not landed", short(&later))));
        }
        let has_news = now.pending.iter().any(|input| !before.pending.contains(input));
        Ok(has_news.then(|| format!("`{}` has more to answer", now.login)))
    }

    /// Closes the check-in's branch as `fossil merge --integrate` does, unless the branch has later
    /// check-ins.
    fn close_branch(&self, push: &mut Push) -> Result<()> {
        let (repo, checkin) = (&self.hub.repo, &self.candidate.checkin);
        let branch = repo.branch_of(checkin)?.unwrap_or_default();
        if branch != repo.main_branch()? && repo.leaves(&branch)?.contains(checkin) {
            tag_closed(push, vec![checkin.clone()], TagKind::Add)?;
        }
        Ok(())
    }
}
