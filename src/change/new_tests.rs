//! The tests that a change adds or rewrites, and the recipe's command that runs only those.

use std::collections::BTreeSet;

use ocx2_fossil::Files;

use super::Change;
use super::source::{self, Source};
use crate::base::error::Result;
use crate::node::spawn::shell_word;
use crate::template::project::kinds::{self, SingleTests};
use crate::template::project::survey::expression;

/// Files that say which test program a check such as `make test` starts.
const NAMING_FILES: [&str; 4] = ["package.json", "Makefile", "justfile", "tox.ini"];

#[derive(Default)]
pub(crate) struct NewTests {
    /// The test files that it adds or edits, with their fixtures.
    pub files: Files,
    /// Each new or rewritten test in those: its path, and its name after those of the tests around it.
    pub named: Vec<(String, Vec<String>)>,
    /// A file of code in which it adds or rewrites a test.
    pub shared_file: Option<String>,
    pub changes_code: bool,
}

/// A shell line that runs some tests, and how its output is read.
pub(crate) struct Selection {
    pub line: String,
    pub program: SingleTests,
}

impl Change<'_> {
    pub(crate) fn new_tests(&self) -> Result<NewTests> {
        let (mut found, mut only_takes_away) = (NewTests::default(), true);
        for path in self.paths() {
            let (is_test_file, is_source) =
                (self.rules.tests.matches(&path), source::is_known(&path));
            found.changes_code |= is_source && !is_test_file;
            let Some(file) = self.new.get(&path).filter(|_| is_test_file || is_source) else {
                continue;
            };
            let (old, new) = (self.old_text(&path)?, self.new_text(&path)?);
            let names = Source::new(&path, &new).tests_unlike(&Source::new(&path, &old));
            if is_test_file {
                let old_lines: BTreeSet<_> = old.lines().map(str::trim).chain([""]).collect();
                only_takes_away &=
                    names.is_empty() && new.lines().all(|line| old_lines.contains(line.trim()));
                found.named.extend(names.into_iter().map(|name| (path.clone(), name)));
                found.files.insert(path, file.clone());
            } else if !names.is_empty() {
                found.shared_file = Some(path);
            }
        }
        if only_takes_away {
            found.files.clear();
        }
        Ok(found)
    }

    /// The command for these tests, if a recipe knows their files and the program that `check` starts.
    pub(crate) fn selection(&self, tests: &NewTests, check: &str) -> Result<Option<Selection>> {
        // The recipes' commands run at the top of the tree.
        if tests.named.is_empty() || expression(r"\bcd ")?.is_match(check) {
            return Ok(None);
        }
        let mut said = check.to_owned();
        for path in
            check.split_whitespace().map(|it| it.trim_start_matches("./")).chain(NAMING_FILES)
        {
            said += &format!("\n{}", self.old_text(path)?);
        }
        let mut fitting = Vec::new();
        for program in kinds::all()?.into_iter().flat_map(|kind| kind.single_tests) {
            let (paths, place) =
                (expression(&program.paths)?, expression(&program.when)?.find(&said));
            if tests.named.iter().all(|(path, _)| paths.is_match(path)) {
                fitting.extend(place.map(|found| (found.start(), program)));
            }
        }
        // What the check itself names counts before what a file mentions.
        let Some((_, program)) = fitting.into_iter().min_by_key(|it| it.0) else { return Ok(None) };
        let (mut names, mut whole) = (BTreeSet::new(), BTreeSet::new());
        for (path, nested) in &tests.named {
            let name = if program.names_outermost { nested.first() } else { nested.last() };
            names.extend(name.map(|name| regex_lite::escape(name)));
            whole.insert(shell_word(format!("{path}::{}", nested.join("::"))));
        }
        let variables = expression(r"^(\w+=[^\s;&|'\x22]*\s+)+")?.find(check);
        let line = format!(
            "{}names={}; set -- {}; {}",
            variables.map(|it| format!("export {}; ", it.as_str().trim())).unwrap_or_default(),
            shell_word(Vec::from_iter(names).join("|")),
            Vec::from_iter(whole).join(" "),
            program.line
        );
        Ok(Some(Selection { line, program }))
    }
}

impl Selection {
    /// Whether a test ran and failed, for another reason than that something it names is missing.
    pub(crate) fn shows_failure(&self, output: &str) -> Result<bool> {
        let (failed, missing) =
            (expression(&self.program.failed)?, expression(&self.program.missing)?);
        let starts = failed.find_iter(output).map(|found| found.start());
        let cuts = Vec::from_iter(starts.chain([output.len()]));
        Ok(cuts.windows(2).any(|cut| !missing.is_match(&output[cut[0]..cut[1]])))
    }

    pub(crate) fn shows_pass(&self, output: &str) -> Result<bool> {
        Ok(expression(&self.program.passed)?.is_match(output))
    }
}
