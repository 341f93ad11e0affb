//! Adds a mirror's credential to a set-up step's requests, outside the sandbox.
//!
//! The step asks for the mirror's own URL, so the lock files that it reads and writes stay as they
//! are at home. For HTTPS the proxy therefore answers as the mirror, with a certificate that only
//! this sandbox trusts. Only requests that read are passed on: the step cannot publish.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::{ServerConnection, StreamOwned};
use ureq::http::{Method, Uri, header};
use zeroize::Zeroizing;

use super::Shared;
use super::http::{self, Client, Refusal, Request};
use super::network::{join, open, open_tunnel};
use super::service::stays_inside;
use super::tls::Tls;
use crate::base::hosts::Host;
use crate::secrets::redact::Redactor;

/// A mirror may first have to fetch the package itself.
const SILENCE: Duration = Duration::from_secs(600);
/// A shorter credential could be an ordinary word of a package's description.
const SHORTEST_REDACTED: usize = 12;

pub(crate) struct Mirror {
    host: Host,
    is_secure: bool,
    /// Its name may lead to an address that is not public.
    may_be_private: bool,
    path: String,
    /// The value of the header `Authorization`.
    authorization: Option<Zeroizing<String>>,
}

#[derive(Default)]
pub(crate) struct Mirrors {
    list: Vec<Mirror>,
    tls: Option<Tls>,
}

impl Mirror {
    pub(crate) fn new(
        url: &str,
        authorization: Option<Zeroizing<String>>,
        may_be_private: bool,
    ) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let (is_secure, path) =
            (uri.scheme_str() == Some("https"), uri.path().trim_end_matches('/'));
        let path = format!("{path}/");
        Some(Self { host: Host::of(&uri)?, is_secure, may_be_private, path, authorization })
    }
}

impl Mirrors {
    /// `trusted` gives the certificates, as PEM, by which the real mirrors are verified.
    pub(crate) fn new(list: Vec<Mirror>, trusted: impl FnOnce() -> Vec<u8>) -> io::Result<Self> {
        let answered = list.iter().filter(|it| it.is_secure && it.authorization.is_some());
        let names: Vec<_> = answered.map(|mirror| mirror.host.name.clone()).collect();
        let tls = (!names.is_empty()).then(|| Tls::new(names, &trusted())).transpose();
        Ok(Self { list, tls: tls.map_err(io::Error::other)? })
    }

    /// The certificate, in DER, that the sandbox must trust so that the proxy can answer as a mirror.
    pub(crate) fn authority(&self) -> Option<&[u8]> {
        self.tls.as_ref().map(|tls| &*tls.authority)
    }

    pub(super) fn may_be_private(&self, host: &Host) -> bool {
        self.list.iter().any(|mirror| mirror.host == *host && mirror.may_be_private)
    }

    /// The mirror whose credential goes with a path: the one that the path lies in, or else any on
    /// that host, since downloads often lie beside the index.
    pub(crate) fn signing(&self, host: &Host, is_secure: bool, path: &str) -> Option<&Mirror> {
        let on_host = self.list.iter().filter(|it| it.host == *host && it.is_secure == is_secure);
        let shared = |mirror: &&Mirror| {
            let length = mirror.path.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
            (path.starts_with(&mirror.path), length)
        };
        on_host.filter(|mirror| mirror.authorization.is_some()).max_by_key(shared)
    }
}

/// Serves a connection that was made straight to a mirror's address, as some tools do for loopback.
pub(super) fn handle_direct(
    shared: &Shared,
    client: &mut Client,
    host: &Host,
) -> Result<(), Refusal> {
    let mirrors = &shared.settings.mirrors;
    if mirrors.signing(host, true, "/").is_some() {
        answer_securely(shared, client.socket, host)
    } else if mirrors.signing(host, false, "/").is_some() {
        answer(shared, client.request()?, host, false, &mut client.socket)
    } else {
        join(shared, client, &*open_tunnel(shared, host)?)
    }
}

