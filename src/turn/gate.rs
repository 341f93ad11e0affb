//! The gate: the one place where a unit's work becomes artifacts. It builds them itself, saves
//! them, sends them as one request and reads them back, so a turn survives being killed anywhere.

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::text::summary;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{ANSWER_BYTES, VERSION, escape, message};
use serde::{Deserialize, Serialize};

use super::{Checkout, claim};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::confine::spent;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::hub::unit_folder::UnitFolder;
use crate::secrets::redact::Redactor;

/// The most paths that one report names, so that it stays within a message's size.
const LISTED_PATHS: usize = 1_000;

pub(crate) struct Gate<'a> {
    pub hub: &'a Hub,
    pub record: &'a Record,
    pub login: &'a str,
    pub unit_folder: &'a UnitFolder,
}

/// A turn's entry before it is signed and sent.
pub(crate) struct DraftReport {
    pub report: Report,
    /// The process's own words, as it wrote them.
    pub answer: String,
    /// What ocx2 has to add, in Markdown that is already escaped.
    pub notes: Vec<String>,
    /// Named logs and files to attach.
    pub attachments: Vec<(String, Vec<u8>)>,
    /// The check-in and tags that go with the entry.
    pub push: Push,
    pub redactor: Redactor,
}

/// A report that the hub has.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub(crate) struct Posted {
    #[serde(flatten)]
    pub report: Report,
    /// The entry that holds the report.
    pub entry: String,
    /// The answer, as posted.
    pub text: String,
}

/// What recovery needs to say that a turn was cut off.
#[derive(Serialize, Deserialize)]
struct Marker {
    previous: Option<String>,
    report: Report,
}

impl DraftReport {
    pub(crate) fn new(report: Report, login: &str) -> Self {
        let (answer, notes, attachments, redactor) = Default::default();
        Self { report, answer, notes, attachments, push: Push::from(login), redactor }
    }

    /// Sets the outcome, with one sentence that is also the summary.
    pub(crate) fn end(&mut self, outcome: Outcome, sentence: &str) {
        self.report.outcome = outcome;
        self.report.summary = summary(sentence);
        self.notes.insert(0, escape::markdown(&self.redactor.text(sentence)));
    }

    pub(super) fn over_limit(&mut self, limit: &str, sentence: &str) {
        self.report.limit = Some(limit.into());
        self.end(Outcome::OverLimit, sentence);
    }

    pub(crate) fn fail(&mut self, error: &Error) {
        let is_about_changes = error.kind == Kind::Refused && self.report.base.is_some();
        self.push = Push::from(&self.push.login);
        self.report.checkin = None;
        let outcome = if is_about_changes { Outcome::Refused } else { Outcome::Failed };
        self.end(outcome, &error.explained());
    }

    pub(crate) fn attach(&mut self, name: &str, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.attachments.push((name.into(), bytes));
        }
    }
}

/// As much of an answer as an entry holds. Its last lines are often the conclusion.
fn both_ends(answer: &str) -> String {
    if answer.len() <= ANSWER_BYTES {
        return answer.into();
    }
    let head = &answer[..answer.floor_char_boundary(ANSWER_BYTES / 2)];
    let tail = &answer[answer.ceil_char_boundary(answer.len() - ANSWER_BYTES / 2)..];
    format!("{head}\n\n[{} bytes left out]\n\n{tail}", answer.len() - head.len() - tail.len())
}

