//! Reads shell text far enough to tell which programs and scripts it starts. Nothing is run or
//! expanded: whatever only a shell could work out stays in its word as a `$`.

use std::iter::Peekable;
use std::str::Chars;

use super::rules::DEFAULTS;

/// The options after which a command names a file that holds further commands or settings.
const FILE_OPTIONS: [&str; 5] = ["-f", "--file", "--config", "--require", "--import"];
/// Substitutions that lie deeper are not read.
const DEPTH: usize = 16;

/// One simple command, without the words that only lead up to its program.
pub(crate) struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    /// Its output is captured or compared with something, as that of a program under test is.
    pub is_examined: bool,
}

pub(crate) fn commands(text: &str) -> Vec<Command> {
    let mut found = Vec::new();
    Reader::new(&mut text.chars().peekable(), &mut found, 0).read(None);
    found
}

struct Reader<'a, 'text> {
    text: &'a mut Peekable<Chars<'text>>,
    found: &'a mut Vec<Command>,
    /// How many substitutions lie around this text.
    depth: usize,
    words: Vec<String>,
    word: String,
    /// The index of the last command, if its output went into a pipe or a file.
    passes_on: Option<usize>,
}

impl<'a, 'text> Reader<'a, 'text> {
    fn new(
        text: &'a mut Peekable<Chars<'text>>,
        found: &'a mut Vec<Command>,
        depth: usize,
    ) -> Self {
        Self { text, found, depth, words: Vec::new(), word: String::new(), passes_on: None }
    }

    /// Reads up to the character that closes a substitution, or else to the end.
    fn read(mut self, closing: Option<char>) {
        let (mut quote, mut document_end) = (None, None);
        while let Some(character) = self.text.next() {
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (Some('\''), _) => self.word.push(character),
                (None, _) if Some(character) == closing => break,
                (_, '\\') => self.word.extend(self.text.next().filter(|next| *next != '\n')),
                (_, '`') => self.substitution('`'),
                (_, '$') if self.text.next_if_eq(&'(').is_some() => self.substitution(')'),
                (Some(_), _) => self.word.push(character),
                (_, '"' | '\'') => quote = Some(character),
                (_, '#') if self.word.is_empty() => {
                    while self.text.next_if(|it| *it != '\n').is_some() {}
                }
                (_, '&') if self.word.ends_with('>') => {}
                (_, '|') => {
                    let is_pipe = self.text.next_if_eq(&'|').is_none();
                    self.end_command(is_pipe);
                }
                (_, '\n' | ';' | '&' | '(' | ')') => {
                    self.end_word();
                    document_end = document_end.or_else(|| end_of_document(&self.words));
                    self.end_command(false);
                    if let Some(end) = document_end.take_if(|_| character == '\n') {
                        self.skip_to_line(&end);
                    }
                }
                _ if character.is_whitespace() => self.end_word(),
                _ => self.word.push(character),
            }
        }
        self.end_command(false);
    }

    fn substitution(&mut self, closing: char) {
        self.word.push('$');
        if self.depth < DEPTH {
            Reader::new(self.text, self.found, self.depth + 1).read(Some(closing));
        }
    }

    fn skip_to_line(&mut self, wanted: &str) {
        while self.text.peek().is_some() {
            if String::from_iter(self.text.by_ref().take_while(|it| *it != '\n')).trim() == wanted {
                break;
            }
        }
    }

    fn end_word(&mut self) {
        self.words.extend(Some(std::mem::take(&mut self.word)).filter(|word| !word.is_empty()));
    }

    fn end_command(&mut self, is_piped: bool) {
        self.end_word();
        let rules = &DEFAULTS.check;
        let leads_up = |word: &String| {
            rules.wrappers.contains(word)
                || word.contains('=')
                || word.starts_with(|it: char| it == '-' || it.is_ascii_digit())
        };
        let mut words = std::mem::take(&mut self.words).into_iter().skip_while(leads_up);
        let Some(program) = words.next() else { return };
        let command = Command { program, arguments: words.collect(), is_examined: self.depth > 0 };
        if let Some(before) = self.passes_on.filter(|_| rules.comparers.contains(&command.program))
        {
            self.found[before].is_examined = true;
        }
        let is_redirected = command.arguments.iter().any(|word| word.starts_with('>'));
        self.passes_on = (is_piped || is_redirected).then_some(self.found.len());
        let inline = command.inline_program().filter(|_| command.name().ends_with("sh"));
        let inline = inline.map(str::to_owned);
        self.found.push(command);
        if let Some(text) = inline {
            Reader::new(&mut text.chars().peekable(), self.found, self.depth).read(None);
        }
    }
}

/// The line that ends the here-document which these words open.
fn end_of_document(words: &[String]) -> Option<String> {
    let place = words.iter().position(|word| word.starts_with("<<") && !word.starts_with("<<<"))?;
    let joined = Some(words[place].trim_start_matches(['<', '-'])).filter(|it| !it.is_empty());
    joined.map(Into::into).or_else(|| words.get(place + 1).cloned())
}

impl Command {
    pub(crate) fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    fn is_interpreter(&self) -> bool {
        let name = self.name();
        let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        DEFAULTS.check.interpreters.iter().any(|it| it == name || it == unversioned)
    }

    fn value_of(&self, is_option: impl Fn(&str) -> bool) -> Option<&str> {
        self.arguments.windows(2).find(|pair| is_option(&pair[0])).map(|pair| &*pair[1])
    }

    /// The text after `-c` or `-ec`, as the first word that is no option.
    fn inline_program(&self) -> Option<&str> {
        let text = self.value_of(|it| it.starts_with('-') && it.len() <= 4 && it.ends_with('c'));
        text.filter(|text| Some(*text) == self.first_operand())
    }

    pub(super) fn first_operand(&self) -> Option<&str> {
        let is_operand = |word: &&String| !word.starts_with('-') && !word.contains(['=', '>']);
        let has_spaces = |word: &&String| word.contains(' ');
        self.arguments.iter().find(|word| is_operand(word) || has_spaces(word)).map(|it| &**it)
    }

    /// Whether it is a program that builds or tests, also as an interpreter's module.
    pub(super) fn is_tool(&self) -> bool {
        let mut names = [self.name()].into_iter().chain(self.value_of(|it| it == "-m"));
        names.any(|name| DEFAULTS.check.tools.contains_key(name))
    }

    /// The names of what it runs, which may or may not be files of the project.
    pub(crate) fn runs(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.program.contains('/').then(|| self.program.clone()));
        if self.is_interpreter() || self.is_tool() {
            names.extend(self.value_of(|it| FILE_OPTIONS.contains(&it)).map(Into::into));
        }
        let is_script =
            |word: &&String| DEFAULTS.check.scripts.iter().any(|end| word.ends_with(end));
        let only_parses =
            self.arguments.first().is_some_and(|it| ["-n", "--check"].contains(&&**it));
        if let Some(module) = self.value_of(|it| it == "-m").filter(|_| self.is_interpreter()) {
            let module = module.replace('.', "/");
            names.extend([format!("{module}.py"), format!("{module}/__main__.py")]);
        } else if self.is_interpreter() && !only_parses {
            names.extend(self.first_operand().map(Into::into));
            // An option's value may stand before the script.
            names.extend(self.arguments.iter().find(is_script).cloned());
        } else if self.program.starts_with('$') {
            names.extend(self.arguments.first().filter(is_script).cloned());
        }
        names.retain(|name| !name.contains(' ') || !name.contains(['(', ';']));
        names
    }
}