/// Takes one request over TLS. The client has sent nothing yet, so no byte waits in a buffer.
fn answer_securely(shared: &Shared, socket: &TcpStream, host: &Host) -> Result<(), Refusal> {
    let tls =
        shared.settings.mirrors.tls.as_ref().ok_or(io::Error::other("no certificate was made"))?;
    let connection = ServerConnection::new(tls.inward.clone()).map_err(io::Error::other)?;
    let mut inside = StreamOwned::new(connection, socket);
    let head = http::read_head(&mut BufReader::new(&mut inside))?;
    let request =
        Request::parse(&head).ok_or_else(|| Refusal::new(400, "this is not an HTTP/1 request"));
    let answered = request.and_then(|request| answer(shared, request, host, true, &mut inside));
    if let Err(refusal) = answered {
        refusal.send(&mut inside).ok();
    }
    inside.conn.send_close_notify();
    inside.flush().ok();
    Ok(())
}

/// Sends one request on to the mirror with its credential, and passes the answer back.
pub(crate) fn answer(
    shared: &Shared,
    mut request: Request,
    host: &Host,
    is_secure: bool,
    inside: &mut impl Write,
) -> Result<(), Refusal> {
    let (mirrors, target) = (&shared.settings.mirrors, &request.target);
    let reads = [Method::GET, Method::HEAD].contains(&request.method) && stays_inside(target);
    let mirror = mirrors.signing(host, is_secure, target).filter(|_| reads);
    let authorization = mirror.and_then(|mirror| Some(mirror.authorization.as_ref()?.trim()));
    let authorization = authorization.filter(|it| !it.contains(['\r', '\n']));
    let authorization = authorization
        .ok_or_else(|| Refusal::new(403, format!("set-up may only read from {host}")))?;

    let (socket, hop) =
        if is_secure { (open_tunnel(shared, host)?, None) } else { open(shared, host, false)? };
    socket.set_read_timeout(Some(SILENCE))?;
    request.headers.remove(header::AUTHORIZATION);
    let credential = Zeroizing::new(format!("Authorization: {authorization}\r\n"));
    let head = request.head_for(host, is_secure, hop, &credential);
    let failed = |why: io::Error| {
        shared.note_host(|traffic| &mut traffic.unreachable_hosts, host);
        Refusal::new(502, format!("the request to the mirror {host} failed: {why}"))
    };
    let mut from_mirror: BufReader<Box<dyn Read>> = match mirrors.tls.as_ref().filter(|_| is_secure)
    {
        Some(tls) => {
            let mut stream = StreamOwned::new(tls.connect(&host.name).map_err(failed)?, &*socket);
            stream.write_all(&head).and_then(|()| stream.flush()).map_err(failed)?;
            BufReader::new(Box::new(stream))
        }
        None => {
            (&*socket).write_all(&head).map_err(failed)?;
            BufReader::new(Box::new(&*socket))
        }
    };
    let head = http::read_head(&mut from_mirror).map_err(failed)?;
    pass_back(shared, host, authorization, &head, &mut from_mirror, inside)
}

/// Passes a mirror's answer back, without an error's page or any cookie. The page may quote the
/// request, and a cookie may stand for the credential.
fn pass_back(
    shared: &Shared,
    host: &Host,
    authorization: &str,
    head: &[u8],
    body: &mut impl BufRead,
    inside: &mut impl Write,
) -> Result<(), Refusal> {
    match http::status(head).unwrap_or(502) {
        status @ (401 | 403) => {
            shared.note_host(|traffic| &mut traffic.denying_mirrors, host);
            let reason =
                format!("the mirror {host} refused your credential; renew it, then launch again");
            return Err(Refusal::new(status, reason));
        }
        status @ 400.. => {
            return Err(Refusal::new(status, format!("the mirror {host} answered {status}")));
        }
        _ => {}
    }
    let token = authorization.rsplit(' ').next().filter(|it| it.len() >= SHORTEST_REDACTED);
    let redactor = Redactor::new(token.map(|token| ("mirror".to_owned(), token.to_owned())));
    inside.write_all(&redactor.bytes(&http::closing_head(head, &["keep-alive", "set-cookie"])))?;
    let mut redactor = redactor.stream();
    // Once the answer has begun, a failure can only be shown by leaving it unfinished.
    let relayed = http::relay(body, |bytes| {
        (shared.settings.on_activity)();
        inside.write_all(&redactor.feed(bytes))
    });
    relayed.ok();
    inside.write_all(&redactor.finish()).ok();
    Ok(())
}
