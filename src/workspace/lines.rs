//! Which lines differ between two texts, at a cost that grows with the lines.

use std::fmt::Write;
use std::hash::Hash;
use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, InternedInput};

/// Up to this many lines are compared as `git merge` does it, which can take quadratic time.
const COMPARED_WHOLE: usize = 2000;
/// A longer text is cut into pieces of at least this many lines.
const PIECE: usize = 100;
/// The unchanged lines that a unified diff shows around a change.
const CONTEXT: usize = 3;

/// Lines of the old text, and the lines of the new one that took their place.
#[derive(Clone)]
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Each line, with its end.
pub(crate) fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

pub(crate) fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    let mut cuts = Vec::new();
    if old.len().max(new.len()) > COMPARED_WHOLE {
        for (at_old, at_new) in landmarks(old, new) {
            if at_old >= cuts.last().map_or(0, |(last, _)| *last) + PIECE {
                cuts.push((at_old, at_new));
            }
        }
    }
    cuts.push((old.len(), new.len()));
    let (mut found, mut from) = (Vec::new(), (0, 0));
    for (old_end, new_end) in cuts {
        let (old, new) = (&old[from.0..old_end], &new[from.1..new_end]);
        let is_short = old.len().max(new.len()) <= COMPARED_WHOLE;
        let input = interned(old, new);
        let mut diff =
            Diff::compute(if is_short { Algorithm::Histogram } else { Algorithm::Myers }, &input);
        diff.postprocess_no_heuristic(&input);
        let shifted = |it: Range<u32>, by: usize| it.start as usize + by..it.end as usize + by;
        found.extend(
            diff.hunks()
                .map(|it| Hunk { old: shifted(it.before, from.0), new: shifted(it.after, from.1) }),
        );
        // The landmark itself is unchanged.
        from = (old_end + 1, new_end + 1);
    }
    found
}

fn interned<T: Copy + Default + Eq + Hash>(old: &[T], new: &[T]) -> InternedInput<T> {
    let mut input = InternedInput::default();
    input.reserve(old.len() as u32, new.len() as u32);
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    input
}

/// The line numbers of the longest series of lines that each text has exactly once, and both in the
/// same order.
fn landmarks(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    let input = interned(old, new);
    let mut seen = vec![(0_u32, 0_u32, 0); input.interner.num_tokens() as usize];
    input.before.iter().for_each(|line| seen[line.0 as usize].0 += 1);
    for (at, line) in input.after.iter().enumerate() {
        let (_, in_new, place) = &mut seen[line.0 as usize];
        (*in_new, *place) = (*in_new + 1, at);
    }
    // Each pair, with the one before it in the longest rising row that it ends.
    let mut pairs: Vec<((usize, usize), Option<usize>)> = Vec::new();
    let mut row_ends: Vec<usize> = Vec::new();
    for (at_old, line) in input.before.iter().enumerate() {
        let (1, 1, at_new) = seen[line.0 as usize] else { continue };
        let length = row_ends.partition_point(|end| pairs[*end].0.1 < at_new);
        let before = row_ends[..length].last().copied();
        match row_ends.get_mut(length) {
            Some(end) => *end = pairs.len(),
            None => row_ends.push(pairs.len()),
        }
        pairs.push(((at_old, at_new), before));
    }
    let backwards = std::iter::successors(row_ends.last().copied(), |at| pairs[*at].1);
    let mut row = Vec::from_iter(backwards.map(|at| pairs[at].0));
    row.reverse();
    row
}

/// The hunks of a unified diff, without the two lines that name the files.
pub(crate) fn unified(old: &str, new: &str) -> String {
    let (old, new) = (split(old.as_bytes()), split(new.as_bytes()));
    let mut text = String::new();
    for group in hunks(&old, &new).chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (above, below) = (first.old.start.min(CONTEXT), CONTEXT.min(old.len() - last.old.end));
        let span = |start: usize, end: usize| match (start - above, end + below + above - start) {
            (start, 0) => format!("{start},0"),
            (start, 1) => format!("{}", start + 1),
            (start, length) => format!("{},{length}", start + 1),
        };
        let spans = (span(first.old.start, last.old.end), span(first.new.start, last.new.end));
        let _ = writeln!(text, "@@ -{} +{} @@", spans.0, spans.1);
        let mut show = |sign: char, lines: &[&[u8]]| {
            for line in lines {
                let end =
                    if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
                let _ = write!(text, "{sign}{}{end}", String::from_utf8_lossy(line));
            }
        };
        let mut at = first.old.start - above;
        for hunk in group {
            show(' ', &old[at..hunk.old.start]);
            show('-', &old[hunk.old.clone()]);
            show('+', &new[hunk.new.clone()]);
            at = hunk.old.end;
        }
        show(' ', &old[at..at + below]);
    }
    text
}
