//! A process's output in bounded memory: its beginning and its end.

use std::collections::VecDeque;

use ocx2_protocol::escape;

const HALF: usize = 2 << 20;
const TAIL_BYTES: usize = 4_000;
const TAIL_LINES: usize = 40;

#[derive(Default)]
pub(crate) struct Log {
    head: Vec<u8>,
    rest: VecDeque<u8>,
    dropped: usize,
}

impl Log {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend(head);
        let over = (self.rest.len() + rest.len()).saturating_sub(HALF).min(self.rest.len());
        self.rest.drain(..over);
        self.dropped += over;
        self.rest.extend(rest);
    }

    /// Its last lines, as printable text.
    pub(crate) fn tail(&self) -> String {
        let mut end: Vec<u8> =
            self.head.iter().chain(&self.rest).rev().take(TAIL_BYTES).copied().collect();
        end.reverse();
        let text = escape::printable(&String::from_utf8_lossy(&end));
        let lines: Vec<_> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.rest);
        self.head
    }
}
