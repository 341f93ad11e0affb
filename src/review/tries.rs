//! Several tries at one record: how they compare, and which of them lands by itself.

use ocx2_fossil::File;
use ocx2_protocol::evidence::{Evidence, Proof};
use ocx2_protocol::signal::LandingOutcome;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};
use schemars::JsonSchema;
use serde::Serialize;

use super::candidate::Candidate;
use super::queue::{Waits, WaitsFor};
use super::unattended::{Judging, Offer};
use crate::base::error::Result;
use crate::change::sides;
use crate::hub::Hub;
use crate::hub::settings::Settings;
use crate::hub::shown::Shown;
use crate::workspace::lines;
use crate::workspace::snapshot::differing;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Try {
    pub login: String,
    pub runner: Option<String>,
    /// Its newest check-in.
    pub checkin: Option<String>,
    pub landed: bool,
    /// It has something left to answer.
    pub at_work: bool,
    /// How its check and its reviews went, in a few words.
    pub check: String,
    pub evidence: Evidence,
    /// What it does to tests, the check and guarded files, each as a sentence.
    pub concerns: Vec<String>,
    /// Lines.
    pub added: usize,
    pub removed: usize,
    pub tokens: i64,
    /// Null if it is not known.
    pub cost_usd: Option<f64>,
}

/// The logins of the other tries at a unit's record.
pub(crate) fn rivals(unit: &Unit) -> &[String] {
    unit.run().map_or(&[], |run| &run.rivals.0)
}

/// The tries at a record: the one that landed, and then from the best to the worst.
pub(crate) fn side_by_side(hub: &Hub, record: &str) -> Result<Vec<Try>> {
    let mut units = hub.units_on(record)?;
    units.retain(|unit| !rivals(unit).is_empty());
    if units.is_empty() {
        return Ok(Vec::new());
    }
    let (settings, used) = (hub.settings()?, hub.usage(&Shown::Record(record.into()))?);
    let mut tries = Vec::new();
    for unit in &units {
        let own = || used.iter().filter(|it| it.login == unit.login);
        tries.push(Try {
            tokens: own().map(|it| it.input_tokens + it.output_tokens).sum(),
            cost_usd: own().try_fold(0.0, |sum, it| Some(sum + it.cost_usd?)),
            ..Try::of(hub, &settings, unit)?
        });
    }
    tries.sort_by_cached_key(|it| (!it.landed, it.checkin.is_none(), it.concerns.len(), it.rank()));
    Ok(tries)
}

fn is_at_work(hub: &Hub, unit: &Unit) -> Result<bool> {
    let hold = hub.wait_reason(unit)?;
    Ok(!unit.pending.is_empty() && !unit.stalled && hold.is_none_or(|it| it.lifts_by_itself()))
}

/// The merge that landed a unit's newest check-in.
fn landed_as(hub: &Hub, unit: &Unit) -> Result<Option<String>> {
    let landings = hub.landings_of(&unit.record, unit.checkin.as_deref().unwrap_or_default())?;
    let landed = landings.into_iter().find(|it| it.landing.outcome == LandingOutcome::Landed);
    Ok(landed.and_then(|it| it.landing.landed))
}

impl Try {
    fn of(hub: &Hub, settings: &Settings, unit: &Unit) -> Result<Self> {
        let outcome =
            unit.last.as_ref().map(|last| format!("its last turn ended `{}`", last.outcome));
        let mut it = Self {
            login: unit.login.clone(),
            runner: unit.run().and_then(|run| run.process.runner.clone()),
            checkin: unit.checkin.clone(),
            at_work: is_at_work(hub, unit)?,
            check: outcome.unwrap_or_else(|| "it has taken no turn".into()),
            ..Self::default()
        };
        let Some(checkin) = &unit.checkin else { return Ok(it) };
        let (marks, landed) = (hub.result_tags(checkin)?, landed_as(hub, unit)?);
        it.check = match marks.iter().find(|mark| !mark.passed && !mark.is_old_tests()) {
            Some(fail) if fail.is_verdict() => format!("green, but `{}` failed it", fail.sender),
            Some(red) => format!("red in `{}`", red.name),
            None => "green".into(),
        };
        (it.evidence, it.landed) = (Evidence::of(&marks), landed.is_some());
        let candidate = Candidate::new(hub, checkin.clone(), None)?;
        let concerns = candidate.concerns(hub, settings)?;
        it.concerns = concerns.iter().take(3).map(|concern| format!("It {concern}.")).collect();
        let before = landed.map(|merge| hub.repo.parent_and_own_branch(&merge)).transpose()?;
        let tip = match before {
            Some((Some(parent), _)) => parent,
            _ => hub.repo.resolve_checkin(&candidate.into)?,
        };
        let (old, new) = sides(hub, checkin, &tip)?;
        let content =
            |file: Option<&File>| file.map_or(Ok(vec![]), |it| hub.repo.content(&it.hash));
        for path in differing(&old, &new) {
            let (old, new) = (content(old.get(&path))?, content(new.get(&path))?);
            for hunk in lines::hunks(&lines::split(&old), &lines::split(&new)) {
                (it.added, it.removed) = (it.added + hunk.new.len(), it.removed + hunk.old.len());
            }
        }
        Ok(it)
    }

