//! A check-in that is to land, and what stands in its way.

use ocx2_protocol::result_tag::ResultTag;
use ocx2_protocol::short;
use ocx2_protocol::signal::{CI_TAG, failing_tag};
use ocx2_protocol::text::summary;
use ocx2_protocol::unit::Unit;

use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::settings::Settings;

pub(crate) struct Candidate {
    pub checkin: String,
    /// The branch that it is to advance.
    pub into: String,
    /// The unit that made it. A person's check-in has none.
    pub unit: Option<Unit>,
}

impl Candidate {
    /// Without `into`, it goes to the branch that its unit proposed, or else to its base branch.
    pub(crate) fn new(hub: &Hub, checkin: String, into: Option<String>) -> Result<Self> {
        let (record, login) = hub.maker(&checkin)?.unwrap_or_default();
        let proposed = hub.proposed_branch(&record, &login)?.map(|(branch, _)| branch);
        let into = match into.or(proposed) {
            Some(branch) => branch,
            None => hub.base_branch_of(&checkin)?,
        };
        Ok(Self { checkin, into, unit: hub.unit(&record, &login)? })
    }

    /// Why it may not land: a hold, or a part of the hub's policy. The hub's hold is named last,
    /// since reviews go on meanwhile.
    pub(super) fn unmet(&self, hub: &Hub, settings: &Settings) -> Result<Option<Error>> {
        match hub.hold_on_landing(self.unit.as_ref().map(|unit| &*unit.record))? {
            Some(hold) if !hold.is_hub => Ok(Some(hold.refusal())),
            hold => Ok(self.unmet_policy(hub, settings)?.or(hold.map(|hold| hold.refusal()))),
        }
    }

    fn unmet_policy(&self, hub: &Hub, settings: &Settings) -> Result<Option<Error>> {
        let (tags, name) = (hub.result_tags(&self.checkin)?, short(&self.checkin));
        let (wanted, missing) = (settings.passes as usize, missing_passes(settings, &tags));
        let is_green = tags.iter().any(|tag| tag.name == CI_TAG && tag.passed);
        let failure = tags.iter().find(|tag| !tag.passed && !tag.is_old_tests());
        let for_a_person = match failure {
            Some(_) => None,
            None => self.reasons_for_a_person(hub, settings, &tags)?,
        };
        let for_a_person = for_a_person.map(|it| format!("needs a person's pass, because it {it}"));
        let (mut cause, hint) = match failure {
            Some(fail) if fail.is_verdict() => (
                format!("`{}` failed {name}: {}", fail.sender, summary(&fail.note)),
                "land a later check-in, or have that reviewer or an admin pass this one".into(),
            ),
            Some(red) => (
                format!("{name} {}", failing_tag(&red.name, &red.note)),
                format!("land a later check-in, or {}", self.how_to_run_ci(hub, &red.name)?),
            ),
            None if missing > 0 => (
                format!(
                    "{name} has {} of the {wanted} passing verdicts that the setting `passes` asks for",
                    wanted - missing
                ),
                format!("have someone other than its author run `ocx2 audit {name} pass NOTE`"),
            ),
            None if settings.needs_ci && !is_green => (
                format!("{name} has no green `ci` tag, which the setting `needs_ci` asks for"),
                self.how_to_run_ci(hub, CI_TAG)?,
            ),
            None => {
                let hint = format!(
                    "read the change, then run `ocx2 audit {name} pass`, or `fail` with a note"
                );
                return Ok(for_a_person.map(|why| Error::refused(format!("{name} {why}"), hint)));
            }
        };
        // Whoever is about to give the missing pass must learn what that would let through.
        cause.extend(for_a_person.map(|why| format!(", and {why}")));
        let discounted = hub.discounted(&self.checkin)?;
        if !discounted.is_empty() {
            cause += &format!(" (not counted: {})", discounted.join("; "));
        }
        Ok(Some(Error::refused(cause, hint)))
    }

