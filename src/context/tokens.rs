//! Counting tokens without a tokenizer. The count errs high, so a budget holds for any model.

const LETTERS_A_TOKEN: usize = 5;
/// Characters for each token in hashes and other runs that mix letters with digits.
const MIXED_A_TOKEN: f64 = 1.4;
/// A longer run of letters is no word, and splits into small pieces.
const LONGEST_WORD: usize = 16;

pub(crate) fn count(text: &str) -> usize {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    let word = |word: &str| {
        let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
        let has_digits = word.bytes().any(|it| it.is_ascii_digit());
        if has_digits || capitals > 1 || word.len() > LONGEST_WORD {
            (word.len() as f64 / MIXED_A_TOKEN).ceil() as usize
        } else {
            word.len().div_ceil(LETTERS_A_TOKEN)
        }
    };
    let marks = text.chars().filter(|it| !is_plain(*it) && *it != ' ');
    let marks: usize = marks.map(|it| it.len_utf8().saturating_sub(1).max(1)).sum();
    let gaps = text.matches("  ").count();
    text.split(|it| !is_plain(it)).map(word).sum::<usize>() + marks + gaps
}

#[derive(Clone, Copy)]
pub(crate) enum Keep {
    Start,
    End,
}

/// As much of a text as `fits` allows, with an ellipsis where it was cut.
pub(super) fn clip(text: &str, keep: Keep, fits: impl Fn(&str) -> bool) -> Option<String> {
    let part = |bytes: usize| match keep {
        _ if bytes >= text.len() => text.to_owned(),
        Keep::Start => format!("{}…", &text[..text.floor_char_boundary(bytes)]),
        Keep::End => format!("…{}", &text[text.ceil_char_boundary(text.len() - bytes)..]),
    };
    if fits(text) {
        return Some(text.into());
    }
    let (mut fitting, mut too_long) = (0, text.len());
    while too_long - fitting > 1 {
        let middle = fitting.midpoint(too_long);
        *if fits(&part(middle)) { &mut fitting } else { &mut too_long } = middle;
    }
    const LEAST_USEFUL_BYTES: usize = 20;
    (fitting >= LEAST_USEFUL_BYTES).then(|| part(fitting))
}
