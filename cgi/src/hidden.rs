//! Characters that a reader of code would not see, on a page or at a terminal.

/// Whether a character acts on a terminal, reorders text or takes no room, so that a reader of
/// code would not see it.
pub fn is_hidden(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{e0000}'..='\u{e01ef}')
}

/// One line, with each hidden character spelled out, as in `<U+202E>`.
pub fn visible(line: &str) -> String {
    let mut out = String::with_capacity(line.len());
    for character in line.chars() {
        match character {
            '\r' => out += "<CR>",
            it if is_hidden(it) => out += &format!("<U+{:04X}>", u32::from(it)),
            it => out.push(it),
        }
    }
    out
}
