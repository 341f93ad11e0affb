//! What a sandboxed program may say to a person's terminal. It may draw; it may not reach the
//! clipboard, the window or the terminal's own settings, all of which go by control strings.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// The longest sequence that is kept. No drawing sequence is longer.
const LONGEST: usize = 256;

#[derive(Default)]
pub(crate) struct EscapeFilter {
    /// The output is being replayed. Questions to the terminal are then dropped too, since nothing
    /// waits for their answers.
    is_replay: bool,
    /// The start of a sequence that is not yet whole.
    held: Vec<u8>,
    in_string: bool,
}

impl EscapeFilter {
    /// Earlier output, fit to be shown again.
    pub(super) fn replay(bytes: &[u8]) -> Vec<u8> {
        let mut filter = Self { is_replay: true, ..Self::default() };
        [filter.pass(bytes), filter.held].concat()
    }

    pub(crate) fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(bytes.len());
        bytes.iter().for_each(|byte| self.take(*byte, &mut passed));
        passed
    }

    fn take(&mut self, byte: u8, passed: &mut Vec<u8>) {
        match (&self.held[..], byte) {
            (_, ESCAPE) => (self.in_string, self.held) = (false, vec![ESCAPE]),
            // A line's end also ends a string, so that stray bytes cannot blank the screen.
            _ if self.in_string => self.in_string = !matches!(byte, BELL | b'\n'),
            // In UTF-8 these are the one-byte forms of the same controls.
            ([0xc2], 0x80..=0x9f) => self.held.clear(),
            ([0xc2], 0xa0..=0xbf) => self.release(byte, passed),
            ([0xc2], _) => {
                passed.append(&mut self.held);
                self.take(byte, passed);
            }
            ([], 0xc2) => self.held.push(byte),
            ([], _) | (_, ..0x20) => passed.push(byte),
            ([ESCAPE], b']' | b'P' | b'X' | b'^' | b'_' | b'k') => {
                self.in_string = true;
                self.held.clear();
            }
            ([ESCAPE], b'\\') | (_, 0x7f..) => self.held.clear(),
            (held, _) if held.len() >= LONGEST => self.held.clear(),
            ([ESCAPE], b'[') | ([ESCAPE, b'[', ..], ..0x40) | (_, ..0x30) => self.held.push(byte),
            ([ESCAPE, b'[', inside @ ..], _) if self.drops(inside, byte) => self.held.clear(),
            _ => self.release(byte, passed),
        }
    }

    fn release(&mut self, last: u8, passed: &mut Vec<u8>) {
        passed.append(&mut self.held);
        passed.push(last);
    }

    fn drops(&self, inside: &[u8], last: u8) -> bool {
        let is_for_window_or_printer = matches!(last, b't' | b'i');
        let is_question = matches!(
            (inside, last),
            (_, b'n' | b'c') | ([.., b'$'], b'p') | ([b'>', ..], b'q') | ([b'?', ..], b'u' | b'm')
        );
        is_for_window_or_printer || (self.is_replay && is_question)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drawing_passes_and_control_strings_do_not_wherever_the_bytes_are_split() {
        let said = "\x1b[1;31m£é\x1b(B\x1b]52;c;eA==\x07a\x1bP+q54\x1b\\b\u{9d}\x1b[21t\x1b[6n\r\n";
        for size in 1..said.len() {
            let mut filter = EscapeFilter::default();
            let passed: Vec<u8> =
                said.as_bytes().chunks(size).flat_map(|it| filter.pass(it)).collect();
            assert_eq!(passed, "\x1b[1;31m£é\x1b(Bab\x1b[6n\r\n".as_bytes());
        }
    }

    #[test]
    fn a_replay_asks_the_terminal_nothing() {
        assert_eq!(
            EscapeFilter::replay(b"a\x1b[6n\x1b[>c\x1b[?12$p\x1b[2Jb\x1b[3"),
            b"a\x1b[2Jb\x1b[3"
        );
    }
}
