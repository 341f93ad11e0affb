//! The closing of a run that tags `new-tests`: it runs a check-in's new tests on the main branch's
//! code, and the tests as they were on the check-in's.

use std::path::Path;

use ocx2_protocol::evidence::{NEW_TESTS_TAG, Proof};
use ocx2_protocol::report::Outcome;
use ocx2_protocol::signal::OLD_TESTS_TAG;
use ocx2_protocol::{escape, short};

use super::Turn;
use super::check::Checked;
use super::fault::Cause;
use super::gate::DraftReport;
use crate::base::error::Result;
use crate::change::Change;
use crate::change::new_tests::{NewTests, Selection};
use crate::change::rules::DEFAULTS;
use crate::hub::Hub;
use crate::workspace::snapshot::{Snapshot, has_room_for};

const NAMED_TESTS: usize = 3;
const NOT_BUILT: &str = "the run met a build or import error, which is not a failed test";

/// How the new tests did on the main branch's code.
enum Ran {
    Red,
    Green,
    /// Why that could not be told.
    Untold(String),
}

struct Trial<'a> {
    turn: &'a Turn,
    hub: &'a Hub,
    check: &'a str,
    /// The main branch's tip.
    tip: &'a str,
    change: &'a Change<'a>,
    tests: &'a NewTests,
}

impl Turn {
    pub(super) fn gather_evidence(
        &self,
        hub: &Hub,
        check: &str,
        draft: &mut DraftReport,
    ) -> Result<()> {
        let (checkin, main) = (self.base(), hub.base_branch_of(&self.base())?);
        let tip = hub.repo.resolve_checkin(&main)?;
        if hub.repo.is_ancestor(&checkin, &tip)? {
            let said = format!("{} is part of `{main}` already.", short(&checkin));
            draft.end(Outcome::Answered, &said);
            return Ok(());
        }
        let change = Change::of(hub, &hub.settings()?, &checkin, &tip)?;
        let tests = change.new_tests()?;
        let trial = Trial { turn: self, hub, check, tip: &tip, change: &change, tests: &tests };
        let (proof, sentence) = trial.new_tests(&main, draft)?;
        let own = Snapshot::of(&hub.repo, &checkin)?;
        let old = change.with_old_tests(&own)?.map(|it| Snapshot { base_files: own.files, ..it });
        let old = old.map(|tree| trial.run(&tree, check)).transpose()?;
        // A turn that was cut off is taken again, and must leave no result.
        if self.sandbox.interruption().is_some() {
            draft.end(Outcome::Failed, "The tests did not run to their end.");
            return Ok(());
        }
        hub.signed_tag(&mut draft.push, &checkin, NEW_TESTS_TAG, &proof.with(&sentence))?;
        if let Some(old) = old.filter(|it| it.check.passed || it.is_red()) {
            let word = if old.check.passed { "green" } else { "red" };
            hub.signed_tag(&mut draft.push, &checkin, OLD_TESTS_TAG, word)?;
            draft.attach("old-tests.log", old.log.into_bytes());
        }
        draft.end(Outcome::Answered, &format!("{}: {sentence}", short(&checkin)));
        Ok(())
    }
}

