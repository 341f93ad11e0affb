//! A file's hunks as rows of code. Whatever a line holds stays text, and hidden characters are spelled out.

use std::fmt::Write;
use std::ops::Range;

use maud::{Escaper, Markup, PreEscaped};
use ocx2_protocol::text::{is_hidden, visible};
use synoptic::{Highlighter, TokOpt};

/// A longer line is shown without colours.
const COLOURED_BYTES: usize = 300;
const TAB: &str = "    ";

/// Text with each hidden character spelled out and marked.
pub fn text(text: &str) -> Markup {
    let mut out = String::new();
    for line in text.split_inclusive('\n') {
        push_text(&mut out, line.trim_end_matches('\n'));
        out.extend(line.ends_with('\n').then_some('\n'));
    }
    PreEscaped(out)
}

fn push_text(out: &mut String, text: &str) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'<' | b'&')) {
        return out.push_str(text);
    }
    for piece in text.split_inclusive(is_hidden) {
        let shown = piece.strip_suffix(is_hidden).unwrap_or(piece);
        let _ = Escaper::new(out).write_str(shown);
        if shown.len() < piece.len() {
            *out += "<mark>";
            let _ = Escaper::new(out).write_str(&visible(&piece[shown.len()..]));
            *out += "</mark>";
        }
    }
}

pub struct Hunks<'a> {
    /// A unified diff's hunks.
    pub text: &'a str,
    /// From each of these new lines on, what to add for the line's number in the check-in.
    pub shifts: Vec<(i64, i64)>,
    /// The ending of the file's name, if its language is to be coloured.
    pub language: Option<&'a str>,
}

impl Hunks<'_> {
    /// `below` gives what stands under the line with a number. A removed line is commented on at
    /// the number of the line that follows it.
    pub fn rows(&self, below: impl Fn(i64) -> Option<Markup>) -> Markup {
        let mut colours = self.language.and_then(|it| synoptic::from_extension(it, TAB.len()));
        let lines = Vec::from_iter(self.text.split_terminator('\n'));
        let (partners, mut out) = (partners(&lines), String::with_capacity(self.text.len() * 3));
        let (mut old, mut new) = (0_i64, 0_i64);
        for (line, partner) in lines.iter().zip(partners) {
            let (sign, code) = line.split_at_checked(1).unwrap_or(("", ""));
            let shift = self.shifts.iter().rfind(|(from, _)| *from <= new).map_or(0, |it| it.1);
            let own = (new + shift).max(1);
            let _ = match sign {
                "+" => write!(out, "<p class=\"add\" data-line=\"{own}\"><i></i><b>{own}</b>"),
                "-" => write!(out, "<p class=\"cut\" data-line=\"{own}\"><i>{old}</i><b></b>"),
                " " => write!(out, "<p data-line=\"{own}\"><i>{old}</i><b>{own}</b>"),
                _ => {
                    if sign == "@" {
                        (old, new) = (start(line, '-'), start(line, '+'));
                    }
                    out += "<p class=\"gap\">";
                    push_text(&mut out, line.trim_start_matches('\\'));
                    out += "</p>";
                    continue;
                }
            };
            out += "<span>";
            push_code(&mut out, code, partner, colours.as_mut());
            out += "</span></p>";
            if sign != "-" {
                out.extend(below(own).map(Markup::into_string));
            }
            old += i64::from(sign != "+");
            new += i64::from(sign != "-");
        }
        PreEscaped(out)
    }
}

/// The first line of one side of a hunk. A side with no lines names the line before it.
fn start(heading: &str, sign: char) -> i64 {
    let side = heading.split(' ').find_map(|it| it.strip_prefix(sign)).unwrap_or_default();
    let (first, count) = side.split_once(',').unwrap_or((side, "1"));
    first.parse::<i64>().unwrap_or(0).clamp(0, i32::MAX.into()) + i64::from(count == "0")
}

/// For each line, the line that it replaces or that replaces it. Only a run of removed lines that
/// is followed by as many added ones is paired.
fn partners<'a>(lines: &[&'a str]) -> Vec<Option<&'a str>> {
    let runs = Vec::from_iter(lines.chunk_by(|a, b| a.get(..1) == b.get(..1)));
    let (mut partners, mut at) = (vec![None; lines.len()], 0);
    for pair in runs.windows(2) {
        let (removed, added) = (pair[0], pair[1]);
        if removed.len() == added.len() && removed[0].starts_with('-') && added[0].starts_with('+')
        {
            for (place, (old, new)) in removed.iter().zip(added).enumerate() {
                partners[at + place] = Some(&new[1..]);
                partners[at + removed.len() + place] = Some(&old[1..]);
            }
        }
        at += removed.len();
    }
    partners
}

/// The part of a line that differs from `other`. It is empty if the two share too little to compare.
fn differing(line: &str, other: &str) -> Range<usize> {
    let shared = |(a, b): (char, char)| (a == b).then(|| a.len_utf8());
    let start: usize = line.chars().zip(other.chars()).map_while(shared).sum();
    let ends = line[start..].chars().rev().zip(other[start..].chars().rev());
    let end = line.len() - ends.map_while(shared).sum::<usize>();
    let longest = line.trim_start().len().max(other.trim_start().len());
    if (start + line.len() - end) * 4 < longest { 0..0 } else { start..end }
}

fn push_code(
    out: &mut String,
    code: &str,
    partner: Option<&str>,
    colours: Option<&mut Highlighter>,
) {
    if partner.is_none() && colours.is_none() && !code.contains('\t') {
        return push_text(out, code);
    }
    let code = code.replace('\t', TAB);
    let changed = partner.map_or(0..0, |other| differing(&code, &other.replace('\t', TAB)));
    // A hunk may begin inside a comment or a string, so each line is coloured by itself.
    let colours = colours.filter(|_| code.is_ascii() && code.len() <= COLOURED_BYTES);
    let tokens = colours.map(|colours| {
        colours.run(std::slice::from_ref(&code));
        colours.line(0, &code)
    });
    // Only the tokens' lengths are used, so that no fault of the colouring can hide a character.
    let tokens = tokens.iter().flatten().map(|token| match token {
        TokOpt::Some(text, kind) => (text.len(), Some(kind.as_str())),
        TokOpt::None(text) => (text.len(), None),
    });
    let mut at = 0;
    for (length, kind) in tokens.chain([(code.len(), None)]) {
        let end = code.len().min(at + length);
        let cuts = [at, changed.start.clamp(at, end), changed.end.clamp(at, end), end];
        for (place, cut) in cuts.windows(2).enumerate().filter(|(_, cut)| cut[0] < cut[1]) {
            let is_marked = kind.is_some() || place == 1;
            if is_marked {
                let word = if place == 1 { " word" } else { "" };
                let _ = write!(out, "<u class=\"t-{}{word}\">", kind.unwrap_or_default());
            }
            push_text(out, &code[cut[0]..cut[1]]);
            *out += if is_marked { "</u>" } else { "" };
        }
        at = end;
    }
}
