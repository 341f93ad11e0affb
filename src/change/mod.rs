//! What a check-in would change in a branch, sorted by what it does to the project's own defences:
//! its tests, its check, its workflows and its agents' instructions. It reads the hub alone.

pub(crate) mod check;
pub(crate) mod comments;
pub(crate) mod instructions;
pub(crate) mod listing;
pub(crate) mod new_tests;
mod notices;
pub(crate) mod patch;
pub(crate) mod rules;
pub(crate) mod shell;
pub(crate) mod source;
#[cfg(test)]
mod tests;

use std::fmt;

use ocx2_fossil::{File, Files, Mode};
use ocx2_protocol::escape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::check::CheckFiles;
use self::rules::Rules;
use self::source::{Loss, Source};
use crate::base::error::Result;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::settings::Settings;
use crate::template::project::test_patterns;
use crate::workspace::snapshot::{Snapshot, differing, has_room_for};

/// Gives a file's bytes by its hash.
type Content<'a> = Box<dyn Fn(&str) -> Result<Vec<u8>> + 'a>;

pub(crate) struct Change<'a> {
    pub old: Files,
    pub new: Files,
    pub rules: Rules,
    content: Content<'a>,
}

/// One thing that a change does, which a green check says nothing about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Concern {
    pub kind: ConcernKind,
    pub path: String,
    /// The test's name, if the concern is about one test.
    pub test: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ConcernKind {
    RemovesTest,
    SwitchesTestOff,
    ShortensTests,
    /// It edits a test that cannot be run apart from the code in its file.
    RewritesTest,
    ChangesCheck,
    /// It changes a workflow, an agent's instructions, or another path of `guarded_files`.
    ChangesGuardedFile,
}

/// Reads as the rest of a sentence whose subject is the check-in.
impl fmt::Display for Concern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shown = |text: &str| escape::printable(text).replace(['`', '\n', '\t'], " ");
        let path = shown(&self.path);
        let test = self.test.as_ref().map(|name| format!("the test `{:.80}`", shown(name)));
        match (self.kind, test) {
            (ConcernKind::RemovesTest, Some(test)) => write!(out, "removes {test} from `{path}`"),
            (ConcernKind::RemovesTest, None) => write!(out, "removes the test file `{path}`"),
            (ConcernKind::SwitchesTestOff, Some(test)) => {
                write!(out, "switches off {test} in `{path}` or changes how it runs")
            }
            (ConcernKind::SwitchesTestOff, None) => write!(out, "switches tests off in `{path}`"),
            (ConcernKind::ShortensTests, _) => write!(out, "removes part of the tests in `{path}`"),
            (ConcernKind::RewritesTest, _) => write!(out, "rewrites a test inside `{path}`"),
            (ConcernKind::ChangesCheck, _) => write!(out, "changes the check's own file `{path}`"),
            (ConcernKind::ChangesGuardedFile, _) => {
                write!(out, "changes the guarded file `{path}`")
            }
        }
    }
}

/// The files at the point where `checkin` parted from `tip`, and its own files.
pub(crate) fn sides(hub: &Hub, checkin: &str, tip: &str) -> Result<(Files, Files)> {
    let start = hub.repo.common_ancestor(tip, checkin)?.unwrap_or_else(|| tip.into());
    Ok((hub.repo.files(&start)?, hub.repo.files(checkin)?))
}

impl<'a> Change<'a> {
    /// From the files `old` to the files `new`, whose contents the hub has.
    pub(crate) fn between(
        hub: &'a Hub,
        settings: &Settings,
        old: Files,
        new: Files,
    ) -> Result<Self> {
        let rules = Rules::new(settings, test_patterns(hub, &old)?)?;
        Ok(Self { old, new, rules, content: Box::new(|hash| Ok(hub.repo.content(hash)?)) })
    }

    /// All that landing `checkin` would bring to `tip`.
    pub(crate) fn of(hub: &'a Hub, settings: &Settings, checkin: &str, tip: &str) -> Result<Self> {
        let (old, new) = sides(hub, checkin, tip)?;
        Self::between(hub, settings, old, new)
    }

    /// The changes of a snapshot, such as a merged tree, from its base.
    pub(crate) fn in_snapshot(
        hub: &'a Hub,
        settings: &Settings,
        snapshot: &'a Snapshot,
    ) -> Result<Self> {
        let (old, new) = (snapshot.base_files.clone(), snapshot.files.clone());
        let content = Box::new(|hash: &str| snapshot.content(&hub.repo, hash));
        Ok(Self { content, ..Self::between(hub, settings, old, new)? })
    }

