//! Finds the programs that shell lines name, directly or through the project's own scripts.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use ocx2_fossil::{Files, Repository};
use serde_json::Value;

use super::rules::Rules;
use crate::base::files::{decode, resolved};
use crate::base::shell::{self, Command};
use crate::node::host::fits;
use crate::node::host::known::{Format, KNOWN, Scripts};

/// The most scripts that are read, in case a project's scripts call each other without end.
const MOST_SCRIPTS: usize = 1000;
const MOST_DEPTH: usize = 16;
/// Commands whose arguments are only text.
const PRINTING: [&str; 2] = ["echo", "printf"];

#[derive(Default)]
pub(crate) struct Named {
    /// The names that begin a command.
    pub started: BTreeSet<String>,
    /// Every word that may be a program's name, such as the one that `timeout 60` goes on with.
    pub mentioned: BTreeSet<String>,
}

struct Walk<'a> {
    repo: &'a Repository,
    checkin: Option<&'a str>,
    /// The project's files. They are read only when a line leads into the project.
    files: OnceCell<Files>,
    /// Each file, or part of a file, that has been read.
    seen: BTreeSet<(String, String)>,
    depth: usize,
    named: Named,
}

impl Named {
    /// Reads the project's scripts as they are in `checkin`.
    pub(crate) fn by(lines: &[&str], repo: &Repository, checkin: Option<&str>) -> Self {
        let (files, seen, named) = Default::default();
        let mut walk = Walk { repo, checkin, files, seen, depth: 0, named };
        lines.iter().for_each(|line| walk.shell_text(line, ""));
        walk.named
    }
}