impl Gate<'_> {
    pub(super) fn begin(&self, unit: &Unit, report: &Report) -> Result<()> {
        let report = Report { claim: claim::hash(unit), ..report.clone() };
        let marker = Marker { previous: unit.previous.clone(), report };
        files::remove(&self.unit_folder.usage_note())?;
        files::write_cached(&self.unit_folder.turn_marker(), &marker)
    }

    /// Notes that the turn under way, if there is one, is about to be cut off on purpose.
    pub(crate) fn announce_end(unit_folder: &UnitFolder) -> Result<()> {
        let Some(mut marker) = files::read_cached::<Marker>(&unit_folder.turn_marker()) else {
            return Ok(());
        };
        marker.report.on_purpose = true;
        files::write_cached(&unit_folder.turn_marker(), &marker)
    }

    /// Whether the unit has been stopped, closed or moved to another node.
    fn is_told_to_end(&self) -> Result<bool> {
        let unit = self.hub.require_unit(&self.record.hash, self.login)?;
        let has_moved = unit.run().is_some_and(|run| !self.hub.is_addressed(&run.node));
        Ok(has_moved || self.hub.wait_reason(&unit)?.is_some_and(|reason| reason.is_final()))
    }

    /// Posts a report for which nothing ran.
    pub(crate) fn say(&self, unit: &Unit, report: Report, sentence: &str) -> Result<Posted> {
        let mut draft = DraftReport::new(report, self.login);
        draft.end(draft.report.outcome, sentence);
        self.close(unit, draft)
    }

    pub(crate) fn close(&self, unit: &Unit, mut draft: DraftReport) -> Result<Posted> {
        if draft.report.outcome == Outcome::Interrupted {
            draft.report.on_purpose |= self.is_told_to_end()?;
            // A manual unit never gives up. Only a person starts its turns, so there is no loop to
            // break.
            let is_manual = unit.run().is_some_and(|run| run.process.manual);
            if unit.interruptions >= 2 && !draft.report.on_purpose && !is_manual {
                draft.end(Outcome::Failed, "This is the third turn in a row to be cut off by a fault, so it is given up. Write here to try again.");
            }
        }
        self.disown_if_late(unit, &mut draft)?;
        let push = self.seal(unit, draft)?;
        push.save(&self.unit_folder.outbox())?;
        self.deliver(&push)
    }

    fn seal(&self, unit: &Unit, draft: DraftReport) -> Result<Push> {
        let DraftReport { mut report, answer, mut notes, mut attachments, mut push, redactor } =
            draft;
        let answer = redactor.text(&answer);
        let mut text = escape::markdown(&both_ends(&answer));
        if report.files.len() > LISTED_PATHS {
            let count = report.files.len();
            notes.push(format!("The report lists the first {LISTED_PATHS} of {count} paths."));
        }
        if answer.len() > ANSWER_BYTES {
            let note = "The answer is long, so this entry shows only its beginning and its end. \
                It is attached as `answer.txt`.";
            notes.insert(0, note.into());
            attachments.push(("answer.txt".into(), answer.into_bytes()));
        }
        if !notes.is_empty() {
            text += if text.is_empty() { "" } else { "\n\n---\n\n" };
            text += &redactor.text(&notes.join("\n\n"));
        }
        for (name, bytes) in attachments {
            let (name, bytes) = (redactor.text(&name), redactor.bytes(&bytes));
            report.attachments.push(push.attach(self.record, &name, bytes)?);
        }
        let reply_to = self.last_entry_of(&report.answers)?.or(Some(report.run.clone()));
        let reply_to = reply_to.filter(|it| !it.is_empty());
        if !report.outcome.takes_inputs() {
            (report.answers, report.scheduled) = (Vec::new(), None);
        }
        report.files.truncate(LISTED_PATHS);
        let report = Report {
            ocx: "report".into(),
            v: VERSION,
            record: self.record.hash.clone(),
            login: self.login.into(),
            node: Some(self.hub.node.name().into()),
            claim: report.claim.clone().or(claim::hash(unit)),
            ..report
        };
        let mut json = message::to_json(&report);
        redactor.json(&mut json);
        let text = if text.is_empty() { "(No answer.)".into() } else { text };
        // A clone can order a unit's receipts only by their dates, whatever the clock has done.
        if let Some(previous) = &unit.previous
            && let Some(previous) = self.hub.repo.artifact(previous)?
        {
            push.follow(previous.date());
        }
        self.hub.signing_key()?.sign(&mut json, &text, unit.previous.as_deref());
        push.entry(self.record, &message::entry(&text, &json), reply_to.as_deref())?;
        Ok(push)
    }

    /// The newest of these inputs that is an entry of this record.
    fn last_entry_of(&self, inputs: &[String]) -> Result<Option<String>> {
        for hash in inputs.iter().rev() {
            if self.hub.find_entry(Some(hash))?.is_some_and(|it| it.record == self.record.hash) {
                return Ok(Some(hash.clone()));
            }
        }
        Ok(None)
    }

    fn deliver(&self, push: &Push) -> Result<Posted> {
        let entry = push.last().unwrap_or_default().to_owned();
        let posted = self.hub.send(push).and_then(|()| self.hub.report(&entry));
        // The tree's new base is saved. A later merge that began from the old base would take this
        // work for the tree's own.
        if let Ok((_, report)) = &posted
            && !self.withdraw_if_late(&entry, report)?
            && let Some(base) = &report.checkin
        {
            Checkout { base: base.clone(), ..Checkout::default() }.write(self.unit_folder)?;
        }
        // Once the hub has the entry, sending again cannot bring back a part that it threw away.
        if posted.is_ok() || self.hub.repo.arrival(&entry)?.is_some() {
            files::remove(&self.unit_folder.turn_marker())?;
            files::remove(&self.unit_folder.outbox())?;
        }
        posted.map(|(text, report)| Posted { entry, text, report })
    }

    /// Finishes what a killed process left: sends its saved bytes again, or says it was cut off.
    pub(crate) fn recover(&self) -> Result<Option<Posted>> {
        // A helper whose login can no longer write must not hold up its caller.
        if let Err(error) = self.recover_handoff() {
            tracing::warn!("a handoff could not be recorded: {}", error.explained());
        }
        if let Some(push) = Push::load(&self.unit_folder.outbox())? {
            return self.deliver(&push).map(Some);
        }
        let marker = files::read_cached::<Marker>(&self.unit_folder.turn_marker());
        let unit = self.hub.unit(&self.record.hash, self.login)?;
        match marker.zip(unit).filter(|(marker, unit)| marker.previous == unit.previous) {
            Some((marker, unit)) => {
                let sentence = "The last turn was cut off. Its changes are still in the tree.";
                let checkout = Checkout::read(self.unit_folder).filter(|it| !it.is_unfinished);
                let (base, usage) = (checkout.map(|it| it.base), spent::noted(self.unit_folder));
                let report = Report { outcome: Outcome::Interrupted, base, usage, ..marker.report };
                self.say(&unit, report, sentence).map(Some)
            }
            None => files::remove(&self.unit_folder.turn_marker()).map(|()| None),
        }
    }
}
