//! The forward proxy: tunnels and plain requests, to listed hosts only.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ureq::http::{Method, Uri};

use super::http::{self, Client, Refusal, Request};
use super::user_proxy::Hop;
use super::{Shared, mirror};
use crate::base::hosts::{Host, address_allowed, host_allowed};

pub(super) fn handle(shared: &Shared, client: &mut Client) -> Result<(), Refusal> {
    let request = client.request()?;
    let unclear =
        || Refusal::new(400, "this proxy takes CONNECT host:port, or a whole http:// URL");
    if request.method == Method::CONNECT {
        return tunnel(shared, client, &Host::parse(&request.target).ok_or_else(unclear)?);
    }
    let uri = request.target.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"));
    let uri = uri.ok_or_else(unclear)?;
    let host = Host::of(&uri).ok_or_else(unclear)?;
    if shared.settings.mirrors.signing(&host, false, "/").is_some() {
        let target = uri.path_and_query().map_or("/", |it| it.as_str());
        return mirror::answer(shared, &request, target, &host, false, &mut client.socket);
    }
    forward(shared, client, &request, &uri, &host)
}

fn tunnel(shared: &Shared, client: &mut Client, host: &Host) -> Result<(), Refusal> {
    let mirrors = &shared.settings.mirrors;
    let is_mirror =
        [true, false].iter().any(|secure| mirrors.signing(host, *secure, "/").is_some());
    let server = (!is_mirror).then(|| open_tunnel(shared, host)).transpose()?;
    client.socket.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    match server {
        Some(server) => join(shared, client, &server),
        None => mirror::handle_direct(shared, client, host),
    }
}

/// A connection to `host` on which nothing has been said yet.
pub(super) fn open_tunnel(shared: &Shared, host: &Host) -> Result<Arc<TcpStream>, Refusal> {
    let (socket, hop) = open(shared, host, true)?;
    // The answer is read one byte at a time, so that nothing after it is consumed.
    let (mut server, mut from_server) = (&*socket, BufReader::with_capacity(1, &*socket));
    if let Some(Hop { authorization, .. }) = hop {
        let ask = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{authorization}\r\n");
        server.write_all(ask.as_bytes())?;
        server.set_read_timeout(Some(http::PATIENCE))?;
        let head = http::read_head(&mut from_server).unwrap_or_default();
        let status = head.get(9..12).map_or("nothing".into(), String::from_utf8_lossy);
        if !status.starts_with('2') {
            return Err(Refusal::new(
                502,
                format!("the node's own proxy answered {status} for {host}"),
            ));
        }
        server.set_read_timeout(None)?;
    }
    Ok(socket)
}

/// Copies bytes both ways until both sides have ended.
pub(crate) fn join(
    shared: &Shared,
    client: &mut Client,
    server: &TcpStream,
) -> Result<(), Refusal> {
    let Client { socket: inside, reader: from_inside } = client;
    let mut from_server = BufReader::new(server);
    inside.set_read_timeout(None)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(shared, from_inside, server))?;
        pump(shared, &mut from_server, inside);
        Ok(())
    })
}

/// Passes an end of input on as it is. A failure ends both directions.
fn pump(shared: &Shared, from: &mut BufReader<&TcpStream>, to: &TcpStream) {
    if copy(shared, from, to, <[u8]>::to_vec).and_then(|()| to.shutdown(Shutdown::Write)).is_err() {
        to.shutdown(Shutdown::Both).ok();
        from.get_ref().shutdown(Shutdown::Both).ok();
    }
}

/// Sends exactly one request, framed afresh: a second one would not have been checked.
fn forward(
    shared: &Shared,
    client: &mut Client,
    request: &Request,
    uri: &Uri,
    host: &Host,
) -> Result<(), Refusal> {
    let (socket, hop) = open(shared, host, false)?;
    let mut server = &*socket;
    let authority = host.to_string();
    let authority = authority.strip_suffix(":80").unwrap_or(&authority);
    let (origin, authorization) =
        hop.map(|hop| (format!("http://{authority}"), hop.authorization)).unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let framing = match request.length {
        None => "Transfer-Encoding: chunked\r\n".into(),
        Some(length) if request.has_body() => format!("Content-Length: {length}\r\n"),
        Some(_) => String::new(),
    };
    let start = format!(
        "{} {origin}{}{query} HTTP/1.{}\r\nHost: {authority}\r\nConnection: close\r\n\
         {authorization}{framing}",
        request.method,
        uri.path(),
        u8::from(request.takes_chunks),
    );
    server
        .write_all(&[start.as_bytes(), &http::header_lines(&request.headers), b"\r\n"].concat())?;
    if request.length.is_some() {
        copy(shared, &mut client.body(request)?, server, <[u8]>::to_vec)?;
    } else {
        copy(shared, &mut client.body(request)?, server, http::chunk)?;
        server.write_all(http::LAST_CHUNK)?;
    }
    let mut from_server = BufReader::new(server);
    let head = closing_head(&mut from_server)
        .map_err(|_| Refusal::new(502, format!("{host} gave no HTTP answer")))?;
    let Client { socket: inside, reader: from_inside } = client;
    inside.set_read_timeout(None)?;
    thread::scope(|scope| {
        // A server may stay open after its answer, so the client's leaving ends the exchange.
        thread::Builder::new().spawn_scoped(scope, || {
            io::copy(from_inside, &mut io::sink()).ok();
            server.shutdown(Shutdown::Write).ok();
        })?;
        inside.write_all(&head).ok();
        pump(shared, &mut from_server, inside);
        inside.shutdown(Shutdown::Read).ok();
        Ok(())
    })
}

