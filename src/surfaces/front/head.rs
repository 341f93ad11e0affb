//! The head of a request to the hub's port.

pub struct Head<'a> {
    pub method: &'a str,
    /// The path with its query, as a part of the bytes that were parsed.
    pub target: &'a str,
    pub is_http_1_0: bool,
    headers: Vec<httparse::Header<'a>>,
}

impl<'a> Head<'a> {
    /// `None` unless the bytes are a whole head of HTTP.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(bytes).ok().filter(httparse::Status::is_complete)?;
        let (method, target) = (request.method?, request.path?);
        let is_http_1_0 = request.version == Some(0);
        Some(Self { method, target, is_http_1_0, headers: request.headers.to_vec() })
    }

    pub fn path(&self) -> &'a str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self) -> Vec<(String, String)> {
        ocx2_cgi::pairs(self.target.split_once('?').map_or("", |it| it.1).as_bytes())
    }

    /// The name of the page that Fossil would show. `/draft1/PAGE` is that page in a draft skin.
    pub fn page(&self) -> &'a str {
        let is_draft = |part: &&str| {
            matches!(part.strip_prefix("draft").map(str::as_bytes), Some([b'1'..=b'9']))
        };
        let mut parts = self.path().split('/').skip(1).peekable();
        parts.next_if(is_draft);
        parts.next().unwrap_or_default()
    }

    /// The first header of this name, which is also the one that Fossil uses.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        let header = self.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?;
        Some(str::from_utf8(header.value).unwrap_or_default())
    }

    pub fn has_header_starting(&self, start: &str) -> bool {
        self.headers.iter().any(|it| it.name.to_ascii_lowercase().starts_with(start))
    }

    pub fn content_length(&self) -> u64 {
        self.header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// Names and decoded values.
    pub fn cookies(&self) -> impl Iterator<Item = (String, String)> {
        let cookies = self.header("cookie").unwrap_or_default().split(';');
        cookies.flat_map(|cookie| ocx2_cgi::pairs(cookie.trim().as_bytes()))
    }

    /// Whether a browser asks for this as a part of some page, and not because a person or one of
    /// the hub's own scripts wanted it.
    pub fn is_for_a_part(&self) -> bool {
        self.header("sec-fetch-dest").is_some_and(|it| !["document", "empty"].contains(&it))
            || self.header("sec-purpose").is_some()
    }
}
