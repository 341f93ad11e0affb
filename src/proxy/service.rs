//! The reverse proxy: one upstream, whose key the sandbox never sees.

use std::io::{self, Read, Write};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderValue, Method, Response, Uri, header};
use ureq::{AsSendBody, SendBody};
use zeroize::Zeroizing;

use super::http::{self, Client, Refusal, Request};
use super::privacy::StandIns;
use super::usage::{Meter, retry_seconds};
use super::user_proxy::UserProxy;
use super::{Service, Shared};
use crate::base::hosts::Host;
use crate::secrets::redact::Redactor;

/// The most bytes of a body that is held whole. That is done only to put stand-ins into it.
const MAX_HELD_BODY_BYTES: u64 = 32 << 20;
/// A model may think for a long time before it says anything.
const SILENCE: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(20);

/// Whether `url` is http or https, with a host and with no password, query or fragment.
pub(crate) fn valid_upstream(url: &str) -> bool {
    parse_upstream(url).is_some()
}

fn parse_upstream(url: &str) -> Option<Uri> {
    let uri: Uri = url.parse().ok()?;
    Host::of(&uri)?;
    (!url.contains(['?', '#']) && !uri.authority()?.as_str().contains('@')).then_some(uri)
}

/// The status of a GET from this host, through the user's own proxy. No redirect is followed.
pub(crate) fn status_of<'a>(
    url: &str,
    headers: impl Iterator<Item = (&'a str, String)>,
) -> Result<u16, String> {
    let uri = parse_upstream(url).ok_or("it is not an http or https URL")?;
    let hop = UserProxy::of_environment().for_client(&uri);
    let hop = hop.map_err(|_| "this host's proxy setting is not an http:// URL")?;
    let request = ocx2_fossil::http_agent().get(uri);
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    let request = request.config().proxy(hop).max_redirects(0).timeout_global(Some(PATIENCE));
    request.build().call().map(|answer| answer.status().as_u16()).map_err(|why| why.to_string())
}

pub(crate) struct Route {
    service: Service,
    redactor: Redactor,
}

impl Route {
    pub(crate) fn new(service: Service) -> Route {
        let key = service.key.iter().map(|key| ("service-key".to_owned(), key.to_string()));
        Route { redactor: Redactor::new(key), service }
    }

    pub(crate) fn handle(&self, shared: &Shared, client: &mut Client) -> Result<(), Refusal> {
        let mut request = client.request()?;
        (shared.settings.on_activity)();
        if let Some(most) = shared.settings.token_limit
            && shared.state().traffic.over_tokens
        {
            return Err(Refusal::new(
                403,
                format!("this turn has exceeded limits.tokens ({most})"),
            ));
        }
        self.swap_key(&mut request.headers)?;
        shared.state().open_requests += 1;
        let relayed = self.relay(shared, client, &request);
        shared.state().open_requests -= 1;
        relayed
    }

    fn relay(
        &self,
        shared: &Shared,
        client: &mut Client,
        request: &Request,
    ) -> Result<(), Refusal> {
        let answer = self.send(shared, client, request)?;
        shared.note_answer(answer.status().as_u16(), retry_seconds(answer.headers()));
        let watched = self.service.key.is_some()
            || shared.settings.token_limit.is_some()
            || self.stand_ins(shared).is_some();
        if watched && is_compressed(answer.headers()) {
            let reason = "the service compressed its answer, though asked not to";
            return Err(Refusal::new(502, reason));
        }
        // Once the answer has begun, a failure can only be shown by leaving it unfinished.
        self.pass_back(shared, client, request, answer).ok();
        Ok(())
    }

