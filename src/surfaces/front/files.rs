//! Keeps committed and attached files from acting in the browser of whoever opens them.
//!
//! Fossil serves an agent's files from the hub's own origin, where a person is signed in.

use std::io::{self, Read};

use super::body::{self, Reply};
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
pub(super) const SKIN_PAGES: [&str; 7] =
    ["style.css", "script.js", "builtin", "logo", "background", "favicon.ico", "captcha-audio"];

/// The sandbox runs no script, sends no form and follows no `<meta>` refresh. The file keeps the
/// hub's origin only so that the images and styles beside it load for a person who is signed in.
const FILE_HEADERS: [(&str, &str); 4] = [
    (
        "Content-Security-Policy",
        "connect-src 'none'; sandbox allow-same-origin allow-downloads allow-popups allow-popups-to-escape-sandbox",
    ),
    ("X-DNS-Prefetch-Control", "off"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
];

/// A browser opens a connection for some tags whatever the content policy says, and this stops it.
/// It also breaks links to other hosts, so only a page that has such a tag gets it.
const NO_CONNECTIONS: (&str, &str) = ("Connection-Allowlist", "(response-origin);redirects=allow");
const CONNECTING_TAGS: [&str; 6] = ["link", "iframe", "frame", "fencedframe", "object", "embed"];
/// The connecting tags that a skin has. Of two attributes with one name, a browser takes the first.
const HARMLESS_TAGS: [&str; 3] =
    ["link rel=\"stylesheet\"", "link rel=\"alternate\"", "link rel=\"icon\""];
/// A longer page is taken to have a connecting tag.
const PAGE_BYTES: u64 = 1 << 20;

/// Fossil's reply to `head`, with the front server's headers added. A browser obeys every content
/// policy that it is given, so these hold whatever the hub's `default-csp` says.
pub(crate) fn guarded(head: &Head, mut reply: Reply) -> io::Result<Reply> {
    // Only Fossil knows the page's nonce, and its own policy still demands it.
    let policy = CONTENT_POLICY.replace("'nonce-$nonce'", "'unsafe-inline'");
    let mut headers = vec![("Content-Security-Policy", policy.as_str())];
    if FILE_PAGES.contains(&head.page()) {
        headers.extend(FILE_HEADERS);
        let page = body::peek(&mut reply, PAGE_BYTES)?.and_then(|sent| whole_page(&reply, &sent));
        if page.is_none_or(|page| has_connecting_tag(&page)) {
            headers.push(NO_CONNECTIONS);
        }
    }
    for (name, value) in headers {
        reply.headers_mut().append(name, value.parse().map_err(io::Error::other)?);
    }
    Ok(reply)
}

/// The text of a reply's body, if that is all of a page of HTML in UTF-8.
fn whole_page(reply: &Reply, mut sent: &[u8]) -> Option<String> {
    let mut page = String::new();
    match reply.headers().get("Content-Encoding") {
        Some(_) => flate2::read::GzDecoder::new(sent).take(PAGE_BYTES).read_to_string(&mut page),
        None => sent.read_to_string(&mut page),
    }
    .ok()?;
    let is_whole = reply.status() == 200 && (page.len() as u64) < PAGE_BYTES;
    let is_html =
        reply.headers().get_all("Content-Type").iter().next_back()? == "text/html; charset=utf-8";
    (is_whole && is_html).then_some(page)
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