/// A path from the top of the tree.
fn joined(folder: &str, path: &str) -> String {
    resolved(folder, path).0
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Walk<'_> {
    fn files(&self) -> &Files {
        let read = || self.repo.files(self.checkin?).ok();
        self.files.get_or_init(|| read().unwrap_or_default())
    }

    fn text(&self, path: &str) -> Option<String> {
        let bytes = self.repo.content(&self.files().get(path)?.hash).ok()?;
        Some(decode(&bytes).replace("\r\n", "\n"))
    }

    fn is_new(&mut self, path: &str, part: &str) -> bool {
        self.seen.len() < MOST_SCRIPTS && self.seen.insert((path.into(), part.into()))
    }

    fn mention(&mut self, text: &str) {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"._-+/".contains(it));
        // `${TOOL:-name}` leaves a dash before the name, which an option has too.
        let words =
            words.map(|it| it.strip_prefix('-').filter(|_| text.contains(":-")).unwrap_or(it));
        self.named.mentioned.extend(words.filter(|it| shell::is_name(it)).map(Into::into));
    }

    fn shell_text(&mut self, text: &str, folder: &str) {
        if self.depth == MOST_DEPTH {
            return;
        }
        self.depth += 1;
        let mut folders = vec![folder.to_owned()];
        for command in shell::commands(text) {
            let proper = command.proper();
            let prints = proper.first().is_some_and(|word| PRINTING.contains(&&**word));
            let words = command.words.iter().filter(|it| !prints || it.contains("$("));
            words.for_each(|it| self.mention(it));
            match proper {
                // `"$(cd .. && pwd)"` only finds out a folder's name.
                [cd, .., to] if cd == "cd" && !to.contains('$') && !command.is_quoted => {
                    folders.extend(folders.last().map(|from| joined(from, to)));
                }
                _ if prints => {}
                _ => self.command(&command, &folders),
            }
        }
        self.depth -= 1;
    }

    /// `folders` are those that the command may run in, since a `cd` may have ended with its subshell.
    fn command(&mut self, command: &Command, folders: &[String]) {
        let program = command.program();
        self.named.started.extend(program.filter(|it| shell::is_name(it)).map(Into::into));
        let (mut runs_scripts, mut is_shell) = (false, false);
        for (place, word) in command.words.iter().enumerate() {
            let (name, arguments) = (shell::base_name(word), &command.words[place + 1..]);
            if is_shell && word.contains(' ') {
                folders.last().into_iter().for_each(|folder| self.shell_text(word, folder));
            } else if runs_scripts || word.contains('/') || word.ends_with(".sh") {
                // In `"$(dirname "$0")"/lint.sh`, only what follows the unknown part can be looked for.
                let known = word
                    .rsplit_once('$')
                    .map_or(&**word, |(_, rest)| rest.split_once('/').map_or("", |it| it.1));
                let is_run = runs_scripts || program == Some(word) || word.ends_with(".sh");
                folders.iter().for_each(|folder| self.file(&joined(folder, known), folder, is_run));
                if program == Some(word) && KNOWN.companions.contains_key(name) {
                    self.mention(&KNOWN.companions[name].join(" "));
                }
            }
            is_shell |= shell::is_shell(name);
            runs_scripts |= is_shell
                || KNOWN.interpreters.iter().any(|it| it == name)
                || place == 0 && [".", "source"].contains(&name);
            // Many programs run `NAME-WORD` for `NAME WORD`.
            if let Some(first) = arguments.first().filter(|_| program == Some(word)) {
                self.mention(&format!("{word}-{first}"));
            }
            for kind in KNOWN.scripts.iter().filter(|it| it.programs.iter().any(|it| it == name)) {
                folders.iter().for_each(|folder| self.scripts(kind, arguments, folder));
            }
        }
    }

    /// Reads a script. A file that is only an argument counts if it begins with `#!`.
    fn file(&mut self, path: &str, folder: &str, is_run: bool) {
        let text = self.text(path).filter(|text| is_run || text.starts_with("#!"));
        let Some(text) = text.filter(|_| self.is_new(path, "")) else { return };
        let interpreter = shell::interpreter(&text).last().map(|it| shell::base_name(it));
        self.mention(interpreter.unwrap_or_default());
        let name = shell::base_name(path);
        if interpreter.map_or(name.ends_with(".sh") || !name.contains('.'), shell::is_shell) {
            // A script runs in its caller's folder, but often names files from its own.
            let own =
                format!("cd {}\n{text}", "../".repeat(folder.split('/').count()) + folder_of(path));
            self.shell_text(&own, folder);
        } else {
            // In another language, a command is the first word of a quoted text.
            let quoted = text.split(['"', '\'', '`']).skip(1);
            quoted
                .filter_map(|it| it.split(' ').next())
                .filter(|it| shell::is_name(it))
                .for_each(|it| self.mention(it));
        }
    }

    /// Follows a program such as `make` into the file that holds its commands.
    fn scripts(&mut self, kind: &Scripts, arguments: &[String], folder: &str) {
        let values = arguments.iter().map(|it| it.rsplit('=').next().unwrap_or(it));
        let mut paths = Vec::new();
        for place in values.map(|it| joined(folder, it)).chain([folder.into()]) {
            let usual = kind.files.iter().map(|name| joined(&place, name));
            paths.extend(usual.into_iter().find(|path| self.files().contains_key(path)));
        }
        let given = arguments.windows(2).filter(|pair| pair[0] == "-f");
        paths.extend(given.map(|pair| joined(folder, &pair[1])));
        if arguments
            .iter()
            .any(|it| kind.in_every_folder.iter().any(|flag| it.split('=').next() == Some(flag)))
        {
            let is_such = |path: &&String| kind.files.iter().any(|it| it == shell::base_name(path));
            paths.extend(self.files().keys().filter(is_such).cloned());
        }
        for path in paths {
            let text = self
                .is_new(&path, &format!("with {}", arguments.join(" ")))
                .then(|| self.text(&path));
            let Some(text) = text.flatten() else { continue };
            let lines = match kind.format {
                Format::Rules => {
                    let include = |name: &str| self.text(&joined(folder_of(&path), name));
                    Rules::read(&text, &include).commands_for(arguments)
                }
                Format::Scripts => scripts_for(&text, arguments),
                Format::Words => {
                    text.lines()
                        .filter_map(|it| it.split('#').next())
                        .for_each(|it| self.mention(it));
                    continue;
                }
            };
            lines.iter().for_each(|line| self.shell_text(line, folder_of(&path)));
        }
    }
}

/// The lines under `scripts` that the arguments name, with those that run before and after them.
fn scripts_for(json: &str, arguments: &[String]) -> Vec<String> {
    let json: Value = serde_json::from_str(json).unwrap_or_default();
    let is_asked = |name: &str| {
        let names = ["", "pre", "post"].into_iter().filter_map(|it| name.strip_prefix(it));
        names.into_iter().any(|name| arguments.iter().any(|it| fits(it, name)))
    };
    let scripts = json["scripts"].as_object().into_iter().flatten();
    scripts
        .filter(|(name, _)| is_asked(name))
        .filter_map(|(_, line)| Some(line.as_str()?.into()))
        .collect()
}
