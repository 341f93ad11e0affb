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
    let mut request = client.request()?;
    let unclear =
        || Refusal::new(400, "this proxy takes CONNECT host:port, or a whole http:// URL");
    if request.method == Method::CONNECT {
        return tunnel(shared, client, &Host::parse(&request.target).ok_or_else(unclear)?);
    }
    let uri = request.target.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http"));
    let uri = uri.ok_or_else(unclear)?;
    let host = Host::of(&uri).ok_or_else(unclear)?;
    request.target =
        uri.path().to_owned() + &uri.query().map_or(String::new(), |it| format!("?{it}"));
    if shared.settings.mirrors.signing(&host, false, "/").is_some() {
        return mirror::answer(shared, request, &host, false, &mut client.socket);
    }
    forward(shared, client, &request, &host)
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
        let status = http::status(&head);
        if !matches!(status, Some(200..300)) {
            let status = status.map_or("nothing".into(), |status| status.to_string());
            let reason = format!("the node's own proxy answered {status} for {host}");
            return Err(Refusal::new(502, reason));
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
    host: &Host,
) -> Result<(), Refusal> {
    let (socket, hop) = open(shared, host, false)?;
    let mut server = &*socket;
    let framing = match request.length {
        None => "Transfer-Encoding: chunked\r\n".into(),
        Some(length) if request.has_body() => format!("Content-Length: {length}\r\n"),
        Some(_) => String::new(),
    };
    server.write_all(&request.head_for(host, false, hop, &framing))?;
    if request.length.is_some() {
        copy(shared, &mut client.body(request)?, server, <[u8]>::to_vec)?;
    } else {
        copy(shared, &mut client.body(request)?, server, http::chunk)?;
        server.write_all(http::LAST_CHUNK)?;
    }
    let mut from_server = BufReader::new(server);
    let head = http::read_head(&mut from_server)
        .map_err(|_| Refusal::new(502, format!("{host} gave no HTTP answer")))?;
    let Client { socket: inside, reader: from_inside } = client;
    inside.set_read_timeout(None)?;
    thread::scope(|scope| {
        // A server may stay open after its answer, so the client's leaving ends the exchange.
        thread::Builder::new().spawn_scoped(scope, || {
            io::copy(from_inside, &mut io::sink()).ok();
            server.shutdown(Shutdown::Write).ok();
        })?;
        inside.write_all(&http::closing_head(&head, &["proxy-connection"])).ok();
        pump(shared, &mut from_server, inside);
        inside.shutdown(Shutdown::Read).ok();
        Ok(())
    })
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
    let name = host.to_string();
    let refuse = |reason: String| {
        shared.note_host(|traffic| &mut traffic.refused_hosts, host);
        Refusal::new(403, reason)
    };
    if !host_allowed(listed, &name) {
        return Err(refuse(format!("{host} is not in this run's sandbox.network")));
    }
    if shared.settings.only_hosts.as_ref().is_some_and(|it| !host_allowed(it, &name)) {
        return Err(refuse(format!("the main branch's set-up does not use {host}")));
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
        let refusal = refuse(format!(
            "{host} leads to {address}, which is private and not in sandbox.network"
        ));
        shared.note_host(|traffic| &mut traffic.refused_hosts, &address);
        return Err(refusal);
    }
    let socket = match &hop {
        Some(hop) => resolve(&hop.host).and_then(|found| connect(&found)).map_err(|error| {
            Refusal::new(502, format!("cannot reach the node's own proxy: {error}"))
        }),
        None => found
            .and_then(|_| connect(&allowed))
            .map_err(|error| Refusal::new(502, format!("cannot reach {host}: {error}"))),
    };
    match socket {
        Ok(_) => shared.note_host(|traffic| &mut traffic.reached_hosts, host),
        Err(_) => shared.note_host(|traffic| &mut traffic.unreachable_hosts, host),
    }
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
