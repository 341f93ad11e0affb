//! Reads a verdict out of a reviewer's answer. A verdict that is in doubt is no verdict, because a
//! `pass` can land a change with nobody there.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Words that contradict a `pass`, wherever they stand in the answer.
static OBJECTION: LazyLock<Regex> = LazyLock::new(|| {
    let negation =
        r"(must|should|do|can|could|would) ?(not|n['’]t|never)|can['’]t|not (ready|safe) to";
    let refusal = format!(r"({negation}) (be )?(land|merge|approve|accept|ship)(e?d|ped)?\b");
    let verdict = r"verdict\W+(is\W+)?fail\b|i (reject|fail)\b|request(ing)? changes";
    let doubt = r"not (approved|mergeable|a pass)\b|(this|it) (must|should|does|can) ?not pass\b";
    let condition = r"before (landing|merging|(this|it) (can|may) (land|be merged))\b";
    let start = r"\A\W*(fail(ed|s)|reject(ed)?|blocked)\b";
    Regex::new(&format!(r"(?i){start}|\b({refusal}|{verdict}|{doubt}|{condition})"))
        .expect("the pattern is valid")
});

/// After one of these, `pass` or `fail` is part of a sentence, or it has a condition attached.
const GOING_ON: [&str; 21] = [
    "is",
    "was",
    "in",
    "on",
    "the",
    "a",
    "it",
    "to",
    "or",
    "and",
    "statement",
    "here",
    "would",
    "if",
    "unless",
    "once",
    "only",
    "when",
    "after",
    "provided",
    "pending",
];
const CONDITIONS: [&str; 6] = ["if", "unless", "provided", "pending", "once", "assuming"];

/// `pass` or `fail`, from the first line or else the last, and the note that goes with it.
pub fn read(answer: &str) -> Option<(&'static str, &str)> {
    let lines = own_lines(answer);
    let (first, last) = (*lines.first()?, *lines.last()?);
    let answer = answer.trim();
    let (word, note) = match first.and(opening(answer)) {
        Some((word, rest)) => (word, rest.trim_start_matches(is_mark)),
        None => (opening(last?)?.0, answer),
    };
    let says_otherwise = |line: &&str| {
        opening(line).is_some_and(|(other, rest)| other != word && !goes_on_after(rest, ' '))
    };
    let is_in_doubt = lines.iter().flatten().any(says_otherwise)
        || (word == "pass" && OBJECTION.is_match(&answer.replace(['*', '_'], "")));
    (!is_in_doubt).then_some((word, note))
}

/// Each line that is not blank, or `None` in place of one that the reviewer only quotes: a line
/// that is indented, is in a code fence, or follows a colon.
fn own_lines(answer: &str) -> Vec<Option<&str>> {
    let (mut lines, mut is_fenced, mut is_announced) = (Vec::new(), false, false);
    for line in answer.lines().filter(|line| !line.trim().is_empty()) {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_fenced ^= is_fence;
        let is_indented = line.starts_with("  ") || line.starts_with('\t');
        let is_labelled = is_label(first_word(line).0);
        let is_quoted = is_fence || is_fenced || is_indented || (is_announced && !is_labelled);
        lines.push((!is_quoted).then_some(line));
        let before_colon = line.trim_end_matches([' ', '*', '_']).strip_suffix(':');
        is_announced = before_colon
            .is_some_and(|it| !it.rsplit(is_mark).find(|it| !it.is_empty()).is_some_and(is_label));
    }
    lines
}

fn is_label(word: &str) -> bool {
    word.eq_ignore_ascii_case("verdict")
}

/// Whether a character is Markdown or punctuation that may stand around the verdict's word.
fn is_mark(character: char) -> bool {
    character.is_whitespace() || "*_#:.,!-–—".contains(character)
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|it| is_mark(it) || it == '`');
    text.split_at(text.find(|it: char| !it.is_alphanumeric()).unwrap_or(text.len()))
}

fn goes_on_after(rest: &str, mark: char) -> bool {
    rest.strip_prefix(mark).is_some_and(|it| it.starts_with(char::is_alphanumeric))
}

/// The verdict that a text opens with, and the rest of the text.
fn opening(text: &str) -> Option<(&'static str, &str)> {
    let (first, rest) = match first_word(text) {
        (label, rest) if is_label(label) => first_word(rest),
        found => found,
    };
    let word = ["pass", "fail"].into_iter().find(|word| first.eq_ignore_ascii_case(word))?;
    let is_capitalised = first != word && first != word.to_uppercase();
    let rest = rest.strip_prefix('`').unwrap_or(rest);
    let next = first_word(rest.lines().next().unwrap_or_default()).0.to_lowercase();
    let is_prose = ['-', '/', '_'].into_iter().any(|mark| goes_on_after(rest, mark))
        || (goes_on_after(rest, ' ') && (is_capitalised || GOING_ON.contains(&&*next)));
    let mut words = rest.split(is_mark).filter(|it| !it.is_empty()).map(str::to_lowercase);
    let leading = words.find(|it| !["but", "only"].contains(&&**it)).unwrap_or_default();
    let has_condition = word == "pass" && !next.is_empty() && CONDITIONS.contains(&&*leading);
    (!is_prose && !has_condition && !rest.starts_with(['?', '('])).then_some((word, rest))
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn reads_a_verdict_as_reviewers_write_it() {
        for (answer, word, note) in [
            ("pass", "pass", ""),
            ("pass looks right", "pass", "looks right"),
            ("Fail: `a` is wrong", "fail", "`a` is wrong"),
            ("**Verdict: FAIL**\r\n\r\nNo test", "fail", "No test"),
            ("## Verdict\n`pass` — fine", "pass", "fine"),
            ("I read it.\nPass.", "pass", "I read it.\nPass."),
            ("I read it. My verdict:\n\npass", "pass", "I read it. My verdict:\n\npass"),
            ("fail: the body is only:\n\n    pass", "fail", "the body is only:\n\n    pass"),
            ("pass: it printed\n```\nFAIL: a\n```", "pass", "it printed\n```\nFAIL: a\n```"),
        ] {
            assert_eq!(read(answer), Some((word, note)), "{answer}");
        }
    }

    #[test]
    fn a_verdict_in_doubt_is_no_verdict() {
        for answer in [
            "The body is empty.\n\n    pass",
            "The body is empty.\n\n\tpass\n",
            "The body is only:\r\n\r\npass",
            "The body is only:\n- `pass`",
            "The body is empty.\n```python\npass",
            "```\npass\n```\nThat is the whole body.",
            "    pass\nThat is the whole body.",
            "`pass` is the whole body.",
            "This must **not** land. See the body.\npass",
            "pass: the tests are green, but it shouldn't be merged",
            "pass: at first sight\n\nfail: it loses data",
            "fail: it loses data\n\nVerdict: pass",
            "Fail.\nPass.",
            "pass, if you add a test",
            "Pass, but only if you add a test",
            "pass: one bug must be mended before merging",
            "Rejected. The body is empty.\n\npass",
            "**Failed**: the whole body is\npass",
            "This does not pass review.\npass",
            "pass_through is wrong",
        ] {
            assert_eq!(read(answer), None, "{answer}");
        }
    }

    #[test]
    fn prose_is_no_verdict() {
        for answer in [
            "",
            "Pass the list by reference",
            "pass-through breaks",
            "pass/fail: unsure",
            "Passing",
            "Pass? No",
        ] {
            assert_eq!(read(answer), None, "{answer}");
        }
    }
}