/// The head of an answer, changed to say that the connection will not be used again.
fn closing_head(from_server: &mut BufReader<&TcpStream>) -> io::Result<Vec<u8>> {
    let head = http::read_head(from_server)?;
    let mut lines: Vec<&[u8]> = head.split_inclusive(|byte| *byte == b'\n').collect();
    lines.retain(|line| {
        let line = line.to_ascii_lowercase();
        !line.starts_with(b"connection:") && !line.starts_with(b"proxy-connection:")
    });
    lines.insert(lines.len() - 1, b"Connection: close\r\n");
    Ok(lines.concat())
}

fn copy(
    shared: &Shared,
    from: &mut impl Read,
    mut to: &TcpStream,
    frame: fn(&[u8]) -> Vec<u8>,
) -> io::Result<()> {
    http::relay(from, |bytes| {
        (shared.settings.on_activity)();
        to.write_all(&frame(bytes))
    })
}

/// Connects to an address of `host` that was checked, or to the user's own proxy.
pub(crate) fn open(
    shared: &Shared,
    host: &Host,
    secure: bool,
) -> Result<(Arc<TcpStream>, Option<Hop>), Refusal> {
    let listed = &shared.settings.hosts;
    // Programs disagree on how `no_proxy` is read, so some send even their own server's address here.
    let is_the_hosts = listed.iter().any(|it| Host::parse(it).as_ref() == Some(host));
    if !is_the_hosts && let Some(socket) = (shared.settings.connect_inside)(&host.name, host.port) {
        return Ok((shared.watch(socket)?, None));
    }
    // The name is checked before any look-up, since a look-up would itself carry it out of the
    // sandbox.
    if !host_allowed(listed, &host.to_string()) {
        shared.note_refused(host.to_string());
        return Err(Refusal::new(403, format!("{host} is not in this run's sandbox.network")));
    }
    if shared.settings.only_hosts.as_ref().is_some_and(|it| !host_allowed(it, &host.to_string())) {
        shared.note_refused(host.to_string());
        return Err(Refusal::new(403, format!("the main branch's set-up does not use {host}")));
    }
    let hop = shared.user_proxy.hop(host, secure)?;
    let (found, may_be_private) = (resolve(host), shared.settings.mirrors.may_be_private(host));
    let (allowed, barred): (Vec<_>, Vec<_>) = found
        .iter()
        .flatten()
        .partition(|address| may_be_private || address_allowed(listed, **address));
    // The user's proxy looks the name up for itself, and might pick any of the addresses.
    if let Some(address) = barred.first().filter(|_| allowed.is_empty() || hop.is_some()) {
        let address = Host::from(*address);
        shared.note_refused(host.to_string());
        shared.note_refused(address.to_string());
        let reason =
            format!("{host} leads to {address}, which is private and not in sandbox.network");
        return Err(Refusal::new(403, reason));
    }
    let socket = match &hop {
        Some(hop) => resolve(&hop.host).and_then(|found| connect(&found)).map_err(|error| {
            Refusal::new(502, format!("cannot reach the node's own proxy: {error}"))
        }),
        None => found
            .and_then(|_| connect(&allowed))
            .map_err(|error| Refusal::new(502, format!("cannot reach {host}: {error}"))),
    };
    shared.note_connection(host.to_string(), socket.is_ok());
    Ok((shared.watch(socket?)?, hop))
}

fn resolve(host: &Host) -> io::Result<Vec<SocketAddr>> {
    Ok((host.name.as_str(), host.port).to_socket_addrs()?.collect())
}

/// Connects to the first address that answers. A dead one is given up quickly while there are
/// others to try.
fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let attempt =
        |address, seconds| TcpStream::connect_timeout(address, Duration::from_secs(seconds));
    others.iter().find_map(|other| attempt(other, 3).ok()).map_or_else(|| attempt(last, 30), Ok)
}
