//! Reads HTTP/1.1 from a sandbox: one request of bounded size on each connection.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use serde_json::json;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use zeroize::Zeroizing;

use super::user_proxy::Hop;
use crate::base::hosts::Host;

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;
const MAX_BODY_BYTES: u64 = 1 << 30;
/// How long a client may fall silent in the middle of a request.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// Our own answer to a request that goes no further.
#[derive(Debug)]
pub(crate) struct Refusal {
    status: u16,
    reason: String,
}

impl Refusal {
    pub(crate) fn new(status: u16, reason: impl Display) -> Refusal {
        Refusal { status, reason: format!("ocx2: {reason}") }
    }

    /// Sends the refusal. The reason is in the status line too, which is all that most clients show
    /// of a CONNECT.
    pub(crate) fn send(&self, mut socket: impl Write) -> io::Result<()> {
        let body = json!({"error": {"type": "ocx2_proxy", "message": self.reason}}).to_string();
        let phrase = self.reason.replace(|c: char| !c.is_ascii_graphic(), " ");
        let answer = format!(
            "HTTP/1.1 {} {phrase}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{body}",
            self.status,
            body.len(),
        );
        socket.write_all(answer.as_bytes())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        Refusal::new(if error.kind() == ErrorKind::InvalidData { 400 } else { 502 }, error)
    }
}

pub(crate) struct Client<'a> {
    pub socket: &'a TcpStream,
    pub reader: BufReader<&'a TcpStream>,
}

pub(crate) struct Request {
    pub(crate) method: Method,
    pub target: String,
    /// Only the headers that are meant for the far end.
    pub headers: HeaderMap,
    /// The body's length, or `None` if it comes in chunks.
    pub length: Option<u64>,
    pub(crate) takes_chunks: bool,
    expects_continue: bool,
}

impl<'a> Client<'a> {
    pub(crate) fn serve(
        socket: &TcpStream,
        handle: impl FnOnce(&mut Client) -> Result<(), Refusal>,
    ) {
        let mut client = Client { socket, reader: BufReader::new(socket) };
        socket.set_read_timeout(Some(PATIENCE)).ok();
        if let Err(refusal) = handle(&mut client) {
            refusal.send(socket).ok();
        }
        // Closing on unread bytes resets the connection, and the client would lose the answer.
        socket.shutdown(Shutdown::Write).ok();
        socket.set_read_timeout(Some(Duration::from_secs(2))).ok();
        io::copy(&mut client.reader.take(64 << 20), &mut io::sink()).ok();
    }

    pub(crate) fn request(&mut self) -> Result<Request, Refusal> {
        let head = read_head(&mut self.reader)?;
        let request =
            Request::parse(&head).ok_or_else(|| invalid("this is not an HTTP/1 request"))?;
        if request.length > Some(MAX_BODY_BYTES) {
            return Err(Refusal::new(413, "a request's body may be 1 GiB at most"));
        }
        Ok(request)
    }

    pub(crate) fn body(&mut self, request: &Request) -> io::Result<Body<'_, 'a>> {
        if request.expects_continue {
            self.socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let (left, more_chunks) = (request.length.unwrap_or(0), request.length.is_none());
        Ok(Body { reader: &mut self.reader, left, more_chunks, total: 0 })
    }
}

impl Request {
    pub(crate) fn parse(head: &[u8]) -> Option<Request> {
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(head).ok().filter(httparse::Status::is_complete)?;
        let mut headers = HeaderMap::new();
        for field in parsed.headers.iter() {
            let name = field.name.parse::<HeaderName>().ok()?;
            headers.append(name, HeaderValue::from_bytes(field.value).ok()?);
        }
        let all = |name| headers.get_all(name).iter().map(|v| v.to_str().ok()).collect::<Vec<_>>();
        // A body whose length could be read in two ways is refused.
        let length = match (&all(header::CONTENT_LENGTH)[..], &all(header::TRANSFER_ENCODING)[..]) {
            ([], []) => Some(0),
            ([Some(length)], []) => Some(length.parse().ok()?),
            ([], [Some(coding)]) if coding.eq_ignore_ascii_case("chunked") => None,
            _ => return None,
        };
        let expects_continue = headers.remove(header::EXPECT).is_some();
        headers.remove(header::HOST);
        keep_end_to_end(&mut headers);
        Some(Request {
            method: parsed.method?.parse().ok()?,
            target: parsed.path?.to_owned(),
            takes_chunks: parsed.version? == 1,
            headers,
            length,
            expects_continue,
        })
    }

