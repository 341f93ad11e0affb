//! Takes one landing out of its branch again, through landing's own check.

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::{Landing, LandingOutcome, Signal};
use ocx2_protocol::text::summary;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};

use super::check::How;
use super::{Attempt, LISTED_PATHS, LandingResult};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::change::patch;
use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::hub::{Hub, link};
use crate::review::candidate::{Candidate, only_tip};
use crate::review::control::{LIVE, set_fields};
use crate::session::asked;
use crate::template;
use crate::turn::closing::named;
use crate::workspace::merge;
use crate::workspace::snapshot::Snapshot;

/// How often the revert is made and checked anew because the tip moved meanwhile.
const TRIES: usize = 5;

struct Revert<'a> {
    attempt: Attempt<'a>,
    record: &'a Record,
    /// The merge that is taken out.
    landed: &'a str,
    note: &'a str,
}

/// Reverts the record's newest landing, or the one that brought the check-in `named`.
pub(crate) fn revert(
    hub: &Hub,
    record: &Record,
    named: Option<&str>,
    by: &str,
    note: &str,
) -> Result<LandingResult> {
    hub.require_own_file()?;
    let _one_at_a_time = files::lock(&hub.folder.join("landing.lock"))?;
    hub.refresh()?;
    let (Landing { checkin, into, .. }, landed) = to_revert(hub, record, named)?;
    let candidate = Candidate::new(hub, checkin, Some(into))?;
    let attempt = Attempt::new(hub, &candidate, by)?;
    let revert = Revert { attempt, record, landed: &landed, note };
    for _ in 0..TRIES {
        if let Some(result) = revert.try_on_tip()? {
            return asked::nudge(hub, &record.hash).map(|()| result);
        }
    }
    let message = format!("`{}` moved during each of {TRIES} checks", candidate.into);
    Err(Error::unavailable(message, "revert it again when the branch is quieter"))
}

/// The landing that is meant, and its merge.
fn to_revert(hub: &Hub, record: &Record, named: Option<&str>) -> Result<(Landing, String)> {
    let (name, all) = (short(&record.hash), hub.landings_on(&record.hash)?);
    let is_meant = |it: &&Landing| {
        it.reverts.is_none()
            && named.is_none_or(|named| it.checkin == named || it.landed.as_deref() == Some(named))
    };
    let found = all.iter().rev().filter(is_meant).find_map(|it| Some((it, it.landed.clone()?)));
    let (landing, landed) = found.ok_or_else(|| {
        let what = named.map_or(format!("the work on {name}"), |it| short(it).to_owned());
        let hint = format!("`ocx2 close {name}` drops work that has not landed");
        Error::refused(format!("{what} has not landed, so there is nothing to revert"), hint)
    })?;
    let reverts = all.iter().filter(|it| it.reverts.as_ref() == Some(&landed));
    match reverts.filter_map(|it| it.landed.as_ref()).next() {
        Some(revert) => Err(Error::refused(
            format!("{} is already reverted, by {}", short(&landed), short(revert)),
            format!("to revert an earlier landing, name its check-in; `ocx2 thread {name}` has it"),
        )),
        None => Ok((landing.clone(), landed)),
    }
}