    /// The lower the better: by what its new tests prove, and then by its size.
    fn rank(&self) -> (Proof, usize, String) {
        let proof = self.evidence.new_tests.unwrap_or(Proof::None);
        (proof, self.added + self.removed, self.login.clone())
    }

    /// All that speaks for or against it.
    fn sentences(&self) -> Vec<String> {
        [&self.concerns[..], &self.evidence.sentences].concat()
    }

    /// Its check, its size and its cost.
    fn figures(&self) -> String {
        let cost =
            self.cost_usd.map_or(format!("{} tokens", self.tokens), |it| format!("${it:.2}"));
        match self.checkin {
            Some(_) => format!("check {}, +{} -{}, {cost}", self.check, self.added, self.removed),
            None => format!("nothing committed, {}, {cost}", self.check),
        }
    }
}

/// The tries as a terminal shows them.
pub(crate) fn listed(tries: &[Try]) -> String {
    let mut text = String::from(if tries.is_empty() { "" } else { "\nThe tries, best first:\n" });
    for it in tries {
        let checkin = it.checkin.as_deref().map(|it| format!(" {}", short(it))).unwrap_or_default();
        let state = match (it.landed, it.at_work) {
            (true, _) => ", landed",
            (_, true) => ", at work",
            _ => "",
        };
        text += &format!("  {}{checkin}{state}: {}\n", it.login, it.figures());
        text.extend(it.sentences().iter().map(|it| format!("    {it}\n")));
    }
    text
}

/// What a landing's entry says of the tries that it ends, in Markdown.
pub(super) fn ended_by(hub: &Hub, unit: &Unit) -> Result<String> {
    let mut lines = String::new();
    for it in side_by_side(hub, &unit.record)?.iter().filter(|it| rivals(unit).contains(&it.login))
    {
        let checkin = it.checkin.as_deref().map(|it| format!(", {}", escape::link(it)));
        let said = escape::markdown(&format!("{}. {}", it.figures(), it.sentences().join(" ")));
        lines += &format!("\n- `{}`{}: {said}", it.login, checkin.unwrap_or_default());
    }
    let heading = "\n\nThat ends the other tries, whose branches are kept:\n";
    Ok(if lines.is_empty() { lines } else { format!("{heading}{lines}") })
}

/// Why the node does not land a try that is fit to land: another is not done, is better or has landed.
pub(super) fn obstacle(judging: &Judging, unit: &Unit) -> Result<Option<Waits>> {
    let Judging { hub, settings, .. } = judging;
    let mut fit = Vec::new();
    for login in rivals(unit) {
        let Some(rival) = hub.unit(&unit.record, login)? else {
            let name = short(unit.checkin.as_deref().unwrap_or(&unit.record));
            let why =
                format!("the try `{login}` has not started, so only `ocx2 land {name}` lands it");
            return Ok(Some((WaitsFor::Person, why)));
        };
        if landed_as(hub, &rival)?.is_some() {
            return Ok(Some((WaitsFor::Person, format!("the try of `{login}` has landed"))));
        }
        let waits = |whom, why: &str| Ok(Some((whom, format!("it waits for another try: {why}"))));
        if is_at_work(hub, &rival)? {
            return waits(WaitsFor::Agent, &format!("`{login}` is still at work"));
        }
        let Some(offer) = Offer::of(hub, rival.checkin.as_deref())? else { continue };
        match offer.own_obstacle(judging)? {
            Some((whom @ (WaitsFor::Reviewer | WaitsFor::Ci), why)) => return waits(whom, &why),
            Some(_) => {}
            None if offer.is_asked() => {
                return waits(WaitsFor::Node, &format!("a person has chosen `{login}`"));
            }
            None => fit.push(rival),
        }
    }
    if fit.is_empty() {
        return Ok(None);
    }
    let own = Try::of(hub, settings, unit)?.rank();
    let ranks = fit.iter().map(|rival| Try::of(hub, settings, rival).map(|it| it.rank()));
    let best = ranks.collect::<Result<Vec<_>>>()?.into_iter().min().filter(|best| *best < own);
    Ok(best.map(|(proof, _, login)| {
        let why =
            if proof < own.0 { "has better evidence" } else { "is as well tested and no larger" };
        (WaitsFor::Node, format!("the try of `{login}` {why}, and lands in its place"))
    }))
}
