//! Reads the server-sent events in which a model's answer is streamed, one line at a time.

/// Cuts a stream that arrives in pieces into lines.
#[derive(Default)]
pub struct Lines {
    /// What has come since the last whole line.
    pub rest: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` completes, with their endings. One longer than `most` comes in parts.
    pub fn feed(&mut self, bytes: &[u8], most: usize) -> Vec<Vec<u8>> {
        let whole = |piece: &[u8]| {
            self.rest.extend_from_slice(piece);
            (piece.ends_with(b"\n") || self.rest.len() > most)
                .then(|| std::mem::take(&mut self.rest))
        };
        bytes.split_inclusive(|byte| *byte == b'\n').filter_map(whole).collect()
    }
}

/// An event's data, if the line holds that.
pub fn data(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").map(<[u8]>::trim_ascii)
}
