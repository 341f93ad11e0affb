//! Runs landings' recorded checks again, each on its exact tree and with no earlier build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::report::Check;
use ocx2_protocol::short;
use ocx2_protocol::signal::{LandingOutcome, Signal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::landing::check::run_for;
use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::confine::sandbox::RunSandbox;
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::verify::{Standing, Survey};
use crate::template;
use crate::turn::check;
use crate::workspace::no_links;
use crate::workspace::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Finding {
    Reproduced,
    /// It was red twice, or the landing names another tree than the one that was checked.
    NotReproduced,
    /// It was both red and green on this tree, here or when it landed.
    Flaky,
    /// A program is missing, set-up failed, a limit was passed or the node's policy refused it.
    CannotRun,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rerun {
    /// The merge whose tree was checked.
    pub checkin: String,
    /// The records whose landings rest on that check.
    pub records: Vec<String>,
    pub command: String,
    pub finding: Finding,
    /// Why it does not count as reproduced.
    pub why: Option<String>,
    /// The end of the output that shows why.
    pub output: String,
    /// The tools' versions at the landing. Empty for a landing by 0.1.0.
    pub tools_then: BTreeMap<String, String>,
    pub tools_here: BTreeMap<String, String>,
}

/// One check that a landing, or a batch of them, has on record.
struct Recorded {
    checkin: String,
    /// The check-in that was offered, whose unit had the set-up.
    offered: String,
    records: Vec<String>,
    check: Check,
}

impl Finding {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Reproduced => "reproduced",
            Self::NotReproduced => "not reproduced",
            Self::Flaky => "flaky",
            Self::CannotRun => "cannot be run here",
        }
    }
}

/// Only what a vouched key has signed is run, since anyone who may comment can write a landing.
fn recorded(hub: &Hub, survey: &Survey) -> Result<Vec<Recorded>> {
    let (mut all, mut places) = (Vec::<Recorded>::new(), BTreeMap::new());
    for signed in survey.entries.iter().filter(|it| it.standing == Standing::Signed) {
        let text = if signed.kind == "landing" { hub.text(&signed.entry)? } else { continue };
        let Some(Message::Signal(Signal::Landing(landing))) = Parts::of(&text).message() else {
            continue;
        };
        let (LandingOutcome::Landed, Some(checkin), Some(check)) =
            (landing.outcome, landing.checked.or(landing.landed), landing.check)
        else {
            continue;
        };
        let place = *places.entry((checkin.clone(), check.command.clone())).or_insert(all.len());
        if place == all.len() {
            let (offered, records, check) = (landing.checkin, Vec::new(), (*check).clone());
            all.push(Recorded { checkin, offered, records, check });
        }
        all[place].records.push(signed.on.clone());
        all[place].check.flaky = all[place].check.flaky.take().or(check.flaky);
    }
    Ok(all)
}

