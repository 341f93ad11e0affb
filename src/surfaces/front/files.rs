//! Keeps committed and attached files from acting in the browser of whoever opens them.
//!
//! Fossil serves an agent's files from the hub's own origin, where a person is signed in.

use std::io::Read;

use super::head::Head;
use crate::setup::protect::CONTENT_POLICY;

/// Fossil's pages that give a file as it is, or render it with its own HTML left in.
const FILE_PAGES: [&str; 8] = [
    "doc",
    "uv",
    "raw",
    "secureraw",
    "attachdownload",
    "attachimage",
    "attachview",
    "chat-download",
];
/// What a skin loads. None of these holds anything of the project's but its logo.
pub const SKIN_PAGES: [&str; 7] =
    ["style.css", "script.js", "builtin", "logo", "background", "favicon.ico", "captcha-audio"];

/// The sandbox runs no script, sends no form and follows no `<meta>` refresh. The file keeps the
/// hub's origin only so that the images and styles beside it load for a person who is signed in.
const FILE_HEADERS: &str = "\
    Content-Security-Policy: connect-src 'none'; \
    sandbox allow-same-origin allow-downloads allow-popups allow-popups-to-escape-sandbox\r\n\
    X-DNS-Prefetch-Control: off\r\n\
    X-Content-Type-Options: nosniff\r\n\
    Referrer-Policy: no-referrer\r\n";

/// A browser opens a connection for some tags whatever the content policy says, and this stops it.
/// It also breaks links to other hosts, so a page that has none of those tags goes without.
const NO_CONNECTIONS: &str = "Connection-Allowlist: (response-origin);redirects=allow\r\n";
const CONNECTING_TAGS: [&str; 6] = ["link", "iframe", "frame", "fencedframe", "object", "embed"];
/// A skin has these. Of two attributes with one name, a browser takes the first.
const HARMLESS_TAGS: [&str; 3] =
    ["link rel=\"stylesheet\"", "link rel=\"alternate\"", "link rel=\"icon\""];
/// A longer page is taken to have a connecting tag.
const PAGE_BYTES: u64 = 1 << 20;

/// What the front server adds to Fossil's reply to one request.
#[derive(Clone, Copy)]
pub struct Guards {
    is_for_file: bool,
}

impl Guards {
    pub fn of(head: &Head) -> Self {
        Self { is_for_file: FILE_PAGES.contains(&head.page()) }
    }

    /// How much of the reply `headers` needs to see.
    pub fn bytes_to_see(self) -> u64 {
        if self.is_for_file { PAGE_BYTES } else { 0 }
    }

    /// A browser obeys every content policy that it is given, so these header lines hold whatever
    /// the hub's `default-csp` says.
    pub fn headers(self, reply: &[u8]) -> String {
        // Only Fossil knows the page's nonce, and its own policy still demands it.
        let policy = CONTENT_POLICY.replace("'nonce-$nonce'", "'unsafe-inline'");
        let mut headers = format!("Content-Security-Policy: {policy}\r\n");
        if self.is_for_file {
            headers += FILE_HEADERS;
            if whole_page(reply).is_none_or(|page| has_connecting_tag(&page)) {
                headers += NO_CONNECTIONS;
            }
        }
        headers
    }
}

/// The text of a reply, if that is all of a page of HTML in UTF-8.
fn whole_page(reply: &[u8]) -> Option<String> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(end) = response.parse(reply).ok()? else { return None };
    let value = |name| response.headers.iter().rfind(|it| it.name == name).map(|it| it.value);
    let mut page = Vec::new();
    match value("Content-Encoding") {
        Some(_) => {
            flate2::read::GzDecoder::new(&reply[end..]).take(PAGE_BYTES).read_to_end(&mut page)
        }
        None => (&reply[end..]).read_to_end(&mut page),
    }
    .ok()?;
    let is_whole = response.code == Some(200) && (reply.len().max(page.len()) as u64) < PAGE_BYTES;
    let is_html = value("Content-Type") == Some(b"text/html; charset=utf-8");
    String::from_utf8(page).ok().filter(|_| is_whole && is_html)
}

fn has_connecting_tag(page: &str) -> bool {
    let is_among = |tag: &str, starts: &[&str]| starts.iter().any(|start| tag.starts_with(start));
    let connects = |tag: &str| is_among(tag, &CONNECTING_TAGS) && !is_among(tag, &HARMLESS_TAGS);
    page.to_ascii_lowercase().split('<').skip(1).any(connects)
}

/// Whether a page names, as an image or the like, something that is no file. Fossil acts on some
/// plain links, so a rendered file could otherwise delete an attachment with the reader's login.
pub fn is_page_in_disguise(head: &Head) -> bool {
    head.is_for_a_part() && !FILE_PAGES.contains(&head.page()) && !SKIN_PAGES.contains(&head.page())
}