impl Trial<'_> {
    fn new_tests(&self, main: &str, draft: &mut DraftReport) -> Result<(Proof, String)> {
        let tests = self.tests;
        let ran = match &tests.shared_file {
            Some(path) if tests.named.is_empty() => {
                Ran::Untold(format!("they share the file {} with the code", shown(path)))
            }
            _ if tests.files.is_empty() => {
                let what = if tests.changes_code { "changes code and adds" } else { "adds" };
                return Ok((Proof::None, format!("It {what} no test.")));
            }
            _ => match self.change.selection(tests, self.check)? {
                Some(selection) => self.selected(&selection, draft)?,
                None => self.with_the_check(draft)?,
            },
        };
        let names = Vec::from_iter(tests.named.iter().filter_map(|(_, nested)| nested.last()));
        let names = if names.is_empty() { tests.files.keys().collect() } else { names };
        let mut listed = Vec::from_iter(names.iter().take(NAMED_TESTS).map(|it| shown(it)));
        listed.extend((names.len() > NAMED_TESTS).then(|| "…".into()));
        let listed =
            if names.is_empty() { String::new() } else { format!(" ({})", listed.join(", ")) };
        let tests = format!("new tests{listed}");
        Ok(match ran {
            Ran::Red => (
                Proof::Red,
                format!("Its {tests} fail on `{main}`'s code, so they test this change."),
            ),
            Ran::Green => {
                let so = "so they prove nothing about this change";
                (Proof::Green, format!("Its {tests} pass on `{main}`'s code too, {so}."))
            }
            Ran::Untold(why) => {
                let question = format!("Whether its {tests} fail on `{main}`'s code");
                (Proof::Untold, format!("{question} could not be told: {why}."))
            }
        })
    }

    fn run(&self, tree: &Snapshot, line: &str) -> Result<Checked> {
        self.turn.checker(self.hub, tree, line).run_confirmed()
    }

    /// The main branch's code with the change's test files.
    fn main_with_new_tests(&self) -> Result<Snapshot> {
        let mut tree = Snapshot::of(&self.hub.repo, self.tip)?;
        for (path, file) in &self.tests.files {
            if has_room_for(&tree.files, path) {
                tree.files.insert(path.clone(), file.clone());
            }
        }
        Ok(tree)
    }

    /// Runs the new tests and keeps their log. Gives whether they passed and their output, or else
    /// why they gave no answer.
    fn logged(
        &self,
        tree: &Snapshot,
        line: &str,
        draft: &mut DraftReport,
    ) -> Result<Result<(bool, String), Ran>> {
        let Checked { check, fault, log } = self.run(tree, line)?;
        let bytes = log.into_bytes();
        let output = escape::printable(&String::from_utf8_lossy(&bytes));
        let log = if bytes.is_empty() { check.tail.into_bytes() } else { bytes };
        draft.attach("new-tests.log", log);
        let why = match fault.map(|fault| fault.cause) {
            None if check.flaky.is_some() => "they failed once and then passed",
            None | Some(Cause::Red) => return Ok(Ok((check.passed, output))),
            Some(Cause::Limit(_) | Cause::Ended) => "they were cut off",
            Some(_) => "set-up failed, or a program is missing",
        };
        Ok(Err(Ran::Untold(why.into())))
    }

    fn selected(&self, selection: &Selection, draft: &mut DraftReport) -> Result<Ran> {
        Ok(match self.logged(&self.main_with_new_tests()?, &selection.line, draft)? {
            Err(untold) => untold,
            Ok((true, output)) if selection.shows_pass(&output)? => Ran::Green,
            Ok((true, _)) => Ran::Untold("they were skipped, or not found".into()),
            Ok((false, output)) if selection.shows_failure(&output)? => Ran::Red,
            Ok((false, _)) => Ran::Untold(NOT_BUILT.into()),
        })
    }

    /// Where no recipe can run single tests, the whole check runs. Its red counts only if the same
    /// check is green without the new tests, or with them on the change's own code.
    fn with_the_check(&self, draft: &mut DraftReport) -> Result<Ran> {
        let (hub, mut tree) = (self.hub, self.main_with_new_tests()?);
        let main = Snapshot::of(&hub.repo, self.tip)?;
        let is_main_green = self.turn.checker(hub, &main, self.check).known_green(None)?.is_some()
            || self.run(&main, self.check)?.check.passed;
        if !is_main_green {
            let mut own = Snapshot::of(&hub.repo, &self.turn.base())?;
            for side in [&mut own, &mut tree] {
                side.files.retain(|path, _| !self.is_other_test(path));
            }
            let are_all_new = self.tests.files.keys().all(|path| !main.files.contains_key(path));
            if !are_all_new || !self.run(&own, self.check)?.check.passed {
                return Ok(Ran::Untold("the check is red there without them too".into()));
            }
        }
        Ok(match self.logged(&tree, self.check, draft)? {
            Err(untold) => untold,
            Ok((true, _)) => Ran::Green,
            Ok((false, output)) if DEFAULTS.not_built.0.is_match(&output) => {
                Ran::Untold(NOT_BUILT.into())
            }
            Ok((false, _)) => Ran::Red,
        })
    }

    /// Whether a path is an old test of the same kind as a new one, which the check does not name.
    fn is_other_test(&self, path: &str) -> bool {
        let is_alike = |new: &String| Path::new(new).extension() == Path::new(path).extension();
        self.change.rules.tests.matches(path)
            && !self.tests.files.contains_key(path)
            && self.tests.files.keys().any(is_alike)
            && !self.check.contains(path)
    }
}

/// An agent chose the name, so it must stay one short piece of code in any sentence.
fn shown(name: &str) -> String {
    format!("`{:.80}`", escape::printable(name).replace(['`', '\n', '\t'], " "))
}
