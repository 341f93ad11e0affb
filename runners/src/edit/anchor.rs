//! Places each piece of an abbreviated edit by the unchanged lines that it begins and ends with.

use std::ops::Range;

use super::{Change, Line, ambiguous, filled_lines, marker};

/// Works out the changes that an abbreviated edit means. `within` is the text that `old` named. Its
/// ends anchor the pieces that no marker leads or follows; the ends of a whole file do so only for
/// lines added there.
pub fn changes(text: &str, within: Option<Range<usize>>, new: &str) -> Result<Vec<Change>, String> {
    let named = within.is_some();
    let lines = filled_lines(text, within.unwrap_or(0..text.len()));
    if lines.is_empty() {
        return Err("there is no existing code for a marker to stand for; write it all".into());
    }
    let written = filled_lines(new, 0..new.len());
    let pieces: Vec<_> = written.split(|line| marker::is_marker(line.text)).collect();
    let (mut changes, mut rest) = (Vec::new(), &lines[..]);
    for (n, &piece) in pieces.iter().enumerate().filter(|(_, piece)| !piece.is_empty()) {
        let (first, last) = (n == 0, n + 1 == pieces.len());
        let (top, bottom) = (piece[0], piece[piece.len() - 1]);
        let loose = |line: Line| {
            let line = crate::head(line.text.trim(), 120);
            format!("cannot place `{line}`: begin and end each change with unchanged lines")
        };
        let opening = |at: usize| alike(piece.iter(), rest[at..].iter());
        let (start, kept) = match first && named && !rest.is_empty() {
            true => (0, opening(0)),
            false => longest(text, rest, 0..rest.len(), opening)?.unwrap_or((0, 0)),
        };
        if rest.is_empty() || (kept == 0 && !first) {
            return Err(loose(top));
        }
        let middle = start + kept;
        let closing = |at: usize| alike(piece[kept..].iter().rev(), rest[middle..=at].iter().rev());
        let end = if last && named {
            rest.len()
        } else if kept == piece.len() {
            middle
        } else if let Some((at, length)) = longest(text, rest, middle..rest.len(), closing)? {
            let dropped = &rest[middle..at + 1 - length];
            // The piece may end there instead, and only look like a later part of the file.
            if let Some(sooner) = dropped.iter().find(|line| same(line, &bottom)) {
                return Err(ambiguous("an anchor", text, &[sooner.start, rest[at].start]));
            }
            if kept == 0 && !named && !dropped.is_empty() {
                return Err(loose(top));
            }
            at + 1
        } else if last && middle == rest.len() {
            middle
        } else {
            return Err(loose(bottom));
        };
        changes.push((rest[start].start..rest[end - 1].end(), new[top.start..bottom.end()].into()));
        rest = &rest[end..];
    }
    Ok(changes)
}

/// The one line at which `length` is greatest and not zero, and that length.
fn longest(
    text: &str,
    lines: &[Line],
    among: Range<usize>,
    length: impl Fn(usize) -> usize,
) -> Result<Option<(usize, usize)>, String> {
    let mut found: Vec<_> = among.map(|at| (at, length(at))).collect();
    let most = found.iter().map(|&(_, length)| length).max().unwrap_or(0).max(1);
    found.retain(|&(_, length)| length == most);
    if found.len() > 1 {
        let places: Vec<_> = found.iter().map(|&(at, _)| lines[at].start).collect();
        return Err(ambiguous("an anchor", text, &places));
    }
    Ok(found.pop())
}

fn same(a: &Line, b: &Line) -> bool {
    a.text.trim_end() == b.text.trim_end()
}

fn alike<'a>(
    a: impl Iterator<Item = &'a Line<'a>>,
    b: impl Iterator<Item = &'a Line<'a>>,
) -> usize {
    a.zip(b).take_while(|(a, b)| same(a, b)).count()
}
