//! A request as Fossil hands it to an extension.

use std::io::{self, Read};

use ocx2_fossil::Capabilities;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// What follows the extension's name, without slashes at its ends.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub content_type: String,
    pub content_length: u64,
    pub accept: String,
    /// The login that Fossil vouches for; `nobody` if the caller has not signed in.
    pub user: String,
    /// A digest that changes when that login signs out. The caller of `answer` reads it from the hub.
    pub sign_in: String,
    /// What Fossil grants this request.
    pub capabilities: Capabilities,
    /// The repository's file.
    pub repository: String,
    /// The path of the hub's top, without a last slash: empty unless it has a URL prefix.
    pub root: String,
    /// Lets an inline script pass Fossil's content security policy.
    pub nonce: String,
}

pub fn pairs(encoded: &[u8]) -> Vec<(String, String)> {
    form_urlencoded::parse(encoded).into_owned().collect()
}

/// A query, as `pairs` reads it.
pub fn encoded<'a, T: AsRef<str> + 'a>(pairs: impl IntoIterator<Item = &'a (T, T)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl Request {
    /// `None` unless Fossil started this process as an extension.
    pub fn from_environment() -> Option<Self> {
        Self::parse(|name| std::env::var_os(name).map(|it| it.to_string_lossy().into_owned()))
    }

    pub fn parse(variable: impl Fn(&'static str) -> Option<String>) -> Option<Self> {
        let text = |name| variable(name).unwrap_or_default();
        // Fossil passes on the length of a body that has no type, but never the body.
        let length = variable("CONTENT_TYPE").and(variable("CONTENT_LENGTH"));
        // Fossil sets both names for a login. For a visitor, it passes on those of its own
        // environment, where `FOSSIL_USER` is often set.
        let user =
            variable("FOSSIL_USER").filter(|it| !it.is_empty() && *it == text("REMOTE_USER"));
        Some(Self {
            method: variable("REQUEST_METHOD")?,
            repository: variable("FOSSIL_REPOSITORY")?,
            path: text("PATH_INFO").trim_matches('/').into(),
            query: pairs(text("QUERY_STRING").as_bytes()),
            content_type: text("CONTENT_TYPE").to_lowercase(),
            content_length: length.and_then(|it| it.trim().parse().ok()).unwrap_or(0),
            accept: text("HTTP_ACCEPT"),
            user: user.unwrap_or("nobody".into()),
            sign_in: String::new(),
            capabilities: Capabilities::parse(&text("FOSSIL_CAPABILITIES")),
            root: text("FOSSIL_URI").trim_end_matches('/').into(),
            nonce: text("FOSSIL_NONCE"),
        })
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    pub fn wants_json(&self) -> bool {
        self.parameter("json").is_some()
            || self.parameter("format") == Some("json")
            || self.path.ends_with(".json")
            || self.path == "token"
            || self.content_type.contains("json")
            || self.accept.starts_with("application/json")
    }

    /// The body, or `None` if it is longer than `most` bytes. Call it before answering: Fossil
    /// writes the whole body before it reads a byte, and never closes the pipe.
    pub fn read_body(&self, most: u64) -> io::Result<Option<Vec<u8>>> {
        let mut sent = io::stdin().lock().take(self.content_length);
        if self.content_length > most {
            return io::copy(&mut sent, &mut io::sink()).map(|_| None);
        }
        let mut body = Vec::new();
        sent.read_to_end(&mut body).map(|_| Some(body))
    }
}
