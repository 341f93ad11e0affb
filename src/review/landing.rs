//! Landing: merge check-ins with the tip, check the merged tree, and commit only onto that same tip.
//!
//! `line` merges, `check` checks and `commit` commits. `batch` puts the three together. This file
//! holds what concerns one check-in alone: the entries on its record.

pub(crate) mod batch;
pub(super) mod check;
pub(crate) mod commit;
mod line;
mod old_tests;
pub(crate) mod revert;
pub(super) mod under_way;

use ocx2_protocol::escape;
use ocx2_protocol::run::Names;
use ocx2_protocol::signal::{Landing, LandingOutcome, Signal};
use ocx2_protocol::unit::Unit;

use self::check::CheckResult;
use super::candidate::Candidate;
use super::retire;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::session::asked;
use crate::turn::closing::named;
use crate::turn::gate::DraftReport;
use crate::workspace::snapshot::Snapshot;

const LISTED_PATHS: usize = 200;

/// One check-in's attempt to land.
pub(crate) struct Attempt<'a> {
    hub: &'a Hub,
    pub candidate: &'a Candidate,
    /// The login that commits.
    by: &'a str,
    record: Option<Record>,
}

/// What came of a landing, as its entry has it.
pub(crate) struct LandingResult {
    pub landing: Landing,
    pub text: String,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(hub: &'a Hub, candidate: &'a Candidate, by: &'a str) -> Result<Self> {
        hub.require_own_file()?;
        let record = candidate.unit.as_ref().map(|unit| hub.record(&unit.record)).transpose()?;
        Ok(Self { hub, candidate, by, record })
    }

    pub(crate) fn landing(&self, outcome: LandingOutcome) -> Landing {
        let Candidate { checkin, into, .. } = self.candidate;
        Landing { checkin: checkin.clone(), into: into.clone(), outcome, ..Landing::default() }
    }

    /// The hash of its record. A person's check-in has none.
    pub(crate) fn record_hash(&self) -> Option<&str> {
        self.record.as_ref().map(|record| &*record.hash)
    }

    /// The check-in and its target, to begin a sentence of an entry.
    pub(crate) fn subject(&self) -> String {
        let Candidate { checkin, into, .. } = self.candidate;
        format!("{} into {}", escape::link(checkin), escape::code(into))
    }

    fn send_back_conflict(&self, tip: &str, files: Vec<String>) -> Result<LandingResult> {
        let text = format!("Merging {} conflicts in {}.", self.subject(), named(&files));
        let landing = Landing { files, ..self.landing(LandingOutcome::Conflict) };
        self.send_back(Push::from(self.by), tip, text, landing)
    }

    fn send_back_red(&self, merged: &Snapshot, result: CheckResult) -> Result<LandingResult> {
        let files = merged.changed();
        let text = format!(
            "Merging {} gives {}. {}. The merge changes {}.",
            self.subject(),
            if result.is_red() { "a red tree" } else { "a tree that could not be checked" },
            result.sentence(),
            if files.is_empty() { "no file".into() } else { named(&files) },
        );
        let (text, check) = (result.with_notes(text), result.reported());
        let landing = Landing { files, check, ..self.landing(LandingOutcome::CheckFailed) };
        self.send_back(self.push_with_logs(result.draft)?, &merged.base, text, landing)
    }

    /// Has the unit merge the tip into its own tree, and put it right there.
    fn send_back(
        &self,
        push: Push,
        tip: &str,
        mut text: String,
        mut landing: Landing,
    ) -> Result<LandingResult> {
        let is_there = |unit: &&Unit| !unit.terminated && unit.login != self.by;
        if let Some(unit) = self.candidate.unit.as_ref().filter(is_there) {
            (landing.to, landing.merge) = (Names(vec![unit.login.clone()]), Some(tip.into()));
            text += &format!(
                "\n\nNothing landed. The next turn of `{}` has {} merged into its tree, to put this right.",
                unit.login,
                escape::link(tip)
            );
        }
        landing.files.truncate(LISTED_PATHS);
        self.tell(push, text, landing)
    }

    /// Says on the record, if there is one, why nothing has landed.
    pub(crate) fn tell(
        &self,
        mut push: Push,
        text: String,
        landing: Landing,
    ) -> Result<LandingResult> {
        if let Some(record) = &self.record {
            self.hub.signed_entry(&mut push, record, &text, &Signal::Landing(landing.clone()))?;
            self.hub.send(&push)?;
            asked::nudge(self.hub, &record.hash)?;
        }
        Ok(LandingResult { landing, text })
    }

    /// A push that attaches a check's logs to the record.
    fn push_with_logs(&self, draft: DraftReport) -> Result<Push> {
        let DraftReport { mut push, attachments, redactor, .. } = draft;
        if let Some(record) = &self.record {
            for (name, bytes) in attachments {
                push.attach(record, &name, redactor.bytes(&bytes))?;
            }
        }
        Ok(push)
    }
}

/// After landings on `records`: wakes what waited for them, and frees closed tickets' workspaces.
/// Gives the reason for each workspace that was kept.
pub(crate) fn tidy_up(hub: &Hub, records: &[&str]) -> Result<Vec<String>> {
    hub.dispatcher().poke();
    records.iter().try_for_each(|record| asked::nudge(hub, record))?;
    retire::all_after_landing(hub, records)
}