/// Runs the checks of the survey's landings, `parallel_turns` at a time. Each result is kept until
/// all are in, so a rerun that was killed goes on where it was, and the one after that starts anew.
pub(crate) fn all(hub: &Hub, survey: &Survey, progress: &dyn Fn(&str)) -> Result<Vec<Rerun>> {
    ocx2_sandbox::require()?;
    let folder = hub.folder.join("rerun");
    files::make_folder(&folder)?;
    let _one_at_a_time = files::try_lock(&folder.join("lock"))?.ok_or_else(|| {
        Error::refused("another rerun of this repository is under way", "wait for it to end")
    })?;
    let wanted = recorded(hub, survey)?;
    let mut results: Vec<Option<Rerun>> =
        wanted.iter().map(|it| files::read_cached(&it.note(&folder))).collect();
    let left = Vec::from_iter((0..wanted.len()).filter(|place| results[*place].is_none()));
    let mut done = wanted.len() - left.len();
    if done > 0 {
        progress(&format!("Going on after the {done} checks that an earlier rerun finished"));
    }
    let (next, (sender, finished)) = (AtomicUsize::new(0), mpsc::channel());
    let (node, repository) = (&hub.node, hub.repo.path());
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for number in 0..node.policy.parallel_turns.min(left.len()) {
            let (sender, folder, wanted, left, next) =
                (sender.clone(), &folder, &wanted, &left, &next);
            workers.push(scope.spawn(move || -> Result<()> {
                let (hub, own) =
                    (Hub::open(node.clone(), repository)?, folder.join(number.to_string()));
                while let Some(&place) = left.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let rerun = wanted[place].run(&hub, &own);
                    // Whoever comes back after mending the node wants these tried again.
                    if rerun.finding != Finding::CannotRun {
                        files::write_cached(&wanted[place].note(folder), &rerun)?;
                    }
                    let _ = sender.send((place, rerun));
                }
                no_links::remove(&own).at(&own)
            }));
        }
        drop(sender);
        for (place, rerun) in finished {
            done += 1;
            let (name, words) = (short(&rerun.checkin), rerun.finding.words());
            progress(&format!("{done} of {}: {name} {words}", wanted.len()));
            results[place] = Some(rerun);
        }
        workers.into_iter().try_for_each(|it| it.join().expect("a rerun does not panic"))
    })?;
    wanted.iter().try_for_each(|it| files::remove(&it.note(&folder)))?;
    let with_records =
        |(rerun, it): (Option<Rerun>, Recorded)| Some(Rerun { records: it.records, ..rerun? });
    Ok(results.into_iter().zip(wanted).filter_map(with_records).collect())
}

impl Recorded {
    fn note(&self, folder: &Path) -> PathBuf {
        let name = ocx2_fossil::hash(format!("{} {}", self.checkin, self.check.command).as_bytes());
        folder.join(format!("{name}.json"))
    }

    fn run(&self, hub: &Hub, folder: &Path) -> Rerun {
        let (finding, why, here) = self.judge(hub, folder).unwrap_or_else(|error| {
            (Finding::CannotRun, Some(error.explained()), Check::default())
        });
        let red = here.flaky.or((!here.passed).then_some(here.tail));
        Rerun {
            checkin: self.checkin.clone(),
            records: Vec::new(),
            command: self.check.command.clone(),
            finding,
            why,
            output: red.or(self.check.flaky.clone()).unwrap_or_default(),
            tools_then: self.check.tools.clone(),
            tools_here: here.tools,
        }
    }

    fn judge(&self, hub: &Hub, folder: &Path) -> Result<(Finding, Option<String>, Check)> {
        let (tree, command) = (Snapshot::of(&hub.repo, &self.checkin)?, &self.check.command);
        let hash = check::tree_hash(hub, &tree)?;
        if self.check.tree.as_ref().is_some_and(|checked| *checked != hash) {
            let why = "The check on record ran on another tree".into();
            return Ok((Finding::NotReproduced, Some(why), Check::default()));
        }
        let (record, login) = hub.maker(&self.offered)?.unwrap_or_default();
        let own = template::for_check(hub, command)?;
        // The unit's run may name paths of the node that it ran on, which this one does not allow.
        let run = run_for(hub, hub.unit(&record, &login)?.as_ref(), own.clone(), &[])
            .or_else(|_| run_for(hub, None, own, &[]))?;
        files::make_folder(folder)?;
        let mut sandbox = RunSandbox::new(hub, UnitFolder(folder.into()), &record, run)?;
        (sandbox.notes_tools, sandbox.builds_anew) = (true, true);
        let checked =
            check::Checker { hub, sandbox: &sandbox, snapshot: &tree, command }.run_confirmed()?;
        let (finding, why) = match &checked.fault {
            Some(fault) if !checked.is_red() => (Finding::CannotRun, fault.sentence.clone()),
            _ if self.check.flaky.is_some() => {
                (Finding::Flaky, "It was red and then green when it landed".into())
            }
            Some(fault) => (Finding::NotReproduced, format!("{}, twice", fault.sentence)),
            None if checked.check.flaky.is_some() => {
                (Finding::Flaky, "It was red and then green here".into())
            }
            None => return Ok((Finding::Reproduced, None, checked.check)),
        };
        Ok((finding, Some(why), checked.check))
    }
}
