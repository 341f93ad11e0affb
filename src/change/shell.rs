//! Tells which files each command of a check runs, and whether the check examines its output.

use super::rules::DEFAULTS;
use crate::base::shell;

/// The options after which a command names a file that holds further commands or settings.
const FILE_OPTIONS: [&str; 5] = ["-f", "--file", "--config", "--require", "--import"];

/// One simple command, without the words that only lead up to its program.
pub(crate) struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    /// Its output is captured or compared with something, as that of a program under test is.
    pub is_examined: bool,
}

pub(crate) fn commands(text: &str) -> Vec<Command> {
    let rules = &DEFAULTS.check;
    let leads_up = |word: &String| {
        rules.wrappers.contains(word)
            || word.contains('=')
            || word.starts_with(|it: char| it == '-' || it.is_ascii_digit())
    };
    let mut found = Vec::<Command>::new();
    // The index of the last command, if its output went into a pipe or a file.
    let mut passed_on = None::<usize>;
    for shell::Command { words, input, passes_on, is_captured, .. } in shell::commands(text) {
        let mut words = words.into_iter().skip_while(leads_up);
        let Some(program) = words.next() else { continue };
        if !is_captured {
            if let Some(before) = passed_on.filter(|_| rules.comparers.contains(&program)) {
                found[before].is_examined = true;
            }
            passed_on = passes_on.then_some(found.len());
        }
        let arguments = words.chain(input).collect();
        let command = Command { program, arguments, is_examined: is_captured };
        let inline = command.inline_program().filter(|_| command.name().ends_with("sh"));
        let mut inner = inline.map(commands).unwrap_or_default();
        inner.iter_mut().for_each(|it| it.is_examined |= is_captured);
        found.push(command);
        found.extend(inner);
    }
    found
}

impl Command {
    pub(crate) fn name(&self) -> &str {
        shell::base_name(&self.program)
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
        let is_operand = |word: &&String| !word.starts_with('-') && !word.contains('=');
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
