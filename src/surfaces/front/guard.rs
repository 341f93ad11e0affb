//! Decides who gets through the front server.
//!
//! Fossil's default logins let `nobody` read and clone everything, and ocx2 never changes them.
//! So the front server lets a request reach Fossil only if it comes from the node's own user at this
//! host, proves a login's password, or asks for the login page.

use std::io::Read;
use std::net::{IpAddr, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::{Request, Version};
use ocx2_cgi::{PAGES, Problem, Response};
use ocx2_fossil::{CARD_COOKIE, Repository, SYNC_TYPES, SyncRequest};
use serde_json::json;

use super::head::Head;
use super::{files, peer, plain};
use crate::base::error::Result;
use crate::hub::settings::Settings;

const LOGIN_PAGES: [&str; 4] = ["login", "logout", "reqpwreset", "resetpw"];
const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const LOGIN_FORM_BYTES: u64 = 16 << 10;
/// Fossil reads a longer line of a head as several, so that its end could pass for a header.
const LINE_BYTES: usize = 1_900;
/// What Fossil is shown of a signed-out request's headers, beside its body's type and length.
const HARMLESS_HEADERS: [&str; 7] = [
    "Host",
    "Https",
    "Referer",
    "User-Agent",
    "Accept-Encoding",
    "If-None-Match",
    "X-Forwarded-For",
];
/// A request with a header that starts like one of these has come through a proxy.
const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-", "x-real-ip", "via"];

pub(crate) enum Verdict {
    /// Fossil gets the request as it is.
    Pass,
    /// Fossil gets this instead. The front server wrote the head, so Fossil cannot read it another way.
    Vetted(Box<Head>, Vec<u8>),
    Refuse(Response),
}

/// Whether the account that runs this node made the connection.
pub(super) fn is_own_user(client: &TcpStream) -> bool {
    let owner = peer::owner_of(client);
    let owner = owner.inspect_err(|error| tracing::warn!("a caller's account is unknown: {error}"));
    owner.is_ok_and(|owner| owner == Some(nix::unistd::geteuid().as_raw()))
}

/// Whether the request was addressed to this very port: not passed on by a proxy, sent to a name
/// that merely resolves to loopback, or made by another site's page in the user's browser.
pub fn is_direct(head: &Head, port: u16) -> bool {
    let host = head.header("host").unwrap_or_default();
    let name = host.strip_suffix(&format!(":{port}")).unwrap_or(host);
    let is_loopback = name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let is_another_sites = head.header("sec-fetch-site").is_some_and(|it| it.ends_with("-site"))
        && head.header("sec-fetch-dest") != Some("document");
    // nginx passes a request on in this form if it is told to add no header.
    let is_proxied = (head.0.version == Version::HTTP_10
        && head.header("connection") == Some("close"))
        || PROXY_HEADERS.iter().any(|it| head.has_header_starting(it));
    is_loopback && !is_another_sites && !is_proxied
}

/// Judges any request that is not the node's own user's. It reads `body` only if it does not pass.
pub(super) fn judge(hub: &Repository, head: &Head, body: impl Read) -> Result<Verdict> {
    // If the settings cannot be read, the hub does not count as public.
    if is_signed_in(hub, head)? || Settings::of(hub).is_ok_and(|settings| settings.public) {
        return Ok(Verdict::Pass);
    }
    let mut body = body.take(head.content_length());
    let content_type = head.header("content-type").unwrap_or_default();
    if head.target().len() > LINE_BYTES
        || !["GET", "HEAD", "POST"].contains(&head.0.method.as_str())
    {
        return Ok(Verdict::Refuse(ask_to_sign_in(head)));
    }
    if SYNC_TYPES.contains(&content_type) {
        let card = head.cookies().find(|(name, _)| name == CARD_COOKIE).map(|(_, card)| card);
        return Ok(match SyncRequest::read(hub, content_type, card.as_deref(), body)? {
            SyncRequest::Signed(body) => vetted(head, content_type, &["Cookie"], body)?,
            SyncRequest::Refused(cards) => {
                Verdict::Refuse(Response::new(200, SYNC_TYPES[2], cards))
            }
        });
    }
    let is_open = LOGIN_PAGES.contains(&head.page()) || files::SKIN_PAGES.contains(&head.page());
    if !is_open || !head.target().starts_with('/') || head.content_length() > LOGIN_FORM_BYTES {
        return Ok(Verdict::Refuse(ask_to_sign_in(head)));
    }
    let mut form = Vec::new();
    body.read_to_end(&mut form)?;
    vetted(head, FORM_TYPE, &[], form)
}

fn is_signed_in(hub: &Repository, head: &Head) -> Result<bool> {
    for (name, value) in head.cookies() {
        if name.starts_with("fossil-") && hub.accepts_cookie(&value)? {
            return Ok(true);
        }
    }
    let basic = head.header("authorization").and_then(|it| it.strip_prefix("Basic "));
    let basic =
        basic.and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it.trim()).ok()?).ok());
    match basic.as_ref().and_then(|it| it.split_once(':')) {
        Some((login, password)) => Ok(hub.accepts_password(login, password)?),
        None => Ok(false),
    }
}

fn vetted(
    head: &Head,
    content_type: &str,
    more_headers: &[&str],
    mut body: Vec<u8>,
) -> Result<Verdict> {
    let mut request =
        Request::builder().method(&head.0.method).uri(head.target()).version(Version::HTTP_10);
    if head.0.method == "POST" {
        request = request.header("Content-Type", content_type).header("Content-Length", body.len());
    } else if content_type == FORM_TYPE {
        body.clear();
    } else {
        // Without its type, Fossil would take a sync for a request of the page that it names.
        return Ok(Verdict::Refuse(plain(405, "A sync is sent by POST.")));
    }
    for name in HARMLESS_HEADERS.iter().chain(more_headers) {
        if let Some(value) = head.header(name).filter(|value| value.len() < LINE_BYTES) {
            request = request.header(*name, value);
        }
    }
    let (head, ()) = request.body(()).map_err(std::io::Error::other)?.into_parts();
    Ok(Verdict::Vetted(Box::new(Head(head)), body))
}

/// The refusal, in the form that this kind of client can act on.
fn ask_to_sign_in(head: &Head) -> Response {
    let why = "This hub is private: sign in with your Fossil login and its password.";
    if head.path().starts_with("/ext/git/") {
        return plain(401, why).with("WWW-Authenticate", "Basic realm=\"Fossil\"");
    }
    let as_extension = ocx2_cgi::Request {
        path: head.path().strip_prefix(PAGES).unwrap_or_default().trim_matches('/').into(),
        query: head.query(),
        content_type: head.header("content-type").unwrap_or_default().to_lowercase(),
        accept: head.header("accept").unwrap_or_default().into(),
        ..Default::default()
    };
    if as_extension.wants_json() {
        let hint =
            "sign in at /login, or have an admin publish it with `ocx2 settings public=true`";
        let problem = Problem::new(403, "this hub is private, and the request has no login", hint);
        return Response::json(403, &json!({"error": problem}));
    }
    // Fossil puts its own slash before this.
    let back = ocx2_cgi::encoded(&[("g", head.target().trim_start_matches('/'))]);
    let back = if back.len() < LINE_BYTES / 2 { &back } else { "" };
    // `noanon` keeps Fossil from offering the login `anonymous`, which would not be let in.
    plain(302, why).with("Location", &format!("/login?noanon&{back}"))
}
