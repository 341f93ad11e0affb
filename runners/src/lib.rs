//! Agent programs described as data, the neutral code that reads what they print, and our own
//! agent for local models.

pub mod acp;
pub mod auto;
pub mod browse;
pub mod edit;
pub mod events;
pub mod models;
pub mod native;
mod reader;
mod reading;
mod runner;

pub use reader::{ParsedOutput, Reader, Trouble, Usage};
pub use reading::{Pick, Reading};
pub use runner::{Access, Runner, Signin, merge};

/// UTF-8 as text, without its byte order mark. Bytes that are not UTF-8 are replaced.
pub(crate) fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode_with_bom_removal(bytes).0
}

/// At most `most` bytes from the start of `text`, ending on a whole character.
pub(crate) fn head(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// At most `most` bytes from the end of `text`, starting on a whole character.
pub(crate) fn tail(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

/// `text` in about `most` bytes: what does not fit is left out of the middle.
pub(crate) fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    format!("{}\n[cut]\n{}", head(text, most / 2), tail(text, most / 2))
}

/// An HTTP client for a server on this machine or behind a service: no proxy, no redirects.
pub(crate) fn direct(seconds: u64) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    let config = config.http_status_as_error(false).max_idle_connections(0);
    config.timeout_global(Some(std::time::Duration::from_secs(seconds))).build().into()
}
