//! Finds the one place that `old` means: exactly, then whatever its whitespace, then by its ends.

use std::collections::BTreeMap;

use super::{Change, How, Line, ambiguous, anchor, filled_lines, marker};

pub fn replace(text: &str, old: &str, new: &str) -> Result<(How, Vec<Change>), String> {
    let (how, (range, new)) = if let Some(start) = exactly(text, old)? {
        (How::Exact, (start..start + old.len(), new.to_owned()))
    } else {
        loosely(text, old, new)?
    };
    if marker::abbreviates(&new, &text[range.clone()], false)? {
        return Ok((How::Anchored, anchor::changes(text, Some(range), &new)?));
    }
    Ok((how, vec![(range, new)]))
}

fn exactly(text: &str, old: &str) -> Result<Option<usize>, String> {
    // Matches may overlap, so each search starts one character on.
    let step = old.chars().next().map_or(1, char::len_utf8);
    let next = |&at: &usize| Some(at + step + text[at + step..].find(old)?);
    let places: Vec<_> = std::iter::successors(text.find(old), next).take(8).collect();
    match places[..] {
        [_, _, ..] => Err(ambiguous("`old`", text, &places)),
        _ => Ok(places.first().copied()),
    }
}

fn loosely(text: &str, old: &str, new: &str) -> Result<(How, Change), String> {
    let (lines, wanted) = (filled_lines(text, 0..text.len()), filled_lines(old, 0..old.len()));
    let alike = |a: &Line, b: &Line| a.text.split_whitespace().eq(b.text.split_whitespace());
    let parts: Vec<_> = wanted.split(|line| marker::is_marker(line.text)).collect();
    if parts.iter().any(|part| part.is_empty()) {
        return Err("`old` must begin and end with lines of the file".into());
    }
    let (mut pairs, mut from) = (Vec::new(), 0);
    for part in &parts {
        let fits = |&at: &usize| {
            lines.len() - at >= part.len()
                && lines[at..].iter().zip(*part).all(|(a, b)| alike(a, b))
        };
        match (from..lines.len()).filter(fits).collect::<Vec<_>>()[..] {
            [at] => {
                pairs.extend(part.iter().zip(&lines[at..]));
                from = at + part.len();
            }
            [] => {
                let absent = part.iter().find(|line| !lines.iter().any(|held| alike(held, line)));
                let why = absent
                    .map_or("its lines are not together in that order".into(), |line| {
                        format!("no line reads `{}`", crate::head(line.text.trim(), 120))
                    });
                return Err(format!("`old` is not in the file: {why}; read the file and copy it"));
            }
            ref many => {
                let places: Vec<_> = many.iter().map(|&at| lines[at].start).collect();
                return Err(ambiguous("`old`", text, &places));
            }
        }
    }
    let (start, end) = (pairs[0].1.start, lines[from - 1].end());
    // The match leaves out the blank lines around `old`, so `new` loses as many.
    let (before, after) = (&old[..wanted[0].start], &old[wanted[wanted.len() - 1].end()..]);
    let new = new.strip_prefix(before).unwrap_or(new);
    let new = new.strip_suffix(after).or(new.strip_suffix('\n')).unwrap_or(new);
    let end = if new.is_empty() { text.len().min(end + 1) } else { end };
    let how = if parts.len() > 1 { How::Anchored } else { How::Whitespace };
    Ok((how, (start..end, reindent(new, &pairs)?)))
}

/// Indents `new` as the file does, by how each line of `old` was indented there.
fn reindent(new: &str, pairs: &[(&Line, &Line)]) -> Result<String, String> {
    let unsure = || "`old` is indented unlike the file; read the file and copy it".to_owned();
    let mut indents = BTreeMap::new();
    for (given, held) in pairs {
        if *indents.entry(indent(given.text)).or_insert(indent(held.text)) != indent(held.text) {
            return Err(unsure());
        }
    }
    let unchanged = indents.iter().all(|(given, held)| given == held);
    let line = |line: &str| {
        if unchanged || line.trim().is_empty() {
            return Ok(line.to_owned());
        }
        let deepest = indents.iter().rfind(|(given, _)| line.starts_with(**given));
        deepest.map(|(given, held)| format!("{held}{}", &line[given.len()..])).ok_or_else(unsure)
    };
    Ok(new.split('\n').map(line).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}
