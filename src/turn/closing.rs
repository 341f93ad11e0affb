//! What follows the process: its answer, the check, and the tag, verdict or files.

use std::collections::BTreeSet;

use ocx2_protocol::report::Outcome;
use ocx2_protocol::text::summary;
use ocx2_protocol::{COMMENT_CHARACTERS, NOTE_CHARACTERS, VERDICT_TAG, escape, short, verdict};
use ocx2_runners::Trouble;
use ocx2_sandbox::Ending;

use super::Turn;
use super::attach::note_of_loss;
use super::gate::DraftReport;
use super::process::{Finished, OUTPUT_LOG};
use crate::base::error::{Error, Result};
use crate::base::threads::locked;
use crate::confine::sandbox::describe;
use crate::hub::Hub;
use crate::workspace::renames;
use crate::workspace::snapshot::Snapshot;

impl Turn {
    pub(crate) fn snapshot(&self, hub: &Hub) -> Result<Snapshot> {
        let (mut tree, checkout) = (self.tree()?, locked(&self.checkout).clone());
        let snapshot = checkout.snapshot(hub, &mut tree)?;
        tree.remember().map(|()| snapshot)
    }

    pub(crate) fn close(
        &self,
        hub: &Hub,
        finished: Finished,
        draft: &mut DraftReport,
    ) -> Result<()> {
        draft.redactor = self.sandbox.redactor();
        let has_finished = self.read_out(hub, finished, draft);
        if self.manual.command.is_some() {
            return Ok(());
        }
        self.attach_files(draft)?;
        if !has_finished {
            return Ok(());
        }
        let closing = &self.sandbox.run.closing;
        if let Some(branch) = self.branch() {
            return self.close_branch(hub, branch, draft);
        }
        // A reviewer that is merely spoken to has been shown no check-in to judge.
        let has_subject = self.inputs.iter().any(|input| input.subject.is_some());
        if closing.verdict && (has_subject || self.sandbox.run.workspace.from.is_some()) {
            return self.give_verdict(hub, draft);
        }
        if let Some(check) = &closing.check
            && self.check_base(hub, check, draft)?
        {
            let said = format!("The check `{check}` passed on {}.", short(&self.base()));
            draft.end(Outcome::Answered, &said);
        }
        Ok(())
    }

    /// Takes the answer, usage and logs, and says whether the process finished its work.
    pub(super) fn read_out(&self, hub: &Hub, finished: Finished, draft: &mut DraftReport) -> bool {
        let Finished { ending, parsed, traffic, .. } = &finished;
        let (run, is_by_hand) = (&self.sandbox.run, self.manual.command.is_some());
        let is_clean = *ending == Ending::Exited(0) && parsed.trouble.is_none();
        let is_over_tokens = traffic.over_tokens
            || parsed.trouble == Some(Trouble::OverTokens)
            || run.limits.tokens.is_some_and(|most| draft.report.tokens() > most);
        let stopped = |ending: &Ending| format!("The process {}.", describe(ending));
        match (ending, finished.pause()) {
            (Ending::OverLimit(limit, _), None) => draft.over_limit(limit, &stopped(ending)),
            _ if is_over_tokens => {
                let over_limit = Ending::OverLimit("tokens", run.limits.tokens.unwrap_or(0));
                draft.over_limit("tokens", &stopped(&over_limit));
            }
            _ if is_clean => draft.report.outcome = Outcome::Answered,
            (_, Some(pause)) => self.pause(hub.now(), pause, &finished, draft),
            _ => {
                let why = parsed.trouble.as_ref().and_then(Trouble::message);
                let cause = why.map_or(".".into(), |why| format!(": {why}"));
                draft.end(Outcome::Failed, &format!("The process {}{cause}", describe(ending)));
            }
        }
        let Finished { ending, parsed, output, errors, .. } = finished;
        let has_finished = draft.report.outcome == Outcome::Answered;
        let is_answer = !(run.closing.tail || run.process.terminal || is_by_hand);
        // What a process printed before it failed is no answer.
        draft.answer = locked(&self.answer).take().unwrap_or_else(|| {
            if is_answer && has_finished {
                draft.notes.extend(note_of_loss(parsed.left_out, parsed.long_lines));
                parsed.answer
            } else {
                String::new()
            }
        });
        let shows_output = !is_answer || (!has_finished && run.process.output.is_text());
        let tails = [
            shows_output.then(|| output.tail()),
            (!is_answer || !has_finished).then(|| errors.tail()),
        ];
        let tails = tails.into_iter().flatten().filter(|tail| !tail.is_empty());
        draft.notes.extend(tails.map(|tail| escape::block(&tail)));
        if shows_output || !run.process.output.is_text() {
            draft.attach(OUTPUT_LOG, output.into_bytes());
        }
        draft.attach("errors.log", errors.into_bytes());
        if has_finished && draft.answer.is_empty() {
            draft.report.summary = format!("The process {}.", describe(&ending));
        }
        has_finished
    }

    fn give_verdict(&self, hub: &Hub, draft: &mut DraftReport) -> Result<()> {
        let answer = draft.redactor.text(&draft.answer);
        let (word, note) = verdict::read(&answer).ok_or_else(|| {
            Error::failed("The answer holds no verdict", "it must begin with `pass:` or `fail:`")
        })?;
        let note: String =
            escape::printable(note).chars().take(NOTE_CHARACTERS + COMMENT_CHARACTERS).collect();
        let verdict = format!("{word}: {note}");
        hub.signed_tag(&mut draft.push, &self.base(), VERDICT_TAG, verdict.trim_end())?;
        draft.notes.push(format!("Verdict on {}: {word}.", escape::link(&self.base())));
        Ok(())
    }

    /// What every report says, however the turn ended.
    pub(super) fn sum_up(&self, hub: &Hub, draft: &mut DraftReport) {
        draft.redactor = self.sandbox.redactor();
        if let Some(why) = self.sandbox.interruption().filter(|_| !draft.report.outcome.is_good()) {
            draft.notes.clear();
            draft.end(Outcome::Interrupted, &format!("The turn was cut off: {why}."));
        }
        if let Err(error) = self.note_uncommitted(hub, draft) {
            tracing::warn!("the uncommitted changes are not attached: {}", error.explained());
        }
        let report = &mut draft.report;
        if report.summary.is_empty() {
            report.summary = summary(&draft.redactor.text(&draft.answer));
        }
        if report.command.is_none() {
            report.to = self.sandbox.run.to.clone();
        }
        self.account(draft);
    }
}

/// The first few of some paths, for a note.
pub(crate) fn named(paths: &[String]) -> String {
    first_few(&Vec::from_iter(paths.iter().map(|path| escape::code(path))))
}

/// The first few of a snapshot's changed files, for a note. A renamed file is named once.
pub(super) fn named_changes(hub: &Hub, snapshot: &Snapshot) -> Result<String> {
    let content = |hash: &str| snapshot.content(&hub.repo, hash);
    let renamed = renames::between(&snapshot.base_files, &snapshot.files, content)?;
    let (mut paths, new_names) = (snapshot.changed(), BTreeSet::from_iter(renamed.values()));
    paths.retain(|path| !new_names.contains(path));
    let shown = |path: &String| match renamed.get(path) {
        Some(to) => format!("{} renamed to {}", escape::code(path), escape::code(to)),
        None => escape::code(path),
    };
    Ok(first_few(&Vec::from_iter(paths.iter().map(shown))))
}

fn first_few(all: &[String]) -> String {
    let first = &all[..all.len().min(20)];
    match all.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