    fn stand_ins<'a>(&self, shared: &'a Shared) -> Option<&'a StandIns> {
        shared.settings.stand_ins.as_ref().filter(|_| !self.service.is_local)
    }

    /// Swaps the dummy key for the real one, but only in the headers where a key belongs. A service
    /// may store or show any other header.
    fn swap_key(&self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        let Some(key) = &self.service.key else { return Ok(()) };
        let mut swapped = false;
        for (name, value) in headers.iter_mut() {
            let for_keys = ["auth", "key", "token"].iter().any(|word| name.as_str().contains(word));
            let given = value.to_str().ok().filter(|_| for_keys && name != "idempotency-key");
            if let Some(real) = given.and_then(|v| with_key(v, &self.service.dummy_key, key.trim()))
            {
                *value = HeaderValue::from_str(&real)
                    .map_err(|_| Refusal::new(502, "the service's key is not one line of text"))?;
                value.set_sensitive(true);
                swapped = true;
            }
        }
        let missing = || Refusal::new(403, "the request lacks the key that this sandbox was given");
        swapped.then_some(()).ok_or_else(missing)
    }

    fn send(
        &self,
        shared: &Shared,
        client: &mut Client,
        request: &Request,
    ) -> Result<Response<ureq::Body>, Refusal> {
        let stand_ins = self.stand_ins(shared);
        let uri = self.locate(request, stand_ins)?;
        let hop = shared.user_proxy.for_client(&uri)?;
        let host = Host::of(&uri).map(|host| host.to_string()).unwrap_or_default();

        let mut reader = client.body(request)?;
        let hidden =
            stand_ins.map(|known| hide(known, &request.headers, &mut reader)).transpose()?;
        let mut hidden = hidden.as_deref().map(str::as_bytes);
        let length = hidden.map(|hidden| hidden.len() as u64).or(request.length);
        let body: &mut dyn Read = match &mut hidden {
            Some(hidden) => hidden,
            None => &mut reader,
        };
        let nothing = &mut ();
        let body = if request.has_body() { SendBody::from_reader(body) } else { nothing.as_body() };
        let length = length.filter(|_| request.has_body());
        let mut outgoing = ureq::http::Request::new(body);
        (*outgoing.method_mut(), *outgoing.uri_mut()) = (request.method.clone(), uri);
        let headers = outgoing.headers_mut();
        headers.clone_from(&request.headers);
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));

        let agent = shared.agent()?;
        let outgoing = agent
            .configure_request(outgoing)
            .proxy(hop)
            .max_redirects(0)
            .allow_non_standard_methods(true)
            .timeout_per_read(Some(SILENCE))
            .build();
        agent.run(outgoing).map_err(|error| {
            shared.note_answer(502, None);
            Refusal::new(502, self.redactor.text(&format!("the request to {host} failed: {error}")))
        })
    }

    fn locate(&self, request: &Request, stand_ins: Option<&StandIns>) -> Result<Uri, Refusal> {
        let upstream = self.service.upstream.trim_end_matches('/');
        if !valid_upstream(upstream) {
            return Err(Refusal::new(502, "the service's upstream is not an http or https URL"));
        }
        let (path, query) = match (request.target.split_once('?'), stand_ins) {
            (Some((path, query)), Some(known)) => (path, format!("?{}", known.hide_in_form(query))),
            (Some((path, query)), None) => (path, format!("?{query}")),
            (None, _) => (request.target.as_str(), String::new()),
        };
        if !stays_inside(path) || [Method::CONNECT, Method::TRACE].contains(&request.method) {
            return Err(Refusal::new(403, format!("this address serves only {upstream}/")));
        }
        let path = if path == "/" { "" } else { path };
        let path = stand_ins.map_or_else(|| path.into(), |known| known.hide_in_path(path));
        format!("{upstream}{path}{query}").parse().map_err(|error| Refusal::new(400, error))
    }

    fn pass_back(
        &self,
        shared: &Shared,
        client: &Client,
        request: &Request,
        answer: Response<ureq::Body>,
    ) -> io::Result<()> {
        let (mut head, body) = answer.into_parts();
        let mut socket = client.socket;
        let empty = request.method == Method::HEAD || matches!(head.status.as_u16(), 204 | 304);
        let chunked = request.takes_chunks && !empty;
        http::keep_end_to_end(&mut head.headers);
        let framing = if chunked { "Transfer-Encoding: chunked\r\n" } else { "" };
        let (status, phrase) = (head.status.as_u16(), head.status.canonical_reason().unwrap_or(""));
        let start = format!("HTTP/1.1 {status} {phrase}\r\nConnection: close\r\n{framing}");
        let headers = self.redactor.bytes(&http::header_lines(&head.headers));
        socket.write_all(&[start.as_bytes(), &headers, b"\r\n"].concat())?;

        let frame = if chunked { http::chunk } else { <[u8]>::to_vec };
        let (mut meter, mut redactor) = (Meter::default(), self.redactor.stream());
        let mut restorer = self.stand_ins(shared).map(StandIns::restorer);
        let relayed = http::relay(&mut body.into_reader(), |bytes| {
            (shared.settings.on_activity)();
            shared.note_tokens(meter.feed(bytes), (0, 0));
            let restored = restorer.as_mut().map(|restorer| restorer.feed(bytes));
            socket.write_all(&frame(&redactor.feed(restored.as_deref().unwrap_or(bytes))))
        });
        let stated = meter.finish();
        let is_charged = request.method == Method::POST && head.status.is_success();
        let guessed = if is_charged { meter.guess(request.length.unwrap_or(0)) } else { (0, 0) };
        shared.note_tokens(stated, guessed);
        relayed?;
        let mut rest =
            redactor.feed(&restorer.map_or(Vec::new(), |mut restorer| restorer.finish()));
        rest.extend(redactor.finish());
        socket
            .write_all(&[&frame(&rest)[..], if chunked { http::LAST_CHUNK } else { b"" }].concat())
    }
}