    /// The head that sends it on to `host`, alone on its connection. `more` is whole header lines.
    pub(super) fn head_for(
        &self,
        host: &Host,
        is_secure: bool,
        hop: Option<Hop>,
        more: &str,
    ) -> Zeroizing<Vec<u8>> {
        let host = host.to_string();
        let host = host.strip_suffix(if is_secure { ":443" } else { ":80" }).unwrap_or(&host);
        let (origin, for_hop) =
            hop.map(|hop| (format!("http://{host}"), hop.authorization)).unwrap_or_default();
        let (Self { method, target, .. }, version) = (self, u8::from(self.takes_chunks));
        let start = format!(
            "{method} {origin}{target} HTTP/1.{version}\r\nHost: {host}\r\nConnection: close\r\n{for_hop}"
        );
        [start.as_bytes(), more.as_bytes(), &header_lines(&self.headers), b"\r\n"].concat().into()
    }

    pub(super) fn has_body(&self) -> bool {
        self.length != Some(0) || [Method::POST, Method::PUT, Method::PATCH].contains(&self.method)
    }
}

/// A request's body, without its framing. One that is cut short is an error.
pub(crate) struct Body<'r, 'a> {
    reader: &'r mut BufReader<&'a TcpStream>,
    left: u64,
    more_chunks: bool,
    total: u64,
}

impl Body<'_, '_> {
    fn next_chunk(&mut self) -> io::Result<()> {
        if self.total > 0 && !read_line(self.reader, 2)?.trim_ascii().is_empty() {
            return Err(invalid("a chunk is longer than it says"));
        }
        let line = read_line(self.reader, 1024)?;
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(invalid("a chunk has no size"));
        };
        (self.left, self.more_chunks) = (size, size > 0);
        self.total = self.total.saturating_add(size);
        if self.total > MAX_BODY_BYTES {
            return Err(invalid("a request's body may be 1 GiB at most"));
        }
        Ok(())
    }
}

impl Read for Body<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.more_chunks {
            self.next_chunk()?;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = self.reader.by_ref().take(self.left).read(buffer)?;
        self.left -= count as u64;
        if count == 0 { Err(invalid("the body is cut short")) } else { Ok(count) }
    }
}

/// Reads up to and including the first empty line.
pub(super) fn read_head(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        head.extend(read_line(reader, MAX_HEAD_BYTES - head.len() as u64)?);
    }
    Ok(head)
}

fn read_line(reader: &mut impl BufRead, most: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(most).read_until(b'\n', &mut line)?;
    let unfinished = || invalid("a header is cut short, or the headers exceed 64 KiB");
    line.ends_with(b"\n").then_some(line).ok_or_else(unfinished)
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}

/// Removes the headers that describe one connection, or how a body is framed on it.
pub(super) fn keep_end_to_end(headers: &mut HeaderMap) {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|v| v.to_str().ok());
    let names = named.collect::<Vec<_>>().join(",")
        + ",connection,keep-alive,proxy-connection,proxy-authorization,proxy-authenticate\
           ,te,trailer,upgrade,transfer-encoding,content-length";
    for name in names.split(',') {
        headers.remove(name.trim());
    }
}

pub(super) fn header_lines(headers: &HeaderMap) -> Vec<u8> {
    let lines =
        headers.iter().map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"]);
    lines.flatten().flatten().copied().collect()
}

/// The status in the head of an answer.
pub(super) fn status(head: &[u8]) -> Option<u16> {
    str::from_utf8(head.get(9..12)?).ok()?.parse().ok()
}

/// The head of an answer without the headers in `dropped`, saying that the connection will close.
pub(super) fn closing_head(head: &[u8], dropped: &[&str]) -> Vec<u8> {
    let mut lines: Vec<&[u8]> = head.split_inclusive(|byte| *byte == b'\n').collect();
    lines.retain(|line| {
        let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
        !dropped.iter().chain(&["connection"]).any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
    });
    lines.insert(lines.len() - 1, b"Connection: close\r\n");
    lines.concat()
}

/// Frames `bytes` as a chunk. Empty input gives no chunk, since an empty chunk would end the body.
pub(super) fn chunk(bytes: &[u8]) -> Vec<u8> {
    match bytes.len() {
        0 => Vec::new(),
        length => [format!("{length:x}\r\n").as_bytes(), bytes, b"\r\n"].concat(),
    }
}

pub(super) const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// Hands on each read as it comes, until the reader ends.
pub(super) fn relay(
    from: &mut impl Read,
    mut to: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
