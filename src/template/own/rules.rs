//! Reads a makefile, or a file like one, far enough to list the commands that some targets run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// Bounds the work for variables and included files that refer to themselves.
const MOST_DEPTH: usize = 8;
const LINE_BYTES: usize = 64 << 10;
/// Stands for a value that cannot be known here. No program's name has this character.
const UNKNOWN: &str = "%";

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^ *(?:export |override )?([\w.-]+)\s*([:?+]*)=\s*(.*)").expect("a valid pattern")
});
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$[({]([^(){}]*)[)}]|\{\{\s*(\w*)\s*\}\}").expect("a valid pattern")
});

#[derive(Default)]
pub(crate) struct Rules {
    variables: BTreeMap<String, String>,
    rules: Vec<Rule>,
}

struct Rule {
    targets: String,
    prerequisites: String,
    commands: Vec<String>,
}

impl Rules {
    /// `include` gives the text of another file.
    pub(crate) fn read(text: &str, include: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut rules = Self::default();
        rules.variables.insert("MAKE".into(), "make".into());
        rules.add(text, include, &mut BTreeSet::new());
        rules
    }

    fn add(
        &mut self,
        text: &str,
        include: &dyn Fn(&str) -> Option<String>,
        read: &mut BTreeSet<String>,
    ) {
        let mut is_in_rule = false;
        for line in text.replace("\\\n", " ").lines().filter(|it| !it.trim_start().starts_with('#'))
        {
            if let Some(rule) =
                self.rules.last_mut().filter(|_| is_in_rule && line.starts_with(['\t', ' ']))
            {
                rule.commands.push(line.into());
            } else if let Some(found) = ASSIGNMENT.captures(line) {
                let value = self.variables.entry(found[1].into()).or_default();
                *value = format!("{} {}", if &found[2] == "+" { &**value } else { "" }, &found[3])
                    .trim()
                    .into();
                is_in_rule = false;
            } else if let Some(names) = line.trim_start_matches('-').strip_prefix("include ") {
                for name in names.split_whitespace() {
                    if let Some(text) = read.insert(name.into()).then(|| include(name)).flatten() {
                        self.add(&text, include, read);
                    }
                }
                is_in_rule = false;
            } else if let Some((targets, rest)) = line.split_once(':') {
                let rest = rest.split('#').next().unwrap_or_default();
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                let (targets, prerequisites) = (targets.into(), prerequisites.into());
                self.rules.push(Rule { targets, prerequisites, commands: vec![command.into()] });
                is_in_rule = true;
            }
        }
    }

    /// Puts in the variables. The commands of `$(shell …)` are added to `commands`.
    fn expanded(&self, text: &str, commands: &mut Vec<String>) -> String {
        let mut text = text.to_owned();
        for _ in 0..MOST_DEPTH {
            if text.len() > LINE_BYTES {
                break;
            }
            let value = |found: &Captures| {
                let name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
                commands.extend(name.strip_prefix("shell ").map(Into::into));
                self.variables.get(name).map_or(UNKNOWN.into(), Clone::clone)
            };
            // A doubled dollar sign is the shell's, so it is set aside until the end.
            text = REFERENCE.replace_all(&text.replace("$$", "\0"), value).into_owned();
        }
        text.replace('\0', "$")
    }

    /// The commands of the targets among `arguments`, or of the first target, and of all that they need.
    pub(super) fn commands_for(&self, arguments: &[String]) -> Vec<String> {
        let mut commands = Vec::new();
        let words = |text: &str, commands: &mut Vec<String>| -> Vec<String> {
            self.expanded(text, commands).split_whitespace().map(Into::into).collect()
        };
        let mut left: Vec<_> =
            self.rules.iter().map(|rule| (words(&rule.targets, &mut commands), rule)).collect();
        let targets = || left.iter().flat_map(|(targets, _)| targets);
        let mut wanted: BTreeSet<_> =
            targets().filter(|it| arguments.contains(it)).cloned().collect();
        if wanted.is_empty() {
            wanted.extend(targets().find(|it| !it.starts_with('.') && !it.contains('%')).cloned());
        }
        // A pattern may fit any target.
        while let Some(place) = left.iter().position(|(targets, _)| {
            targets.iter().any(|it| wanted.contains(it) || it.contains('%'))
        }) {
            let (_, rule) = left.remove(place);
            wanted.extend(words(&rule.prerequisites, &mut commands));
            for line in &rule.commands {
                let line = self.expanded(line, &mut commands);
                commands.push(line.trim_start_matches(['\t', ' ', '@', '-', '+']).into());
            }
        }
        commands
    }
}
