//! Reads shell text far enough to tell which programs it names. Nothing here runs or expands it.

use std::iter::Peekable;
use std::str::Chars;

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// Words after which a command still has to begin.
const LEADING: &str = "! { if then elif else while until do time exec env nohup";
/// Words that the shell carries out itself.
const BUILT_IN: &str = ". : [ [[ } alias break builtin case cd command continue declare done echo esac eval \
    exit export false fi for function getopts hash kill let local mapfile popd printf pushd pwd read readonly \
    return select set shift shopt source test trap true type typeset ulimit umask unset wait";
/// Words with which a line may skip a command, or change where programs are looked for.
const BRANCHING: &str = "! . alias case eval exit export for function if source until while";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

pub(crate) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a word could be a program's name on the PATH.
pub(crate) fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.len() <= 64
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte))
}

/// The programs in a script's `#!` line: its interpreter, after `env` if that starts it.
pub(crate) fn interpreter(script: &str) -> Vec<&str> {
    let line = script.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut words = line.split_whitespace().filter(|it| !it.starts_with('-') && !it.contains('='));
    let first = words.next();
    first.into_iter().chain(words.next().filter(|_| first.map(base_name) == Some("env"))).collect()
}

fn is_assignment(word: &str) -> bool {
    let in_name = |it: char| it.is_ascii_alphanumeric() || "_+".contains(it);
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(in_name))
}

/// A command from its own first word on, without keywords and assignments before it.
pub(crate) fn proper(command: &[String]) -> &[String] {
    let leads = |word: &&String| is_among(LEADING, word) || is_assignment(word);
    &command[command.iter().take_while(leads).count()..]
}

/// The program that a command starts, as a name or a path, unless the shell carries it out itself.
pub(crate) fn program(command: &[String]) -> Option<&str> {
    proper(command).first().map(String::as_str).filter(|word| !is_among(BUILT_IN, word))
}

/// Whether a line cannot succeed unless the PATH has each program that it starts.
pub(crate) fn needs_all_it_names(line: &str) -> bool {
    let branches = |command: &Vec<String>| {
        command.first().into_iter().chain(proper(command).first()).any(|it| is_among(BRANCHING, it))
    };
    !["|", ";", "\n", "(", "`", "PATH"].iter().any(|mark| line.trim().contains(mark))
        && !commands(line).iter().any(branches)
}

/// Splits text into simple commands, and each of those into words without their quotes.
pub(crate) fn commands(text: &str) -> Vec<Vec<String>> {
    let mut reader = Reader::default();
    let mut rest = text.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\\' => reader.word.extend(rest.next().filter(|it| *it != '\n')),
            '\'' => reader.word.extend(rest.by_ref().take_while(|it| *it != '\'')),
            '"' => reader.read_quoted(&mut rest),
            '#' if reader.word.is_empty() => while rest.next_if(|it| *it != '\n').is_some() {},
            '<' | '>' => reader.read_redirection(next, &mut rest),
            '(' if rest.next_if_eq(&')').is_some() => reader.note_function(),
            '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
                reader.end_command();
                if let Some(end) = reader.document_end.take_if(|_| next == '\n') {
                    skip_document(&mut rest, &end);
                }
                // What follows a command's result is more of the outer command's arguments.
                if next == ')' && rest.peek().is_some_and(|it| !"\n;&|)".contains(*it)) {
                    reader.words.push(":".into());
                }
            }
            _ if next.is_whitespace() => reader.end_word(),
            _ => reader.word.push(next),
        }
    }
    reader.end_command();
    let Reader { mut commands, functions, .. } = reader;
    let calls_function =
        |it: &Vec<String>| program(it).is_some_and(|name| functions.iter().any(|it| it == name));
    commands.iter_mut().filter(|it| calls_function(it)).for_each(|it| it.insert(0, ":".into()));
    commands
}

#[derive(Default)]
struct Reader {
    commands: Vec<Vec<String>>,
    words: Vec<String>,
    word: String,
    functions: Vec<String>,
    /// The next word is where input comes from or output goes.
    awaits_file: bool,
    /// The next word is the line that ends a here-document.
    awaits_document: bool,
    document_end: Option<String>,
}

impl Reader {
    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        if word.is_empty() {
        } else if std::mem::take(&mut self.awaits_document) {
            self.document_end = Some(word.trim_start_matches('-').into());
        } else if !std::mem::take(&mut self.awaits_file) {
            self.words.push(word);
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.awaits_file = false;
        if !self.words.is_empty() {
            self.commands.push(std::mem::take(&mut self.words));
        }
    }

    fn note_function(&mut self) {
        self.end_word();
        self.functions.extend(self.words.pop());
    }

    fn read_quoted(&mut self, rest: &mut Peekable<Chars>) {
        while let Some(next) = rest.next().filter(|it| *it != '"') {
            self.word.extend(if next == '\\' { rest.next() } else { Some(next) });
        }
    }

    fn read_redirection(&mut self, mark: char, rest: &mut Peekable<Chars>) {
        if self.word.bytes().all(|byte| byte.is_ascii_digit()) {
            self.word.clear();
        }
        self.end_word();
        let marks = 1 + std::iter::from_fn(|| rest.next_if(|it| "<>&".contains(*it))).count();
        self.awaits_document = mark == '<' && marks == 2;
        self.awaits_file = !self.awaits_document;
    }
}

fn skip_document(rest: &mut Peekable<Chars>, end: &str) {
    while rest.peek().is_some() {
        let line: String = rest.by_ref().take_while(|it| *it != '\n').collect();
        if line.trim() == end {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn programs(text: &str) -> String {
        let commands = commands(text);
        commands.iter().filter_map(|it| program(it)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn programs_are_told_from_arguments_keywords_and_text() {
        assert_eq!(
            programs("A=1 env B=2 one x >out 2>&1 && cd sub; two 'a; b' | three"),
            "one two three"
        );
        assert_eq!(programs("if one; then\n  # no\n  echo \"no; no\" $(two) no\nfi"), "one two");
        assert_eq!(
            programs("own() { one \\\n no; }\nown\ntwo <<'E'\nno\nE\n./three"),
            "one two ./three"
        );
        assert_eq!(interpreter("#!/usr/bin/env -S node --x\nno"), ["/usr/bin/env", "node"]);
    }

    #[test]
    fn only_a_straight_line_needs_all_that_it_names() {
        assert!(needs_all_it_names("A=1 one && two 2>&1"));
        for line in ["one || true", "one; true", "! one", ". ./env && one", "PATH=bin one"] {
            assert!(!needs_all_it_names(line), "{line}");
        }
    }
}