    /// The next step that has it checked under this tag.
    fn how_to_run_ci(&self, hub: &Hub, tag: &str) -> Result<String> {
        let Some(ci) = hub.units_that_tag(tag)?.pop() else {
            return Ok("set CI up with `ocx2 ci RECORD LOGIN`".into());
        };
        let (record, login, name) = (short(&ci.record), &ci.login, short(&self.checkin));
        Ok(format!("have CI check it with `ocx2 request {record} --to {login} --ref {name}`"))
    }

    /// The one tip that it would be merged with.
    pub(crate) fn tip(&self, hub: &Hub) -> Result<String> {
        let (Self { checkin, into, .. }, name) = (self, short(&self.checkin));
        hub.require_not_late(checkin)?;
        let tip = only_tip(hub, into)?;
        if hub.repo.is_ancestor(checkin, &tip)? {
            return Err(Error::refused(
                format!("{name} has already landed: it is part of `{into}`"),
                "`ocx2 queue` lists the check-ins that have not landed",
            ));
        }
        if let Some(Unit { record, .. }) = &self.unit
            && hub.is_closed(record)?
        {
            return Err(Error::refused(
                format!("{name} belongs to {}, which is closed", short(record)),
                format!("run `ocx2 reopen {}`, if it is still wanted", short(record)),
            ));
        }
        let branch = hub.repo.branch_of(checkin)?.unwrap_or_default();
        if hub.repo.branch_tip(&branch)?.is_none() {
            return Err(Error::refused(
                format!("{name} is on the branch `{branch}`, which is closed"),
                format!("reopen it with `fossil branch reopen {branch}`, if it is still wanted"),
            ));
        }
        // A forked branch of a unit is refused. Landing one side would close its ticket with the
        // other left behind.
        self.unit.iter().try_for_each(|_| only_tip(hub, &branch).map(drop))?;
        Ok(tip)
    }

    /// The tip of its own branch, if a unit or a person has committed there since.
    pub(crate) fn later(&self, hub: &Hub) -> Result<Option<String>> {
        let branch = hub.repo.branch_of(&self.checkin)?.unwrap_or_default();
        let has_later = hub.repo.leads_on_to(&self.checkin, &branch)?;
        Ok(if has_later { hub.repo.branch_tip(&branch)? } else { None })
    }

    /// The hub's check, or else the one that its unit was held to.
    pub(crate) fn check(&self, settings: &Settings) -> Result<String> {
        let own = || self.unit.as_ref()?.run()?.closing.check.clone();
        settings.check.clone().or_else(own).ok_or_else(|| {
            Error::refused(
                "the hub names no check, and nothing lands unchecked",
                "name one with `ocx2 settings check=LINE`",
            )
        })
    }

    /// Fails unless it could land now, and gives the tip and the check.
    pub(crate) fn ready(&self, hub: &Hub) -> Result<(String, String)> {
        let (settings, tip) = (hub.settings()?, self.tip(hub)?);
        match self.unmet(hub, &settings)? {
            Some(refusal) => Err(refusal),
            None => self.check(&settings).map(|check| (tip, check)),
        }
    }
}

/// How many more passing verdicts the setting `passes` asks for.
pub(super) fn missing_passes(settings: &Settings, tags: &[ResultTag]) -> usize {
    let passes = tags.iter().filter(|tag| tag.is_verdict() && tag.passed).count();
    (settings.passes as usize).saturating_sub(passes)
}

/// The tip of a branch that is open and not forked.
pub(crate) fn only_tip(hub: &Hub, branch: &str) -> Result<String> {
    match &hub.open_leaves(branch)?[..] {
        [tip] => Ok(tip.clone()),
        leaves => {
            let leaves: Vec<_> = leaves.iter().map(|leaf| short(leaf)).collect();
            Err(Error::refused(
                format!("`{branch}` is forked: it has the leaves {}", leaves.join(", ")),
                "join them with `fossil merge`, or close all but one",
            ))
        }
    }
}
