//! Why a request failed, in words that any caller may read.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    #[serde(skip)]
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    pub hint: String,
}

impl Problem {
    /// The one way to make a problem, so that none can name a path of the host.
    pub fn new(status: u16, message: &str, hint: &str) -> Self {
        let code = match status {
            403 | 405 => "refused",
            422 => "failed",
            500.. => "unavailable",
            _ => "bad-input",
        };
        Self { status, code, message: without_paths(message), hint: without_paths(hint) }
    }
}

/// Cuts each absolute path down to its last part.
pub fn without_paths(text: &str) -> String {
    let is_edge = |it: char| it.is_whitespace() || "`'\"()[]=,".contains(it);
    let cut = |word: &str| match word.strip_prefix('/').and_then(|it| it.rsplit_once('/')) {
        Some((_, last)) if !word.starts_with("/ext/") => format!("…/{last}"),
        _ => word.into(),
    };
    text.split_inclusive(is_edge).map(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::without_paths;

    #[test]
    fn paths_go_and_addresses_stay() {
        let said =
            "read /srv/node/log: see `/home/me/x`, http://hub/a/b, src/a.rs or /ext/ocx2/token";
        let shown = "read …/log: see `…/x`, http://hub/a/b, src/a.rs or /ext/ocx2/token";
        assert_eq!(without_paths(said), shown);
    }
}
