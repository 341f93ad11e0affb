//! Reads shell text far enough to tell which programs and scripts it starts. Nothing is run or
//! expanded: a substitution stays in its word as a `$`, and its commands are listed too.

use std::iter::Peekable;
use std::mem::take;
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
/// Substitutions that lie deeper are not read.
const DEPTH: usize = 16;

/// One simple command.
#[derive(Default)]
pub(crate) struct Command {
    /// Its words, without their quotes and without redirections.
    pub words: Vec<String>,
    /// The file that it reads as standard input.
    pub input: Option<String>,
    /// Its output goes into a pipe or a file.
    pub passes_on: bool,
    /// Its output becomes a word of another command, as in `$(command)`.
    pub is_captured: bool,
    /// That word is in double quotes.
    pub is_quoted: bool,
    calls_function: bool,
}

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

impl Command {
    /// Its words from its own first one on, without keywords and assignments before that.
    pub(crate) fn proper(&self) -> &[String] {
        let leads = |word: &&String| is_among(LEADING, word) || is_assignment(word);
        &self.words[self.words.iter().take_while(leads).count()..]
    }

    /// The program that it starts, as a name or a path, unless the shell carries it out itself.
    pub(crate) fn program(&self) -> Option<&str> {
        let first = self.proper().first()?;
        (!self.calls_function && !is_among(BUILT_IN, first)).then_some(first)
    }
}

/// Whether a line cannot succeed unless the PATH has each program that it starts.
pub(crate) fn needs_all_it_names(line: &str) -> bool {
    let branches = |command: &Command| {
        let mut firsts = command.words.first().into_iter().chain(command.proper().first());
        firsts.any(|it| is_among(BRANCHING, it))
    };
    !["|", ";", "\n", "(", "`", "PATH"].iter().any(|mark| line.trim().contains(mark))
        && !commands(line).iter().any(branches)
}

/// The simple commands of a text, each followed by those in its substitutions.
pub(crate) fn commands(text: &str) -> Vec<Command> {
    let Reader { mut found, functions, .. } =
        Reader::default().read(&mut text.chars().peekable(), None);
    for command in &mut found {
        command.calls_function = command.proper().first().is_some_and(|it| functions.contains(it));
    }
    found
}

type Text<'a> = Peekable<Chars<'a>>;

#[derive(Default)]
struct Reader {
    found: Vec<Command>,
    functions: Vec<String>,
    /// How many substitutions lie around this text.
    depth: usize,
    command: Command,
    /// The commands in that command's substitutions.
    inner: Vec<Command>,
    word: String,
    /// The operator, such as `>>`, whose operand is the next word.
    redirection: String,
    /// The line that ends the here-document which begins on the next line.
    document_end: Option<String>,
}

impl Reader {
    /// Reads up to the character that closes a substitution, or else to the end.
    fn read(mut self, text: &mut Text, closing: Option<char>) -> Self {
        let (mut quote, mut subshells) = (None, 0);
        while let Some(next) = text.next() {
            match (quote, next) {
                (Some(open), _) if open == next => quote = None,
                (Some('\''), _) => self.word.push(next),
                (None, _) if Some(next) == closing && subshells == 0 => break,
                (_, '\\') => self.word.extend(text.next().filter(|it| *it != '\n')),
                (_, '`' | '$') if next == '`' || text.next_if_eq(&'(').is_some() => {
                    let closing = if next == '`' { '`' } else { ')' };
                    for command in self.read_substitution(text, closing) {
                        command.is_captured = true;
                        command.is_quoted |= quote.is_some();
                    }
                }
                (Some(_), _) => self.word.push(next),
                (_, '"' | '\'') => quote = Some(next),
                (_, '#') if self.word.is_empty() => {
                    while text.next_if(|it| *it != '\n').is_some() {}
                }
                (_, '<' | '>') if text.next_if_eq(&'(').is_some() => {
                    self.read_substitution(text, ')');
                }
                (_, '<' | '>') => self.read_redirection(text, next),
                (_, '(') if text.next_if_eq(&')').is_some() => {
                    self.end_word();
                    self.functions.extend(self.command.words.pop());
                    self.end_command();
                }
                (_, '\n' | ';' | '&' | '|' | '(' | ')') => {
                    match next {
                        '|' => self.command.passes_on |= text.next_if_eq(&'|').is_none(),
                        '(' => subshells += 1,
                        // A pattern of `case` ends with a bracket that closes nothing.
                        ')' if subshells > 0 => subshells -= 1,
                        _ => {}
                    }
                    self.end_command();
                    if let Some(end) = self.document_end.take_if(|_| next == '\n') {
                        skip_document(text, &end);
                    }
                }
                _ if next.is_whitespace() => self.end_word(),
                _ => self.word.push(next),
            }
        }
        self.end_command();
        self
    }

    /// Returns the commands that were in it.
    fn read_substitution(&mut self, text: &mut Text, closing: char) -> &mut [Command] {
        self.word.push('$');
        let before = self.inner.len();
        if self.depth < DEPTH {
            // The names in `$((a + b))` are variables.
            let is_arithmetic = closing == ')' && text.peek() == Some(&'(');
            let reader =
                Self { depth: self.depth + 1, ..Self::default() }.read(text, Some(closing));
            self.inner
                .extend(reader.found.into_iter().filter(|it| !is_arithmetic || it.is_captured));
        }
        &mut self.inner[before..]
    }

    fn read_redirection(&mut self, text: &mut Text, mark: char) {
        let has_number = self.word.parse::<u32>().is_ok();
        if has_number {
            self.word.clear();
        }
        self.end_word();
        self.command.passes_on |= mark == '>' && !has_number;
        self.redirection = mark.into();
        self.redirection.extend(std::iter::from_fn(|| text.next_if(|it| "<>&".contains(*it))));
        if self.redirection == "<<" {
            text.next_if_eq(&'-');
        }
    }

    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        let word = take(&mut self.word);
        match &*take(&mut self.redirection) {
            "" => self.command.words.push(word),
            "<" => self.command.input = Some(word),
            "<<" => self.document_end = Some(word),
            _ => {}
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.redirection.clear();
        self.found.extend(Some(take(&mut self.command)).filter(|it| !it.words.is_empty()));
        self.found.append(&mut self.inner);
    }
}

fn skip_document(text: &mut Text, end: &str) {
    while text.peek().is_some() {
        if String::from_iter(text.by_ref().take_while(|it| *it != '\n')).trim() == end {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn programs(text: &str) -> String {
        let commands = commands(text);
        commands.iter().filter_map(Command::program).collect::<Vec<_>>().join(" ")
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
        assert_eq!(
            programs("one <(two) no <&0\nthree \"$( (four) )\" $((no+1)) no"),
            "one two three four"
        );
        assert_eq!(programs("case $1 in -v) one;; esac; two <<- E\nno\n\nno\nE"), "one two");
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
