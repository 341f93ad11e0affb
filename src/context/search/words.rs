//! A query as plain words. Nothing that a person types is FTS syntax.

const MOST_TERMS: usize = 32;
/// Words that shape a question but say nothing of its subject.
const FILLERS: &str = "a an and are as at be by can did do does for from how i in is it its me my \
    of on or our that the this to was we what when where which who why with you";
/// A word is looked for in an excerpt by this many letters, as a stand-in for its stem.
const STEM_LETTERS: usize = 5;
const LEAD_BYTES: usize = 60;

pub(crate) fn terms(text: &str) -> Vec<String> {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let words =
        words.map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()).to_lowercase());
    let (fillers, mut terms): (Vec<_>, Vec<_>) = words
        .filter(|word| !word.is_empty())
        .partition(|word| FILLERS.split(' ').any(|filler| filler == word));
    if terms.is_empty() {
        terms = fillers;
    }
    terms.truncate(MOST_TERMS);
    terms
}

/// Each term as a quoted string, so that `src/a.rs` is the phrase that it looks like.
pub(crate) fn expression(terms: &[String], joint: &str) -> String {
    let quoted: Vec<_> =
        terms.iter().map(|term| format!("\"{}\"", term.replace('"', " "))).collect();
    quoted.join(&format!(" {joint} "))
}

/// How many of the terms a text holds, give or take their endings.
pub(crate) fn matches(text: &str, terms: &[String]) -> usize {
    let text = text.to_lowercase();
    terms.iter().filter(|term| text.contains(stem(term))).count()
}

fn stem(term: &str) -> &str {
    let is_word = term.chars().all(char::is_alphabetic);
    term.char_indices().nth(STEM_LETTERS).filter(|_| is_word).map_or(term, |(end, _)| &term[..end])
}

/// The part of a text around its best line, and how many lines come before that.
pub(crate) fn excerpt<'a>(text: &'a str, terms: &[String], bytes: usize) -> (usize, &'a str) {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let best = (0..lines.len()).rev().max_by_key(|&line| matches(lines[line], terms)).unwrap_or(0);
    let line = lines.get(best).copied().unwrap_or_default().to_ascii_lowercase();
    let first = terms.iter().filter_map(|term| line.find(stem(term))).min().unwrap_or(0);
    let skipped = if line.len() > bytes { first.saturating_sub(LEAD_BYTES) } else { 0 };
    let start = lines[..best].iter().map(|line| line.len()).sum::<usize>() + skipped;
    let rest = &text[text.floor_char_boundary(start)..];
    (best, &rest[..rest.floor_char_boundary(bytes)])
}
