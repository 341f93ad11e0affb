//! Text without the line breaks that `base64`, `xxd` and their like put into a long value.

use std::borrow::Cow;

/// A break is a wrap only after this many encoded characters, so ordinary lines are never held back.
pub(super) const LINE: usize = 60;

/// As written, and as quoted in JSON.
const BREAKS: [&[u8]; 4] = [b"\n", b"\r\n", b"\\n", b"\\r\\n"];

pub(crate) struct Unwrapped<'a> {
    pub text: Cow<'a, [u8]>,
    /// Where each unbroken piece begins, in `text` and in the raw bytes.
    pieces: Vec<(usize, usize)>,
}

impl<'a> Unwrapped<'a> {
    /// Reads `raw` from `start`. Unless it has `ended`, half a wrap at its end is left out.
    pub(crate) fn new(raw: &'a [u8], start: usize, ended: bool) -> Self {
        let encoded = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
        let (mut text, mut pieces) = (Vec::new(), vec![(0, start)]);
        let (mut piece, mut end, mut at) = (start, raw.len(), start.max(LINE));
        while at < raw.len() {
            // Looking backwards skips most of ordinary text unread.
            if let Some(other) = raw[at - LINE..at].iter().rposition(|byte| !encoded(byte)) {
                at += other + 1;
                continue;
            }
            at += raw[at..].iter().take_while(|byte| encoded(byte)).count();
            let rest = &raw[at..];
            if let Some(wrap) = BREAKS.iter().find(|wrap| rest.starts_with(wrap)) {
                text.extend_from_slice(&raw[piece..at]);
                piece = at + wrap.len();
                pieces.push((text.len(), piece));
            } else if !ended && BREAKS.iter().any(|wrap| wrap.starts_with(rest)) {
                end = at;
            }
            at += LINE + 1;
        }
        if piece == start {
            return Unwrapped { text: Cow::Borrowed(&raw[start..end]), pieces };
        }
        text.extend_from_slice(&raw[piece..end]);
        Unwrapped { text: Cow::Owned(text), pieces }
    }

    pub(super) fn raw_offset(&self, offset: usize) -> usize {
        let (begins, raw) = self.pieces[self.pieces.partition_point(|(at, _)| *at <= offset) - 1];
        raw + offset - begins
    }
}
