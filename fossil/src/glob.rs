//! Fossil's glob lists, as in the `ignore-glob` setting.

use std::ops::RangeInclusive;

/// Patterns that each match a whole path. `*` and `?` match `/` too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Glob(Vec<Vec<Piece>>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Run,
    Literal(char),
    Set { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Glob {
    /// Reads patterns parted by commas or white space, which quotes protect.
    /// A line that starts with `#` is a comment.
    pub fn parse(list: impl AsRef<[u8]>) -> Self {
        let (list, ..) = encoding_rs::UTF_8.decode(list.as_ref());
        let parts = |c: char| c == ',' || c.is_ascii_whitespace();
        let mut patterns = Vec::new();
        for line in list.lines() {
            let mut rest = if line.starts_with('#') { "" } else { line.trim_start_matches(parts) };
            while let Some(first) = rest.chars().next() {
                let (pattern, after) = match first {
                    '"' | '\'' => rest[1..].split_once(first).unwrap_or((&rest[1..], "")),
                    _ => rest.split_once(parts).unwrap_or((rest, "")),
                };
                patterns.extend(compile(pattern));
                rest = after.trim_start_matches(parts);
            }
        }
        Self(patterns)
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, path))
    }
}

/// Gives `None` for a pattern with an unclosed set, since that matches nothing.
fn compile(pattern: &str) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '*' => Piece::Run,
            '?' => Piece::Set { negated: true, ranges: Vec::new() },
            '[' => {
                let negated = chars.next_if_eq(&'^').is_some();
                let mut members = vec![chars.next()?];
                while chars.next_if_eq(&']').is_none() {
                    members.push(chars.next()?);
                }
                Piece::Set { negated, ranges: ranges(&members) }
            }
            _ => Piece::Literal(c),
        });
    }
    Some(pieces)
}

fn ranges(mut members: &[char]) -> Vec<RangeInclusive<char>> {
    let mut ranges = Vec::new();
    while let [low, '-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        ranges.push(*low..=*high);
        members = rest;
    }
    ranges
}

/// Only the latest `*` is ever retried, so no pattern takes exponential time.
fn matches(mut pattern: &[Piece], path: &str) -> bool {
    let mut text = path.chars();
    let mut retry = None;
    loop {
        if let [Piece::Run, rest @ ..] = pattern {
            pattern = rest;
            retry = Some((rest, text.clone()));
            continue;
        }
        let Some(c) = text.next() else { return pattern.is_empty() };
        let fits = match pattern.split_off_first() {
            Some(Piece::Literal(literal)) => *literal == c,
            Some(Piece::Set { negated, ranges }) => {
                ranges.iter().any(|range| range.contains(&c)) != *negated
            }
            _ => false,
        };
        if !fits {
            let Some((after_run, from)) = &mut retry else { return false };
            from.next();
            (pattern, text) = (*after_run, from.clone());
        }
    }
}
