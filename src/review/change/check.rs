//! Finds the files that make up a check: the scripts that its shell line runs, the scripts that
//! those run, and the settings of test programs. A list of dependencies is no part of it, and
//! neither is a file that the check only reads, or a program whose output it examines.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Change;
use super::rules::{DEFAULTS, Manifest, THE_DEFAULTS, patterns};
use crate::error::Result;
use crate::workspace::patterns::Patterns;

/// Scripts that a package manager runs although no command names them.
const IMPLIED_SCRIPTS: [&str; 3] = ["test", "install", "prepare"];
/// The options after which a command names a file or a folder that holds further commands.
const FILE_OPTIONS: [&str; 5] = ["-f", "--file", "--config", "--require", "--import"];

/// One simple command of a shell text, without the words that only lead up to its program.
struct Command<'a> {
    program: &'a str,
    arguments: Vec<&'a str>,
    /// Its output is compared with something, so it is the program under test.
    is_examined: bool,
}

fn commands(text: &str) -> Vec<Command<'_>> {
    let rules = &DEFAULTS.check;
    let (mut commands, mut is_captured, mut is_passed_on) = (Vec::<Command>::new(), false, false);
    let lines = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#'));
    for piece in lines.flat_map(pieces) {
        let words = piece.split(|it: char| it.is_whitespace() || ";&|()`".contains(it));
        let words =
            words.map(|word| word.trim_matches(['"', '\'', '@'])).filter(|it| !it.is_empty());
        let leads_up = |word: &&str| {
            rules.wrappers.iter().any(|it| it == word)
                || word.contains('=')
                || word.starts_with(|it: char| it == '-' || it.is_ascii_digit())
        };
        let mut words = words.skip_while(leads_up);
        if let Some(program) = words.next() {
            if let Some(before) = commands.last_mut().filter(|_| is_passed_on) {
                before.is_examined |= rules.comparers.iter().any(|it| it == program);
            }
            commands.push(Command {
                program,
                arguments: words.collect(),
                is_examined: is_captured,
            });
            is_passed_on = piece.ends_with('|') || piece.contains('>');
        } else {
            // The second half of `||`.
            is_passed_on &= piece != "|";
        }
        is_captured = piece.ends_with("$(");
    }
    commands
}

/// Cuts a line after each operator. A `$(…)` with no space or one that finds the script's own
/// folder is a part of a word.
fn pieces(line: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut skip_to) = (Vec::new(), 0, 0);
    for (at, character) in line.char_indices() {
        if let Some(inner) = line[at..].strip_prefix("$(").and_then(|it| it.split_once(')'))
            && inner.1.trim_start_matches('"').starts_with('/')
        {
            skip_to = at + inner.0.len() + 3;
        }
        if at >= skip_to && ";&|()`".contains(character) {
            pieces.push(&line[start..=at]);
            start = at + 1;
        }
    }
    pieces.push(&line[start..]);
    pieces
}

impl Command<'_> {
    fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    fn is_interpreter(&self) -> bool {
        let name = self.name();
        let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        DEFAULTS.check.interpreters.iter().any(|it| it == name || it == unversioned)
    }

    /// The names of what it runs, which may or may not be files of the project.
    fn runs(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.program.contains('/').then(|| self.program.to_owned()));
        for pair in self.arguments.windows(2) {
            if pair[0] == "-m" && self.is_interpreter() {
                let module = pair[1].replace('.', "/");
                names.extend([format!("{module}.py"), format!("{module}/__main__.py")]);
                return names;
            }
            let takes_commands = self.is_interpreter() || self.is_tool();
            names.extend(
                (takes_commands && FILE_OPTIONS.contains(&pair[0])).then(|| pair[1].into()),
            );
        }
        if self.is_interpreter() {
            let looks_like_file =
                |word: &&&str| word.contains(['/', '.']) && !word.starts_with('-');
            let first = self.arguments.iter().find(|word| !word.starts_with('-'));
            // After `$(dirname "$0")`, the first word is not yet the file.
            let file = self.arguments.iter().find(looks_like_file);
            names.extend(first.into_iter().chain(file).map(|word| (*word).to_owned()));
        } else if self.program.starts_with('$') {
            names.extend(self.arguments.iter().find(|it| it.contains('/')).map(|it| (*it).into()));
        }
        names
    }

    fn is_tool(&self) -> bool {
        DEFAULTS.check.tools.contains_key(self.name())
    }
}

