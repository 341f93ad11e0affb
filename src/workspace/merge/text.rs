//! The three-way merge of one text, by git's rules: changes that overlap or touch are in conflict.

use std::ops::Range;

use crate::workspace::lines::{self, Hunk};

const OPENING: &str = "<<<<<<< ours";
const MIDDLE: &str = "=======";
const CLOSING: &str = ">>>>>>> theirs";
/// A union takes two conflicts as one if no more lines than this stand between them.
const JOINED_ACROSS: usize = 3;

type Lines<'a> = [&'a [u8]];

#[derive(Clone, Copy, PartialEq)]
enum ChangedBy {
    Us,
    Them,
    Both,
}

/// A stretch in which the two sides differ, as the lines that each text has there.
struct Region {
    by: ChangedBy,
    old: Range<usize>,
    ours: Range<usize>,
    theirs: Range<usize>,
}

/// The merged text, and whether it is clean. Each conflict stands between markers, with the
/// original. With `is_union` there is none: our lines are followed by theirs.
pub(crate) fn merge(old: &[u8], ours: &[u8], theirs: &[u8], is_union: bool) -> (Vec<u8>, bool) {
    let mut merged = Output::like(ours);
    let [old, ours, theirs] = [old, ours, theirs].map(lines::split);
    let mut regions = regions(&old, &ours, &theirs);
    if is_union {
        regions = narrowed(regions, &ours, &theirs);
    }
    let (mut at, mut is_clean) = (0, true);
    for region in regions.into_iter().filter(|it| it.by != ChangedBy::Us) {
        merged.lines(&ours[at..region.ours.start]);
        at = region.ours.end;
        let (our_lines, their_lines) = (&ours[region.ours], &theirs[region.theirs]);
        if region.by == ChangedBy::Them {
            merged.lines(their_lines);
        } else if is_union {
            merged.lines(our_lines).end_line().lines(their_lines);
        } else {
            merged.marker(OPENING).lines(our_lines);
            merged.marker("||||||| original").lines(&old[region.old]);
            merged.marker(MIDDLE).lines(their_lines).marker(CLOSING);
            is_clean = false;
        }
    }
    merged.lines(&ours[at..]);
    (merged.bytes, is_clean)
}

/// A whole text between markers that say what each side did with its file.
pub(super) fn marked_whole(text: &[u8], is_ours: bool, we: &str, they: &str) -> Vec<u8> {
    let (ours, theirs): (&[u8], &[u8]) = if is_ours { (text, b"") } else { (b"", text) };
    let mut marked = Output::like(text);
    marked.marker(&format!("{OPENING} {we}")).lines(&[ours]);
    marked.marker(MIDDLE).lines(&[theirs]).marker(&format!("{CLOSING} {they}"));
    marked.bytes
}

pub(crate) fn has_markers(bytes: &[u8]) -> bool {
    bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(OPENING.as_bytes()))
}

fn regions(old: &Lines, ours: &Lines, theirs: &Lines) -> Vec<Region> {
    let of =
        |side: usize, new: &Lines| lines::hunks(old, new).into_iter().map(move |it| (side, it));
    let mut hunks: Vec<(usize, Hunk)> = of(0, ours).chain(of(1, theirs)).collect();
    hunks.sort_by_key(|(_, hunk)| hunk.old.start);
    let (mut hunks, mut regions) = (hunks.into_iter().peekable(), Vec::new());
    // Where each side's last hunk ended, in the old text and in its own.
    let mut ends = [(0, 0); 2];
    while let Some(mut span) = hunks.peek().map(|(_, first)| first.old.clone()) {
        let starts = ends.map(|(in_old, own)| own + span.start - in_old);
        let mut has_changed = [false; 2];
        while let Some((side, hunk)) = hunks.next_if(|(_, it)| it.old.start <= span.end) {
            span.end = span.end.max(hunk.old.end);
            (ends[side], has_changed[side]) = ((hunk.old.end, hunk.new.end), true);
        }
        let [mine, their] = [0, 1].map(|side| starts[side]..ends[side].1 + span.end - ends[side].0);
        let by = match has_changed {
            [true, true] => ChangedBy::Both,
            [true, false] => ChangedBy::Us,
            [false, _] => ChangedBy::Them,
        };
        if ours[mine.clone()] != theirs[their.clone()] {
            regions.push(Region { by, old: span, ours: mine, theirs: their });
        }
    }
    regions
}

/// Takes out of each conflict what both sides have, so that a union holds it once.
fn narrowed(regions: Vec<Region>, ours: &Lines, theirs: &Lines) -> Vec<Region> {
    let mut narrow: Vec<Region> = Vec::new();
    for region in regions {
        if region.by != ChangedBy::Both {
            narrow.push(region);
            continue;
        }
        let within = |part: Range<usize>, whole: &Range<usize>| {
            whole.start + part.start..whole.start + part.end
        };
        for hunk in lines::hunks(&ours[region.ours.clone()], &theirs[region.theirs.clone()]) {
            let (ours, theirs) = (within(hunk.old, &region.ours), within(hunk.new, &region.theirs));
            match narrow.last_mut() {
                Some(last)
                    if last.by == region.by && ours.start <= last.ours.end + JOINED_ACROSS =>
                {
                    (last.ours.end, last.theirs.end) = (ours.end, theirs.end);
                }
                _ => narrow.push(Region { by: region.by, old: region.old.clone(), ours, theirs }),
            }
        }
    }
    narrow
}

struct Output {
    bytes: Vec<u8>,
    line_end: &'static [u8],
}

impl Output {
    /// An empty text whose own lines end as the first line of `text` does.
    fn like(text: &[u8]) -> Self {
        let first = text.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        Self { bytes: Vec::new(), line_end: if first.ends_with(b"\r\n") { b"\r\n" } else { b"\n" } }
    }

    fn lines(&mut self, lines: &Lines) -> &mut Self {
        lines.iter().for_each(|line| self.bytes.extend_from_slice(line));
        self
    }

    fn end_line(&mut self) -> &mut Self {
        if self.bytes.last().is_some_and(|last| *last != b'\n') {
            self.bytes.extend_from_slice(self.line_end);
        }
        self
    }

    fn marker(&mut self, marker: &str) -> &mut Self {
        self.end_line().lines(&[marker.as_bytes()]).end_line()
    }
}