/// `value` with `key` for `dummy`, if that is all of it, follows a scheme, or is half of a Basic pair.
pub(super) fn with_key(value: &str, dummy: &str, key: &str) -> Option<Zeroizing<String>> {
    let (scheme, given) = value.split_at(value.find(' ').map_or(0, |space| space + 1));
    if given == dummy {
        return Some(format!("{scheme}{key}").into());
    }
    let pair =
        BASE64_STANDARD.decode(given).ok().filter(|_| scheme.eq_ignore_ascii_case("basic "))?;
    let pair = Zeroizing::new(match str::from_utf8(&pair).ok()?.split_once(':')? {
        (user, password) if password == dummy => format!("{user}:{key}"),
        (user, password) if user == dummy => format!("{key}:{password}"),
        _ => return None,
    });
    Some(format!("{scheme}{}", BASE64_STANDARD.encode(&*pair)).into())
}

/// Whether no step of a path leads up, however a server decodes or splits it.
pub(super) fn stays_inside(path: &str) -> bool {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let plain = decode(&decode(path));
    path.starts_with('/')
        && !plain.split(['/', '\\', ';', '#', '?']).any(|step| step.trim() == "..")
}

/// Hides the personal details in a body. A body that cannot be searched for them is refused.
fn hide(stand_ins: &StandIns, headers: &HeaderMap, body: impl Read) -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    if body.take(MAX_HELD_BODY_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_HELD_BODY_BYTES {
        return Err(Refusal::new(413, "privacy `standard` sends a body of 32 MiB at most"));
    }
    let text = str::from_utf8(&bytes).ok().filter(|_| !is_compressed(headers));
    let text =
        text.ok_or_else(|| Refusal::new(415, "privacy `standard` sends only plain UTF-8"))?;
    // curl calls any body a form, unless told otherwise.
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let form =
        kind.is_some_and(|kind| kind.contains("urlencoded")) && !text.starts_with(['{', '[']);
    Ok(if form { stand_ins.hide_in_form(text) } else { stand_ins.hide(text) })
}

fn is_compressed(headers: &HeaderMap) -> bool {
    headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity")
}