/// What a check is made of, on the side of a change that has not been changed.
pub(super) struct CheckFiles {
    scripts: BTreeSet<String>,
    /// The files of the tools that it runs, such as makefiles.
    of_tools: Vec<&'static Patterns>,
    /// Every word of its commands, among them the names of a manifest's scripts.
    words: BTreeSet<String>,
    /// The setting `check_files`, and whether that asks for what is found here too.
    listed: Patterns,
    takes_found: bool,
}

impl CheckFiles {
    pub fn of(change: &Change, line: &str) -> Result<Self> {
        let mut listed = change.rules.check_files.clone();
        let takes_found = listed.iter().any(|it| it == THE_DEFAULTS);
        listed.retain(|it| it != THE_DEFAULTS);
        let mut found = Self {
            scripts: BTreeSet::new(),
            of_tools: Vec::new(),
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
                texts = found.manifests_scripts(change)?;
                texts.retain(|text| !read.contains(text));
            }
        }
        Ok(found)
    }

    /// Notes what a shell text runs, and gives the texts of the scripts that are new among that.
    fn follow(&mut self, change: &Change, text: &str) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for command in commands(text).iter().filter(|command| !command.is_examined) {
            self.words.extend(command.arguments.iter().map(|word| (*word).to_owned()));
            let mut paths =
                Vec::from_iter(command.runs().iter().flat_map(|it| change.files_called(it)));
            if let Some(files) = DEFAULTS.check.tools.get(command.name())
                && !self.of_tools.iter().any(|known| std::ptr::eq(*known, files))
            {
                self.of_tools.push(files);
                paths.extend(change.old.keys().filter(|path| files.matches(path)).cloned());
            }
            for path in paths {
                let text = change.old_text(&path)?;
                let is_shell = is_shell(&path, &text);
                let is_one_test =
                    change.rules.tests.matches(&path) && !(is_shell && starts_tests(change, &text));
                if !is_one_test && self.scripts.insert(path.clone()) {
                    let is_of_tool = self.of_tools.iter().any(|files| files.matches(&path));
                    texts.extend((is_shell || is_of_tool).then_some(text));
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
    pub fn is_changed_by(&self, change: &Change, path: &str) -> Result<bool> {
        let rules = &DEFAULTS.check;
        if self.listed.matches(path) {
            return Ok(true);
        }
        if !self.takes_found || self.listed.excepts(path) {
            return Ok(false);
        }
        let texts =
            || Ok::<_, crate::error::Error>([change.old_text(path)?, change.new_text(path)?]);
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
        Ok(self.scripts.contains(path)
            || rules.files.matches(path)
            || self.of_tools.iter().any(|files| files.matches(path)))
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
        let only_includes = [".", "source"].contains(&command.program);
        command.is_tool()
            || command
                .arguments
                .windows(2)
                .any(|it| it[0] == "-m" && DEFAULTS.check.tools.contains_key(it[1]))
            || (!only_includes && command.runs().iter().any(is_test))
    })
}

impl Change<'_> {
    /// The files that a command may mean by a name. The folder that it runs in is not known, so
    /// where no file has that very path, each one counts whose path ends so.
    fn files_called(&self, name: &str) -> Vec<String> {
        let is_known = |part: &&str| !part.contains(['$', '"']) && !["", ".", ".."].contains(part);
        let mut parts = Vec::from_iter(name.rsplit('/').take_while(is_known));
        parts.reverse();
        let (path, all) = (parts.join("/"), self.old.keys().chain(self.new.keys()));
        let mut found: Vec<_> = match self.old.contains_key(&path) {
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
