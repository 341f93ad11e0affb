//! Reads a verdict out of a reviewer's answer. A sentence that merely begins "Pass" is none.

/// `pass` or `fail`, from the first line or else the last, and the note that goes with it.
pub fn read(answer: &str) -> Option<(&'static str, &str)> {
    let answer = answer.trim();
    match opening(answer) {
        Some((word, rest)) => Some((word, rest.trim_start_matches(is_mark))),
        None => opening(answer.lines().next_back()?).map(|(word, _)| (word, answer)),
    }
}

/// What Markdown and punctuation put around the word.
fn is_mark(character: char) -> bool {
    character.is_whitespace() || "*_#:.,!-–—".contains(character)
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|it| is_mark(it) || it == '`');
    text.split_at(text.find(|it: char| !it.is_alphanumeric()).unwrap_or(text.len()))
}

/// The verdict that a text opens with, and the rest of the text.
fn opening(text: &str) -> Option<(&'static str, &str)> {
    let (first, rest) = match first_word(text) {
        (label, rest) if label.eq_ignore_ascii_case("verdict") => first_word(rest),
        found => found,
    };
    let word = ["pass", "fail"].into_iter().find(|word| first.eq_ignore_ascii_case(word))?;
    let is_capitalised = first != word && first != word.to_uppercase();
    let rest = rest.strip_prefix('`').unwrap_or(rest);
    let goes_on_after = |mark| {
        rest.strip_prefix(mark).is_some_and(|it: &str| it.starts_with(char::is_alphanumeric))
    };
    let is_prose =
        goes_on_after('-') || goes_on_after('/') || (is_capitalised && goes_on_after(' '));
    (!is_prose && !rest.starts_with('?')).then_some((word, rest))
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
        ] {
            assert_eq!(read(answer), Some((word, note)), "{answer}");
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
