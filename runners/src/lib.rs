//! Agent programs described as data, and the neutral code that reads what they print.

mod reader;
mod reading;
mod runner;

pub use reader::{Heard, Reader, Trouble, Usage};
pub use reading::{Pick, Reading};
pub use runner::{Access, Runner, Signin, merge};

/// At most `most` bytes from the start of `text`, ending on a whole character.
pub(crate) fn head(text: &str, most: usize) -> &str {
    let end = (0..=most.min(text.len())).rev().find(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or(0)]
}
