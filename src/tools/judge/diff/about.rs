//! What is shown beside a change to whoever judges it: its agent's answer, its check and its
//! verdicts.

use ocx2_protocol::evidence::Evidence;
use ocx2_protocol::report::{Check, Outcome, Report};
use ocx2_protocol::result_tag::ResultTag;
use ocx2_protocol::{escape, text};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::Result;
use crate::change::Change;
use crate::change::comments::Note;
use crate::hub::records::Record;
use crate::review::compared::Reviewed;
use crate::review::tries::{self, Try};
use crate::tools::common::call::Call;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct About {
    pub checkin: Option<String>,
    /// The branch that it advances.
    pub into: String,
    /// Absent for a person's check-in, and for a caller who may not read the record.
    pub record: Option<String>,
    pub title: String,
    pub author: String,
    /// The agent's answer in that turn, in Markdown.
    pub answer: String,
    pub outcome: Option<Outcome>,
    pub check: Option<Check>,
    /// What the whole change does to tests and the check, and its new binaries and dependencies.
    pub notices: Vec<String>,
    pub evidence: Evidence,
    /// If several agents try its record: how they compare, the best first.
    pub tries: Vec<Try>,
    /// The check-ins that it brings, newest first.
    pub turns: Vec<TurnView>,
    /// The verdicts on those, and CI's results on this one, oldest first.
    pub verdicts: Vec<VerdictView>,
    /// The newest of those check-ins that the caller has judged.
    pub last_judged: Option<String>,
    /// It is part of `into` already.
    pub landed: bool,
    /// The check-in that has taken its place.
    pub replaced_by: Option<String>,
    /// Its record's last turn left changes uncommitted.
    pub has_uncommitted: bool,
    /// As far as verdicts and CI go, it could land once the caller has passed it.
    pub lands_with_a_pass: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TurnView {
    pub checkin: String,
    pub summary: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct VerdictView {
    pub checkin: String,
    /// `audited`, or a CI's tag.
    pub name: String,
    pub sender: String,
    pub passed: bool,
    /// It is on this check-in, and no later word has replaced it.
    pub stands: bool,
    #[serde(flatten)]
    pub note: Note,
}

impl About {
    pub(crate) fn checkin(call: &Call, reviewed: &Reviewed) -> Result<Self> {
        let (hub, user, candidate) = (call.hub()?, call.user()?, &reviewed.candidate);
        let (checkin, settings) = (&candidate.checkin, hub.settings()?);
        let (author, comment) = hub.repo.user_and_comment(checkin)?.unwrap_or_default();
        let mut about = Self {
            checkin: Some(checkin.clone()),
            into: candidate.into.clone(),
            title: text::summary(&escape::from_comment(&comment)),
            author,
            landed: reviewed.is_in_target,
            replaced_by: if reviewed.is_in_target { None } else { candidate.later(hub)? },
            ..Self::default()
        };
        let record = candidate.unit.as_ref().map_or("", |unit| &unit.record);
        let report = hub.report_of(record, checkin)?;
        let notices = report.as_ref().and_then(|(_, report)| report.notices.clone());
        if let Some(record) = candidate.unit.as_ref().and_then(|it| call.record(&it.record).ok()) {
            about.has_uncommitted = super::left_behind(hub, &record.hash)?.is_some();
            about.tries = tries::side_by_side(hub, &record.hash)?;
            about.tell(record, report);
        }
        about.notices = match notices {
            Some(notices) => notices,
            None => Change::of(hub, &settings, checkin, &reviewed.tip)?
                .notices(&candidate.check(&settings).unwrap_or_default())?,
        };
        let standing = hub.result_tags(checkin)?;
        about.evidence = Evidence::of(&standing);
        for judged in reviewed.history(hub)?.into_iter().rev() {
            for mark in hub.counted_result_tags(&judged)? {
                let stands = standing.iter().any(|it| it.hash == mark.hash);
                if mark.is_evidence() || (!stands && !mark.is_verdict()) {
                    continue;
                }
                if mark.is_verdict() && mark.sender == user {
                    about.last_judged = Some(judged.clone());
                }
                let mut note = Note::read(hub, &judged, &mark.note)?;
                note.follow(hub, &judged, checkin)?;
                let (ResultTag { name, sender, passed, .. }, checkin) = (mark, judged.clone());
                about.verdicts.push(VerdictView { checkin, name, sender, passed, stands, note });
            }
            let (_, comment) = hub.repo.user_and_comment(&judged)?.unwrap_or_default();
            let said = comment.lines().find_map(|line| line.strip_prefix("Expression: "));
            let summary = text::summary(&escape::from_comment(said.unwrap_or(&comment)));
            about.turns.insert(0, TurnView { checkin: judged, summary });
        }
        let is_others = |mark: &&ResultTag| !mark.is_verdict() || mark.sender != user;
        let others = Vec::from_iter(standing.iter().filter(is_others));
        let passes = others.iter().filter(|it| it.is_verdict() && it.passed).count();
        let overrules = call.is_trusted()?;
        let holds_up =
            |it: &&ResultTag| !(it.passed || it.is_old_tests() || (it.is_verdict() && overrules));
        let has_ci = others.iter().any(|it| it.name == ocx2_protocol::signal::CI_TAG);
        about.lands_with_a_pass = !about.landed
            && about.replaced_by.is_none()
            && passes + 1 >= settings.passes as usize
            && (has_ci || !settings.needs_ci)
            && !others.iter().any(holds_up);
        Ok(about)
    }

    /// Adds the record, and what a turn's report says.
    pub(crate) fn tell(&mut self, record: Record, turn: Option<(String, Report)>) {
        (self.record, self.title) = (Some(record.hash), record.title);
        let Some((entry, report)) = turn else { return };
        // ocx2's own notes follow the entry's last `---` line. An entry without an answer has no
        // such line.
        let answer = entry.rsplit_once("\n\n---\n\n").map_or("", |(answer, _)| answer);
        self.answer = escape::as_written(answer);
        (self.author, self.outcome, self.check) =
            (report.login, Some(report.outcome), report.check);
    }
}
