//! Finds the files that make up a check: the scripts that its shell line runs, the scripts that
//! those run, and the settings of test programs. A list of dependencies is no part of it, and
//! neither is a file that the check only reads, or a program whose output it examines.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Change;
use super::rules::{DEFAULTS, Manifest, THE_DEFAULTS, patterns};
use super::shell::commands;
use crate::base::error::{Error, Result};
use crate::workspace::patterns::Patterns;

/// Scripts that a package manager runs although no command names them.
const IMPLIED_SCRIPTS: [&str; 3] = ["test", "install", "prepare"];

/// The files and words that make up a check, as they were before the change.
pub(crate) struct CheckFiles {
    scripts: BTreeSet<String>,
    /// The files of the tools that it runs, such as makefiles.
    of_tools: BTreeMap<String, &'static Patterns>,
    /// One of those tools is run with no target named.
    runs_first_target: bool,
    /// Every word of its commands, among them the names of a manifest's scripts.
    words: BTreeSet<String>,
    /// The paths in the setting `check_files`. The next field says whether it also asks for what is
    /// found here.
    listed: Patterns,
    takes_found: bool,
}

impl CheckFiles {
    pub(crate) fn of(change: &Change, line: &str) -> Result<Self> {
        let mut listed = change.rules.check_files.clone();
        let takes_found = listed.iter().any(|it| it == THE_DEFAULTS);
        listed.retain(|it| it != THE_DEFAULTS);
        let mut found = Self {
            scripts: BTreeSet::new(),
            of_tools: BTreeMap::new(),
            runs_first_target: false,
            words: IMPLIED_SCRIPTS.map(String::from).into(),
            listed: patterns("check_files", listed)?,
            takes_found,
        };
        let (mut texts, mut read) = (vec![line.to_owned()], BTreeSet::new());
        while let Some(text) = texts.pop() {
            if read.insert(text.clone()) {
                texts.extend(found.follow(change, &text)?);
            }
            if texts.is_empty() {
                texts =
                    [found.manifests_scripts(change)?, found.targets_commands(change)?].concat();
                texts.retain(|text| !read.contains(text));
            }
        }
        Ok(found)
    }

    /// Notes what a shell text runs, and gives the texts of the scripts that are new among that.
    fn follow(&mut self, change: &Change, text: &str) -> Result<Vec<String>> {
        let (rules, mut texts) = (&DEFAULTS.check, Vec::new());
        for command in commands(text) {
            self.words.extend(command.arguments.iter().cloned());
            if let Some(files) = rules.tools.get(command.name()) {
                self.of_tools.insert(command.name().into(), files);
                self.runs_first_target |= command.first_operand().is_none();
            }
            let paths = command.runs().into_iter().flat_map(|name| change.files_called(&name));
            for path in paths.filter(|path| !command.is_examined || rules.usual.matches(path)) {
                let text = change.old_text(&path)?;
                let is_shell = is_shell(&path, &text) && !self.is_of_tool(&path);
                let is_one_test =
                    change.rules.tests.matches(&path) && !(is_shell && starts_tests(change, &text));
                if !is_one_test && self.scripts.insert(path) && is_shell {
                    texts.push(text);
                }
            }
        }
        Ok(texts)
    }

    fn is_of_tool(&self, path: &str) -> bool {
        self.of_tools.values().any(|files| files.matches(path))
    }

