//! The head of a request to the hub's port.

pub struct Head(pub hyper::http::request::Parts);

impl Head {
    /// The path with its query.
    pub fn target(&self) -> &str {
        self.0.uri.path_and_query().map_or("/", |it| it.as_str())
    }

    pub fn path(&self) -> &str {
        self.0.uri.path()
    }

    pub fn query(&self) -> Vec<(String, String)> {
        ocx2_cgi::pairs(self.0.uri.query().unwrap_or_default().as_bytes())
    }

    /// The name of the page that Fossil would show. `/draft1/PAGE` is that page in a draft skin.
    pub fn page(&self) -> &str {
        let is_draft = |part: &&str| {
            matches!(part.strip_prefix("draft").map(str::as_bytes), Some([b'1'..=b'9']))
        };
        let mut parts = self.path().split('/').skip(1).peekable();
        parts.next_if(is_draft);
        parts.next().unwrap_or_default()
    }

    /// The first header of this name, which is also the one that Fossil uses.
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(str::from_utf8(self.0.headers.get(name)?.as_bytes()).unwrap_or_default())
    }

    pub(super) fn has_header_starting(&self, start: &str) -> bool {
        self.0.headers.keys().any(|name| name.as_str().starts_with(start))
    }

    pub(super) fn content_length(&self) -> u64 {
        self.header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// Names and decoded values.
    pub fn cookies(&self) -> impl Iterator<Item = (String, String)> {
        let cookies = self.header("cookie").unwrap_or_default().split(';');
        cookies.flat_map(|cookie| ocx2_cgi::pairs(cookie.trim().as_bytes()))
    }

    /// Whether a browser asks for this as a part of some page, and not because a person or one of
    /// the hub's own scripts wanted it.
    pub(super) fn is_for_a_part(&self) -> bool {
        self.header("sec-fetch-dest").is_some_and(|it| !["document", "empty"].contains(&it))
            || self.header("sec-purpose").is_some()
    }
}
