//! A batch: the waiting check-ins that one check can judge together.
//!
//! If the batch is red, its first half is checked. A green half lands, and the search goes on in
//! the other. So a check-in is blamed only for the very tree that it would have made alone.

use ocx2_fossil::Files;
use ocx2_protocol::run::{Network, Run};

use super::check::{self, CheckResult, How, are_alike};
use super::commit::commit;
use super::line::{Line, Trial};
use super::under_way::UnderWay;
use super::{Attempt, LandingResult};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::git::submodules;
use crate::hub::Hub;
use crate::review::candidate::Candidate;
use crate::review::unattended::reopened;
use crate::template;
use crate::turn::build;
use crate::turn::setup::origin::named_by;

/// The most check-ins in one batch.
pub(crate) const BATCH: usize = 50;
/// The most files that a batch's merges may list in all, since one request carries every list.
const LISTED_FILES: usize = 500_000;
/// How often a line is merged and checked anew because the tip moved meanwhile.
const MERGES: usize = 5;

/// Fails if a check-in is no longer to land, by the hub as it is now.
pub(crate) type IsWanted<'a> = &'a dyn Fn(&Hub, &Candidate) -> Result<()>;
/// What came of an attempt.
pub(crate) type Settled<'a> = (&'a Attempt<'a>, Result<LandingResult>);

struct Batch<'a> {
    hub: &'a Hub,
    set: &'a [String],
    is_wanted: IsWanted<'a>,
    since: i64,
    /// The attempts that still wait, in their order. Once a line has failed, these are the ones
    /// that may be to blame.
    waiting: Vec<&'a Attempt<'a>>,
    pace: Pace,
    /// The last tree whose failure was confirmed, which is not checked again to blame its last merge.
    failed: Option<(Files, Run, CheckResult)>,
    moves: usize,
    settled: Vec<Settled<'a>>,
}

/// How many of those that wait go into the next line.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    All,
    Half,
    /// One at a time, after a check that hung or could not run. Halving would wait out its limit
    /// again and again.
    One,
}

/// A line, and what its check runs under.
struct Gathered<'a> {
    line: Line<'a>,
    /// The hub's check, or the unit's, when the line was merged.
    command: String,
    run: Run,
}

/// Waits for the landings ahead, and then settles at least one attempt. Those that it does not
/// name in its result have not been judged, and keep their order for a later batch.
/// `set` changes the check's run, as `FIELD=JSON`.
pub(crate) fn land<'a>(
    hub: &'a Hub,
    attempts: &'a [Attempt<'a>],
    set: &'a [String],
    is_wanted: IsWanted<'a>,
) -> Result<Vec<Settled<'a>>> {
    let _one_at_a_time = files::lock(&hub.folder.join("landing.lock"))?;
    let mut batch = Batch {
        hub,
        set,
        is_wanted,
        since: hub.now(),
        waiting: attempts.iter().collect(),
        pace: Pace::All,
        failed: None,
        moves: 0,
        settled: Vec::new(),
    };
    while let Some(&first) = batch.waiting.first() {
        if let Some(result) = batch.round(first).transpose() {
            batch.settled.push((first, result));
            break;
        }
    }
    Ok(batch.settled)
}

/// Lands one check-in by itself, as `land` does a batch.
pub(crate) fn land_one(attempt: &Attempt, set: &[String]) -> Result<LandingResult> {
    let mut settled = land(attempt.hub, std::slice::from_ref(attempt), set, &|_, _| Ok(()))?;
    settled.pop().expect("a batch settles at least one attempt").1
}