    /// The commands of the makefiles' targets that have been named so far. A target's other
    /// targets become the arguments of a `:`, which names them in turn.
    fn targets_commands(&self, change: &Change) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for path in change.old.keys().filter(|path| self.is_of_tool(path)) {
            let (mut is_named, mut is_first) = (false, self.runs_first_target);
            for line in change.old_text(path)?.replace("\\\n", " ").lines() {
                if line.starts_with([' ', '\t']) {
                    let command = line.trim_start_matches([' ', '\t', '@', '-', '+']);
                    texts.extend(is_named.then(|| command.to_owned()));
                } else if let Some((targets, needs)) = line.split_once(':')
                    && !(targets.starts_with(['#', '.'])
                        || targets.contains('=')
                        || needs.starts_with('='))
                {
                    is_named = std::mem::take(&mut is_first)
                        || targets.split_whitespace().any(|target| self.words.contains(target));
                    texts.extend(is_named.then(|| format!(": {needs}")));
                }
            }
        }
        Ok(texts)
    }

    /// The scripts in the project's top manifests that the commands so far have named.
    fn manifests_scripts(&self, change: &Change) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for manifest in &DEFAULTS.check.manifests {
            for path in
                change.old.keys().filter(|it| !it.contains('/') && manifest.paths.matches(it))
            {
                let parts = self.parts(manifest, &change.old_text(path)?);
                texts.extend(parts.into_iter().filter_map(|it| Some(it.1.as_str()?.to_owned())));
            }
        }
        Ok(texts)
    }

    /// The entries of a manifest that belong to the check, in the order of their names.
    fn parts(&self, manifest: &Manifest, text: &str) -> Vec<(String, Value)> {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let is_run = |name: &str| {
            let names = [Some(name), name.strip_prefix("pre"), name.strip_prefix("post")];
            let is_named = |word: &String| match word.strip_suffix('*') {
                Some(start) => start.ends_with(':') && name.starts_with(start),
                None => names.contains(&Some(word)),
            };
            self.words.iter().any(is_named)
        };
        let scripts = json[&manifest.scripts].as_object().into_iter().flatten();
        let settings = manifest.keys.iter().filter_map(|key| Some((key, json.get(key)?)));
        let parts = scripts.filter(|(name, _)| is_run(name)).chain(settings);
        let mut parts = Vec::from_iter(parts.map(|(name, value)| (name.clone(), value.clone())));
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        parts
    }

    /// Whether the change to one path changes the check.
    pub(super) fn is_changed_by(&self, change: &Change, path: &str) -> Result<bool> {
        let rules = &DEFAULTS.check;
        if self.listed.matches(path) {
            return Ok(true);
        }
        if !self.takes_found || self.listed.excepts(path) {
            return Ok(false);
        }
        let texts = || Ok::<_, Error>([change.old_text(path)?, change.new_text(path)?]);
        if let Some(manifest) = rules.manifests.iter().find(|it| it.paths.matches(path)) {
            let [old, new] = texts()?.map(|text| self.parts(manifest, &text));
            return Ok(old != new);
        }
        if let Some(passage) = rules.passages.iter().find(|it| it.paths.matches(path)) {
            let [old, new] = texts()?.map(|text| {
                let found = passage.text.0.find_iter(&text);
                String::from_iter(found.flat_map(|it| it.as_str().split_whitespace()))
            });
            return Ok(old != new);
        }
        Ok(self.scripts.contains(path) || rules.files.matches(path) || self.is_of_tool(path))
    }
}

fn is_shell(path: &str, text: &str) -> bool {
    match text.lines().next().filter(|line| line.starts_with("#!")) {
        Some(line) => line.split_whitespace().any(|word| word.ends_with("sh")),
        None => path.ends_with("sh") || !path.rsplit('/').next().is_some_and(|it| it.contains('.')),
    }
}

/// Whether a script among the tests starts other tests, which makes it a part of the check.
fn starts_tests(change: &Change, text: &str) -> bool {
    commands(text).iter().filter(|command| !command.is_examined).any(|command| {
        let is_test = |name: &String| {
            name.starts_with('$') && !name.contains('/')
                || change.files_called(name).iter().any(|path| change.rules.tests.matches(path))
        };
        let only_includes = [".", "source"].contains(&&*command.program);
        command.is_tool() || (!only_includes && command.runs().iter().any(is_test))
    })
}

impl Change<'_> {
    /// The files that a command may mean by a name. The command's folder is not known, so if no
    /// file has that very path, every path that ends with the name counts.
    fn files_called(&self, name: &str) -> Vec<String> {
        let is_known = |part: &&str| !part.contains('$') && !["", ".", ".."].contains(part);
        let mut parts = Vec::from_iter(name.rsplit('/').take_while(is_known));
        parts.reverse();
        let (path, all) = (parts.join("/"), self.old.keys().chain(self.new.keys()));
        let mut found: Vec<_> = match self.old.contains_key(&path) || path.is_empty() {
            true => vec![path],
            false => {
                let end = format!("/{path}");
                all.filter(|it| **it == path || it.ends_with(&end)).cloned().collect()
            }
        };
        found.extend(Vec::from_iter(found.iter().filter_map(|link| self.target_of(link))));
        found
    }
}