impl Revert<'_> {
    /// `None` if the tip moved during the check.
    fn try_on_tip(&self) -> Result<Option<LandingResult>> {
        let Attempt { hub, candidate, by, .. } = self.attempt;
        let (into, name) = (&candidate.into, short(self.landed));
        let tip = only_tip(hub, into)?;
        let before = hub.repo.checkin(self.landed)?.parents.into_iter().next().unwrap_or_default();
        let mut tree = Snapshot::of(&hub.repo, &tip)?;
        let mut files = merge::merge(&hub.repo, &mut tree, self.landed, &before)?;
        if !hub.repo.is_ancestor(self.landed, &tip)?
            || (files.is_empty() && tree.changed().is_empty())
        {
            return Err(Error::refused(
                format!("`{into}` no longer holds any change of {name}"),
                format!("run `ocx2 reopen {}` if the work is open again", short(&self.record.hash)),
            ));
        }
        if !files.is_empty() {
            let why = format!("conflicts with later work in {}", named(&files));
            files.truncate(LISTED_PATHS);
            let landing = Landing { files, ..self.landing(LandingOutcome::Conflict) };
            return self.ask_agent(Push::from(by), &why, &before, landing).map(Some);
        }

        let command = candidate.check(&hub.settings()?)?;
        let run = self.attempt.check_run(template::for_check(hub, &command)?, &[])?;
        let result = self.attempt.check(&tree, &run, "revert.log", How::Confirmed)?;
        let why = format!("does not pass the check. {}", result.sentence());
        let (check, redactor) = (result.reported(), result.draft.redactor.clone());
        let mut push = self.attempt.push_with_logs(result.draft)?;
        hub.refresh()?;
        if result.fault.is_some() {
            let landing = Landing { check, ..self.landing(LandingOutcome::CheckFailed) };
            return self.ask_agent(push, &why, &before, landing).map(Some);
        }

        let comment = redactor.text(&format!(
            "Intent: {} [{}]\nExpression: Revert [{name}]\nDemonstrates: {} passed on this tree",
            escape::comment(&summary(self.note)),
            short(&self.record.hash),
            escape::comment(&summary(&command)),
        ));
        let revert = tree.commit(&hub.repo, &mut push, into, &comment, (&tree.base, None))?;
        let units = hub.units_on(&self.record.hash)?;
        let next = match units.iter().find(|it| !it.is_ended() && it.waiting_since().is_some()) {
            Some(unit) => format!("`{}` still has an earlier input to answer.", unit.login),
            None => "No agent takes this up until someone replies.".into(),
        };
        let text = format!(
            "Reverted {} in {} as {}. {} passed on that tree. {next}",
            escape::link(self.landed),
            escape::code(into),
            escape::link(&revert),
            escape::code(&summary(&command)),
        );
        let (landed, checked) = (Some(revert.clone()), Some(revert));
        let landing = Landing { landed, checked, check, ..self.landing(LandingOutcome::Reverted) };
        let result = self.reopen(&mut push, &text, landing)?;
        let holds =
            || hub.settings().and_then(|it| candidate.check(&it)).is_ok_and(|it| it == command);
        let sender = link::sender(&hub.repo, by)?;
        if !hub.repo.push_onto(into, &tip, &sender, push.artifacts(), holds)? {
            return Ok(None);
        }
        hub.read_back(&push).map(|()| Some(result))
    }

    fn landing(&self, outcome: LandingOutcome) -> Landing {
        Landing { reverts: Some(self.landed.into()), ..self.attempt.landing(outcome) }
    }

    /// Adds the reopening of the ticket, and the entry that gives the note after `text`.
    fn reopen(&self, push: &mut Push, text: &str, landing: Landing) -> Result<LandingResult> {
        let (hub, record) = (self.attempt.hub, self.record);
        if hub.is_closed(&record.hash)? {
            set_fields(hub, push, record, &LIVE)?;
        }
        let text = format!("{text}\n\n{}", escape::markdown(self.note));
        hub.signed_entry(push, record, &text, &Signal::Landing(landing.clone()))?;
        Ok(LandingResult { landing, text })
    }

    /// Hands the revert to the unit whose work it is, with the patch that leads back to `before`.
    fn ask_agent(
        &self,
        mut push: Push,
        why: &str,
        before: &str,
        mut landing: Landing,
    ) -> Result<LandingResult> {
        let Attempt { hub, candidate, by, .. } = self.attempt;
        let (name, record) = (short(self.landed), &self.record.hash);
        if hub.revert_asked_for(record)?.as_deref() == Some(self.landed) {
            return Err(Error::refused(
                format!("an agent was already asked to revert {name}"),
                format!("`ocx2 standing {}` shows its progress", short(record)),
            ));
        }
        let (base_files, files) = (hub.repo.files(self.landed)?, hub.repo.files(before)?);
        let patch = patch::between(&hub.repo, base_files, files)?;
        let patch_name = format!("revert-{name}.patch");
        push.attach_as(record, &patch_name, patch.into_bytes())?;
        let mut text = format!(
            "Reverting {} in {} {why}.\n\nNothing is reverted yet. Take that \
             landing's changes out, keep all later work, and make the check pass. The attached \
             `{patch_name}` undoes the landing as it was then.",
            escape::link(self.landed),
            escape::code(&candidate.into)
        );
        let is_there = |unit: &&Unit| !unit.is_ended() && unit.login != by;
        text += &match candidate.unit.as_ref().filter(is_there) {
            Some(unit) => {
                landing.to = Names(vec![unit.login.clone()]);
                format!(" `{}` is asked to do so.", unit.login)
            }
            None => {
                format!(" To have an agent do so: `ocx2 launch agent --record {}`.", short(record))
            }
        };
        let result = self.reopen(&mut push, &text, landing)?;
        hub.send(&push).map(|()| result)
    }
}