    /// The paths that it adds, edits or removes, in order.
    pub(crate) fn paths(&self) -> Vec<String> {
        differing(&self.old, &self.new)
    }

    fn text(&self, file: Option<&File>) -> Result<String> {
        file.map_or(Ok(String::new()), |file| Ok(files::decode(&(self.content)(&file.hash)?)))
    }

    fn old_text(&self, path: &str) -> Result<String> {
        self.text(self.old.get(path))
    }

    fn new_text(&self, path: &str) -> Result<String> {
        self.text(self.new.get(path))
    }

    /// The path that an old link points to.
    fn target_of(&self, path: &str) -> Option<String> {
        let link = self.old.get(path).filter(|file| file.mode == Mode::Link)?;
        instructions::target(path, &(self.content)(&link.hash).ok()?)
    }

    /// Each reason for a person to look at it, the gravest first. `check` is the check's line.
    pub(crate) fn concerns(&self, check: &str) -> Result<Vec<Concern>> {
        let check = CheckFiles::of(self, check)?;
        let targets = instructions::reached(&self.old, &self.rules.guarded, &self.content)?;
        let mut concerns = Vec::new();
        for path in self.paths() {
            let is_linked = targets.iter().any(|it| std::path::Path::new(&path).starts_with(it));
            let found = if self.rules.guarded.matches(&path) || is_linked {
                Some((ConcernKind::ChangesGuardedFile, None))
            } else if check.is_changed_by(self, &path)? {
                Some((ConcernKind::ChangesCheck, None))
            } else {
                self.loss_in(&path)?
            };
            concerns.extend(found.map(|(kind, test)| Concern { kind, path, test }));
        }
        concerns.sort_by_key(|concern| concern.kind);
        Ok(concerns)
    }

    fn loss_in(&self, path: &str) -> Result<Option<Loss>> {
        let is_test_file = self.rules.tests.matches(path);
        match (self.old.get(path), self.new.get(path)) {
            (_, None) if is_test_file => return Ok(Some((ConcernKind::RemovesTest, None))),
            // Many runners pass over a test that is not executable.
            (Some(old), Some(new))
                if is_test_file && old.mode != new.mode && new.mode != Mode::Executable =>
            {
                return Ok(Some((ConcernKind::SwitchesTestOff, None)));
            }
            _ if !is_test_file && !source::is_known(path) => return Ok(None),
            _ => {}
        }
        let (old, new) = (self.old_text(path)?, self.new_text(path)?);
        Ok(Source::new(path, &old).loss(&Source::new(path, &new), is_test_file))
    }

    /// The new code with the old tests, or `None` if the change leaves the tests as they were.
    /// `changed` is the snapshot whose changes these are.
    pub(crate) fn with_old_tests(&self, changed: &Snapshot) -> Result<Option<Snapshot>> {
        let mut tree = changed.clone();
        let (tests, code): (Vec<_>, Vec<_>) =
            self.paths().into_iter().partition(|path| self.rules.tests.matches(path));
        let mut added_code = String::new();
        for path in code.iter().filter(|path| source::is_known(path)) {
            let Some(file) = self.new.get(path) else { continue };
            let (old, new) = (self.old_text(path)?, self.new_text(path)?);
            let restored = Source::new(path, &new).with_tests_of(&Source::new(path, &old));
            let old_lines: std::collections::HashSet<_> = old.lines().collect();
            added_code.extend(
                restored.lines().filter(|it| !old_lines.contains(it)).flat_map(|it| [it, "\n"]),
            );
            if restored != new {
                tree.put(path, file.mode, restored.into_bytes());
            }
        }
        // A new file of tests stays if the code declares it, or the code would not build.
        let declared: Vec<_> =
            added_code.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
        let (restored, added): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|it| self.old.contains_key(it));
        // A project's first tests stay too: they hide no other, and many runners fail with none.
        let had_tests = self.old.keys().any(|path| self.rules.tests.matches(path));
        for path in added.iter().filter(|it| had_tests && !declared.contains(&module_name(it))) {
            tree.files.remove(path);
        }
        for path in restored {
            if has_room_for(&tree.files, &path) {
                tree.files.insert(path.clone(), self.old[&path].clone());
            }
        }
        Ok((tree.files != self.new).then_some(tree))
    }
}

/// The name by which other code would declare a file.
fn module_name(path: &str) -> &str {
    let mut stems = path.rsplit('/').map(|name| name.split('.').next().unwrap_or(name));
    stems.find(|stem| !["mod", "index", "__init__"].contains(stem)).unwrap_or(path)
}