impl<'a> Batch<'a> {
    /// Merges and checks one line. A result or an error says why `first` does not land.
    fn round(&mut self, first: &'a Attempt<'a>) -> Result<Option<LandingResult>> {
        let (hub, now) = (self.hub, self.refreshed()?);
        let (tip, command) = self.ready(&now, first)?;
        let mut line = Line::at(&hub.repo, &tip)?;
        let trial = line.try_merge(&hub.repo, &first.candidate.checkin)?;
        if !trial.conflicts.is_empty() {
            return first.send_back_conflict(&tip, trial.conflicts).map(Some);
        }
        let hubs_run = template::for_check(hub, &command)?;
        let run = first.check_run(hubs_run.clone(), self.set)?;
        let most = match self.pace {
            _ if self.waiting.len() == 1 || changes_set_up(hub, &trial, &run)? => 1,
            Pace::All => self.waiting.len(),
            Pace::Half => self.waiting.len() / 2,
            Pace::One => 1,
        };
        let most = most.min(LISTED_FILES / trial.tree.files.len().max(1));
        let tests = first.test_edits(&trial.tree)?;
        line.add(first, trial, tests);
        let mut gathered = Gathered { line, command, run };
        for &attempt in &self.waiting[1..] {
            if gathered.line.merges.len() < most {
                // An error is ignored here. It is met again, and reported, when this check-in is
                // first in line.
                let _ = self.add_if_it_fits(&now, &mut gathered, attempt, &hubs_run);
            }
        }
        if self.pace == Pace::All {
            self.waiting = gathered.line.attempts().collect();
        }

        let checkins = gathered.line.attempts().map(|it| it.candidate.checkin.clone()).collect();
        let _shown = UnderWay { checkins, since: self.since }.show(hub);
        match self.settle(first, &gathered) {
            Err(error) if gathered.line.merges.len() > 1 => {
                tracing::warn!("a batch goes on one by one: {}", error.explained());
                self.suspect(&gathered.line, Pace::One);
                Ok(None)
            }
            settled => settled,
        }
    }

    /// The hub and the node's policy as they are now.
    fn refreshed(&self) -> Result<Hub> {
        self.hub.refresh()?;
        reopened(self.hub)
    }

    /// Fails unless it could land now, and gives the tip and the check.
    fn ready(&self, now: &Hub, attempt: &Attempt) -> Result<(String, String)> {
        (self.is_wanted)(now, attempt.candidate)?;
        attempt.candidate.ready(now)
    }

    fn add_if_it_fits(
        &self,
        now: &Hub,
        Gathered { line, command, run }: &mut Gathered<'a>,
        attempt: &'a Attempt<'a>,
        hubs_run: &Run,
    ) -> Result<()> {
        let (tip, own_command) = self.ready(now, attempt)?;
        // The first landing on a ticket closes it, which withdraws the others.
        let shares_record = line.attempts().any(|it| it.record_hash() == attempt.record_hash());
        if tip != line.tip() || own_command != *command || shares_record {
            return Ok(());
        }
        let own_run = attempt.check_run(hubs_run.clone(), self.set)?;
        let trial = line.try_merge(&self.hub.repo, &attempt.candidate.checkin)?;
        if !are_alike(run, &own_run)
            || !trial.conflicts.is_empty()
            || line.shares_history_with(&trial)
            || changes_set_up(self.hub, &trial, run)?
        {
            return Ok(());
        }
        let tests = attempt.test_edits(&trial.tree)?;
        if line.can_take(tests) {
            run.limits.seconds = run.limits.seconds.min(own_run.limits.seconds);
            line.add(attempt, trial, tests);
        }
        Ok(())
    }

