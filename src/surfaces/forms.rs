//! Fossil refuses a person's form if an agent is writing to the hub at that instant. So the door
//! keeps the form, and sends it again.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv};
use ocx2_fossil::{between_writers, form_met_a_writer};

/// A larger form is passed on as it comes, once.
const FORM_BYTES: u64 = 16 << 20;
const ERROR_PAGE_BYTES: u64 = 1 << 20;
const REFUSED: &[u8] = b"HTTP/1.0 400";
const KINDS: [&[u8]; 2] = [b"application/x-www-form-urlencoded", b"multipart/form-data"];

/// A whole request.
pub struct Form(Vec<u8>);

impl Form {
    /// Reads the body if `head` begins a form, and otherwise nothing.
    pub fn read(head: &[u8], rest: impl Read) -> io::Result<Option<Self>> {
        let Some(length) = length_of_form(head) else { return Ok(None) };
        // A compressed error page could not be recognised.
        let is_kept = |line: &&[u8]| !line.to_ascii_lowercase().starts_with(b"accept-encoding:");
        let lines: Vec<_> = head.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect();
        let mut request = lines.concat();
        rest.take(length).read_to_end(&mut request)?;
        Ok(Some(Self(request)))
    }

    /// Gives `client` Fossil's last reply.
    pub fn submit(
        &self,
        connect: impl Fn() -> io::Result<TcpStream>,
        mut client: &TcpStream,
    ) -> io::Result<()> {
        let mut is_repeat = false;
        let attempt = || {
            // Whoever left has cancelled the form, or has submitted it anew.
            if std::mem::replace(&mut is_repeat, true) && has_left(client) {
                return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
            }
            let (mut fossil, mut start) = (connect()?, Vec::new());
            // If Fossil stops reading, its reply says why.
            let _ = fossil.write_all(&self.0).and_then(|()| fossil.shutdown(Shutdown::Write));
            (&fossil).take(REFUSED.len() as u64).read_to_end(&mut start)?;
            if start == REFUSED {
                (&fossil).take(ERROR_PAGE_BYTES).read_to_end(&mut start)?;
            }
            Ok((start, fossil))
        };
        let (start, rest) = between_writers(attempt, |reply| {
            reply.as_ref().is_ok_and(|it| form_met_a_writer(&String::from_utf8_lossy(&it.0)))
        })?;
        io::copy(&mut start.chain(rest), &mut client).map(drop)
    }
}

fn has_left(client: &TcpStream) -> bool {
    let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
    !matches!(recv(client.as_raw_fd(), &mut [0], flags), Ok(1) | Err(Errno::EAGAIN))
}

fn length_of_form(head: &[u8]) -> Option<u64> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    let header = |name| request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    let kind = header("content-type")?.value;
    let length = str::from_utf8(header("content-length")?.value).ok()?.parse().ok()?;
    (KINDS.iter().any(|it| kind.starts_with(it)) && length <= FORM_BYTES).then_some(length)
}
