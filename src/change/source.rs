//! Reads the tests in one source file, to tell whether an edit loses any of them.
//!
//! It goes by each language's regular expressions and parses nothing. Where it is unsure, it
//! reports a loss, which only costs a person's look.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use regex_lite::Regex;

use super::ConcernKind;
use super::rules::{DEFAULTS, Expression, Language};

pub(crate) struct Source<'a> {
    text: &'a str,
    language: Option<&'static Language>,
    /// The text with spaces in place of its comments.
    uncommented: String,
    /// The same with the insides of its strings blanked too. All three have the same offsets.
    code: String,
    tests: Vec<Test>,
}

struct Test {
    name: String,
    /// Its heading without white space. In some languages that holds the test's attributes.
    heading: String,
    /// From its heading to the end of its body, if the language shows where that is.
    span: Range<usize>,
}

/// What an edit takes from a file's tests, with the test's name if it concerns one test.
pub(crate) type Loss = (ConcernKind, Option<String>);

/// Whether a file is in a language whose tests can be recognised.
pub(crate) fn is_known(path: &str) -> bool {
    DEFAULTS.languages.iter().any(|language| language.paths.matches(path))
}

impl<'a> Source<'a> {
    pub(crate) fn new(path: &str, text: &'a str) -> Self {
        let language = DEFAULTS.languages.iter().find(|it| it.paths.matches(path));
        let (mut uncommented, mut code) = (text.to_owned(), text.to_owned());
        if let Some(Language { comment, string, .. }) = language {
            let either = Regex::new(&format!("({comment})|{string}")).expect("the data is valid");
            for found in either.captures_iter(text) {
                let mut span = found.get(0).map_or(0..0, |whole| whole.range());
                match found.get(1) {
                    Some(_) => blank(&mut uncommented, span.clone()),
                    None => span = span.start + 1..span.end - 1,
                }
                blank(&mut code, span);
            }
        }
        let mut source = Self { text, language, uncommented, code, tests: Vec::new() };
        source.tests = language.map(|language| source.find_tests(language)).unwrap_or_default();
        source
    }

    fn find_tests(&self, language: &Language) -> Vec<Test> {
        let test = |found: regex_lite::Captures| {
            let (whole, name) = (found.get(0)?, found.iter().skip(1).flatten().next()?);
            let heading = whole.as_str().trim_start_matches(|it: char| !it.is_alphabetic());
            let is_code = self.code.as_bytes()[whole.end() - heading.len()] != b' ';
            let end = if language.has_braces { self.end_of_body(whole.end()) } else { whole.end() };
            is_code.then(|| Test {
                name: name.as_str().into(),
                heading: heading.replace(['\'', '`'], "\"").split_whitespace().collect(),
                span: whole.start()..end,
            })
        };
        language.test.0.captures_iter(&self.uncommented).filter_map(test).collect()
    }

    fn end_of_body(&self, heading_end: usize) -> usize {
        let mut depth = 0;
        for (at, byte) in self.code.bytes().enumerate().skip(heading_end) {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            if depth == 0 && b"};".contains(&byte) {
                return at + 1;
            }
        }
        self.code.len()
    }

    fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }

    /// The tests that lie inside no other.
    fn outermost(&self) -> impl Iterator<Item = &Test> {
        let mut end = 0;
        self.tests.iter().filter(move |test| {
            let is_outside = test.span.start >= end;
            end = end.max(test.span.end);
            is_outside
        })
    }

    fn has_braces(&self) -> bool {
        self.language.is_some_and(|language| language.has_braces)
    }

    /// The lines that assert something. In a file that also holds code, only those of its tests.
    fn assertions(&self, is_test_file: bool) -> Vec<&str> {
        let spans: Vec<_> = match self.tests.first() {
            _ if is_test_file => std::iter::once(0..self.text.len()).collect(),
            _ if self.has_braces() => self.outermost().map(|test| test.span.clone()).collect(),
            first => first.map(|test| test.span.start..self.text.len()).into_iter().collect(),
        };
        let mut lines = Vec::new();
        for span in spans {
            for found in DEFAULTS.assertion.0.find_iter(&self.code[span.clone()]) {
                lines.extend(self.uncommented[span.start + found.start()..].lines().next());
            }
        }
        lines
    }

    /// The text, without white space, of each test that asserts something and holds no other.
    fn asserting_tests(&self) -> Vec<String> {
        let asserts = |span: &Range<usize>| DEFAULTS.assertion.0.is_match(&self.code[span.clone()]);
        let spans = self.innermost().into_iter().map(|(_, span)| span).filter(asserts);
        spans.map(|span| self.squeezed(span)).collect()
    }

    fn squeezed(&self, span: Range<usize>) -> String {
        self.uncommented[span].split_whitespace().collect()
    }

    /// From a test's heading to the end of its body. Without braces to go by, its body is the lines
    /// that are indented further, or that close the heading's own bracket.
    fn extent(&self, test: &Test) -> Range<usize> {
        if self.has_braces() {
            return test.span.clone();
        }
        let indent = |line: &str| line.len() - line.trim_start().len();
        let before = self.code.as_bytes()[..test.span.end - 1].iter().rposition(|it| *it == b'\n');
        let start = before.map_or(0, |at| at + 1);
        let mut lines = self.code[start..].split_inclusive('\n');
        let heading = lines.next().unwrap_or_default();
        let inside = lines.take_while(|line| {
            let closes = indent(line) == indent(heading) && line.trim_start().starts_with(')');
            line.trim().is_empty() || closes || indent(line) > indent(heading)
        });
        start..start + heading.len() + inside.map(str::len).sum::<usize>()
    }

    /// Each test that holds no other: its name after those of the tests around it, and its extent.
    fn innermost(&self) -> Vec<(Vec<String>, Range<usize>)> {
        let (mut around, mut found) = (Vec::<(usize, &str)>::new(), Vec::new());
        for (place, test) in self.tests.iter().enumerate() {
            let extent = self.extent(test);
            around.retain(|(end, _)| test.span.end <= *end);
            if self.tests.get(place + 1).is_some_and(|next| next.span.end <= extent.end) {
                // A class's name may come with its parents'.
                around.push((extent.end, test.name.split('(').next().unwrap_or_default().trim()));
                continue;
            }
            let names = around.iter().map(|it| it.1).chain([&*test.name]).map(String::from);
            found.push((names.collect(), extent));
        }
        found
    }

    /// The names of the tests that `old` lacks, or has in another form.
    pub(super) fn tests_unlike(&self, old: &Source) -> Vec<Vec<String>> {
        let tests = old.innermost().into_iter();
        let known: HashSet<_> = tests.map(|(name, span)| (name, old.squeezed(span))).collect();
        let tests = self.innermost().into_iter().map(|(name, span)| (name, self.squeezed(span)));
        tests.filter(|test| !known.contains(test)).map(|(name, _)| name).collect()
    }

    fn examples(&self) -> impl Iterator<Item = &str> {
        let example = self.language.and_then(|language| language.example.as_ref());
        let examples = example.into_iter().flat_map(|it| it.0.find_iter(self.text));
        examples.flat_map(|found| found.as_str().lines()).map(str::trim)
    }

    /// Whether `new` has gained something that switches tests off.
    fn gains_switch(&self, new: &Self, is_test_file: bool) -> bool {
        let Some(language) = self.language else { return false };
        let grows = |it: &Expression, old: &str, new: &str| {
            it.0.find_iter(new).count() > it.0.find_iter(old).count()
        };
        let grows_in_code = |it: &Expression| grows(it, &self.code, &new.code);
        let changes = |it: &Expression| {
            let [old, new] =
                [self.text, new.text].map(|text| it.0.find(text).map(|it| it.as_str()));
            old != new
        };
        let had_tests = self.has_tests() || (is_test_file && !self.text.is_empty());
        (had_tests && (grows_in_code(&language.switch) || language.directive.iter().any(changes)))
            || ((is_test_file || new.has_tests()) && language.exclusive.iter().any(grows_in_code))
    }

    /// The first thing that the edit from this text to `new` takes from its tests.
    pub(super) fn loss(&self, new: &Self, is_test_file: bool) -> Option<Loss> {
        let names = |source: &Self| Vec::from_iter(source.tests.iter().map(|it| it.name.clone()));
        let (old_names, new_names) = (names(self), names(new));
        if let Some(place) = first_missing(&old_names, &new_names) {
            return Some((ConcernKind::RemovesTest, Some(old_names[place].clone())));
        }
        let [old_headings, new_headings] = [&self.tests, &new.tests]
            .map(|tests| Vec::from_iter(tests.iter().map(|it| &it.heading)));
        if let Some(place) = first_missing(&old_headings, &new_headings) {
            return Some((ConcernKind::SwitchesTestOff, Some(old_names[place].clone())));
        }
        if self.gains_switch(new, is_test_file) {
            return Some((ConcernKind::SwitchesTestOff, None));
        }
        let (before, after) = (self.assertions(is_test_file), new.assertions(is_test_file));
        let lines = |it: &Self| it.uncommented.lines().filter(|it| !it.trim().is_empty()).count();
        // Where no test has a name, as in a script or a table of cases, any line may be one.
        let has_fewer_lines = is_test_file && !self.has_tests() && lines(new) < lines(self);
        if after.len() < before.len() || has_fewer_lines {
            return Some((ConcernKind::ShortensTests, None));
        }
        // Without braces to go by, a test among code cannot be put back to be run in its old form.
        let changes_body = || {
            first_missing(&before, &after).is_some()
                || first_missing(self.asserting_tests(), new.asserting_tests()).is_some()
        };
        let is_rewritten = first_missing(self.examples(), new.examples()).is_some()
            || (!self.has_braces() && changes_body());
        (!is_test_file && is_rewritten).then_some((ConcernKind::RewritesTest, None))
    }

    /// This text, with each test that `old` has too written as `old` has it.
    pub(super) fn with_tests_of(&self, old: &Source) -> String {
        let mut unused: Vec<_> = old.outermost().filter(|_| self.has_braces()).collect();
        let (mut text, mut copied) = (String::new(), 0);
        for test in self.outermost() {
            if let Some(place) = unused.iter().position(|it| it.heading == test.heading) {
                text += &self.text[copied..test.span.start];
                text += &old.text[unused.remove(place).span.clone()];
                copied = test.span.end;
            }
        }
        text + &self.text[copied..]
    }
}

fn blank(text: &mut String, span: Range<usize>) {
    let spaces = text[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
    text.replace_range(span, &String::from_iter(spaces));
}

/// The index of the first item of `old` that `new` holds less often than `old` does.
fn first_missing<T: std::hash::Hash + Eq>(
    old: impl IntoIterator<Item = T>,
    new: impl IntoIterator<Item = T>,
) -> Option<usize> {
    let mut left = HashMap::<T, isize>::new();
    new.into_iter().for_each(|it| *left.entry(it).or_default() += 1);
    old.into_iter().position(|it| {
        let count = left.entry(it).or_default();
        *count -= 1;
        *count < 0
    })
}