    /// Checks the line, and then lands it, narrows the search or blames its only check-in.
    fn settle(
        &mut self,
        first: &Attempt,
        gathered: &Gathered<'a>,
    ) -> Result<Option<LandingResult>> {
        let Gathered { line, run, .. } = gathered;
        let is_alone = line.merges.len() == 1;
        let pace = |result: &CheckResult| if result.is_red() { Pace::Half } else { Pace::One };
        let known = self.failed.take_if(|(files, earlier, _)| {
            *files == line.tree.files && are_alike(earlier, run) && earlier.limits == run.limits
        });
        let (result, failed_old_tests) = match known {
            Some((_, _, result)) => (result, None),
            None => {
                // The old tests run first, so that the build which is kept is the merged tree's.
                let failed = line.check_old_tests(run)?.filter(|it| it.fault.is_some());
                if let Some(failed) = failed.as_ref().filter(|_| !is_alone) {
                    self.suspect(line, pace(failed));
                    return Ok(None);
                }
                let how = if self.only_narrows(line) { How::Once } else { How::Confirmed };
                (first.check(&line.tree, run, "landing.log", how)?, failed)
            }
        };
        match (&result.fault, failed_old_tests) {
            (None, None) => self.land_line(first, gathered, result)?,
            (None, Some(failed)) => return first.hold(failed).map(Some),
            _ if is_alone => return first.send_back_red(&line.tree, result).map(Some),
            _ => {
                let pace = pace(&result);
                if !self.only_narrows(line) {
                    self.failed = Some((line.tree.files.clone(), run.clone(), result));
                }
                self.suspect(line, pace);
            }
        }
        Ok(None)
    }

    /// Whether a red on this line would only narrow the search, and so is not worth a second run.
    fn only_narrows(&self, line: &Line) -> bool {
        self.pace == Pace::Half && line.merges.len() > 1
    }

    fn suspect(&mut self, line: &Line<'a>, pace: Pace) {
        (self.waiting, self.pace) = (line.attempts().collect(), pace);
    }

    fn land_line(
        &mut self,
        first: &Attempt,
        Gathered { line, command, .. }: &Gathered<'a>,
        CheckResult { mut draft, .. }: CheckResult,
    ) -> Result<()> {
        let (hub, into) = (self.hub, &first.candidate.into);
        hub.refresh()?;
        if let Some(check) = draft.report.check.as_mut().filter(|_| line.merges.len() == 1) {
            check.flaky = check.flaky.take().or(first.earlier_red(line.tip(), command)?);
        }
        let is_ready = || {
            let Ok(now) = self.refreshed() else { return false };
            line.attempts().all(|it| self.ready(&now, it).is_ok_and(|(_, it)| it == *command))
        };
        let Some(results) = commit(line, draft, &is_ready)? else {
            self.moves += 1;
            let message = format!("`{into}` moved during each of {MERGES} checks");
            let error = Error::unavailable(message, "land it again when the branch is quieter");
            return if self.moves < MERGES { Ok(()) } else { Err(error) };
        };
        self.settled.extend(line.attempts().zip(results.into_iter().map(Ok)));
        self.waiting.retain(|it| line.attempts().all(|landed| !std::ptr::eq(*it, landed)));
        hub.dispatcher().poke();
        if *into == hub.repo.main_branch()? {
            build::keep_as_main(hub, &check::folder(hub), &line.tree.files);
        }
        Ok(())
    }
}

impl Attempt<'_> {
    /// The output of an earlier landing's red on this very merge, which a green now shows to be flaky.
    fn earlier_red(&self, tip: &str, command: &str) -> Result<Option<String>> {
        let Some(record) = &self.record else { return Ok(None) };
        let last = self.hub.landings_of(&record.hash, &self.candidate.checkin)?.pop();
        let same = last.map(|it| it.landing).filter(|it| it.merge.as_deref() == Some(tip));
        let red = same.and_then(|it| it.check).filter(|it| it.unfinished.is_none());
        Ok(red.filter(|check| check.command == command).map(|check| check.tail))
    }
}

/// Whether a merge moves a submodule, or edits a file that set-up reads with a network. What
/// set-up may do with such an edit was approved for that edit alone, so it lands alone.
fn changes_set_up(hub: &Hub, Trial { tree, .. }: &Trial, run: &Run) -> Result<bool> {
    let fetching = run.workspace.steps.iter().filter(|step| step.network != Network::default());
    let named = named_by(fetching)?;
    let pins = |merged| submodules::pins(hub, &tree.base, merged);
    Ok(tree.changed().iter().any(|path| named.is_match(path))
        || pins(tree.merged.as_deref())? != pins(None)?)
}
