//! Fossil refuses a person's form if an agent is writing to the hub at that instant. So the front server
//! keeps the form, and sends it again.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv};
use ocx2_fossil::{between_writers, form_met_a_writer};

use super::files::Guards;
use super::head::Head;
use super::inner::Fossil;

/// A larger form is passed on as it comes, once.
const FORM_BYTES: u64 = 16 << 20;
const ERROR_PAGE_BYTES: u64 = 1 << 20;
const REFUSED: &[u8] = b"HTTP/1.0 400";
const KINDS: [&str; 2] = ["application/x-www-form-urlencoded", "multipart/form-data"];

/// A whole request.
pub struct Form(Vec<u8>);

impl Form {
    /// Reads the body if `head` begins a form, and otherwise nothing. `sent` is the head's bytes.
    pub fn read(head: &Head, sent: &[u8], rest: impl Read) -> io::Result<Option<Self>> {
        let Some(length) = length_of_form(head) else { return Ok(None) };
        // A compressed error page could not be recognised.
        let is_kept = |line: &&[u8]| !line.to_ascii_lowercase().starts_with(b"accept-encoding:");
        let lines: Vec<_> = sent.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect();
        let mut request = lines.concat();
        rest.take(length).read_to_end(&mut request)?;
        Ok(Some(Self(request)))
    }

    /// Gives `client` Fossil's last reply.
    pub fn submit(
        &self,
        start_fossil: impl Fn() -> io::Result<Fossil>,
        guards: Guards,
        client: &TcpStream,
    ) -> io::Result<()> {
        let mut is_repeat = false;
        let attempt = || {
            // Whoever left has cancelled the form, or has submitted it anew.
            if std::mem::replace(&mut is_repeat, true) && has_left(client) {
                return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
            }
            let mut fossil = start_fossil()?;
            let start = self.send(&fossil.socket);
            Ok((fossil.ended(start)?, fossil))
        };
        let (start, mut fossil) = between_writers(attempt, |reply| {
            reply.as_ref().is_ok_and(|it| form_met_a_writer(&String::from_utf8_lossy(&it.0)))
        })?;
        let relayed = fossil.relay(&start, guards, client);
        let _ = client.shutdown(Shutdown::Both);
        fossil.ended(relayed)
    }

    /// Gives as much of the reply as it takes to tell whether the form met a writer.
    fn send(&self, mut fossil: &UnixStream) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        // If Fossil stops reading, its reply says why.
        let _ = fossil.write_all(&self.0).and_then(|()| fossil.shutdown(Shutdown::Write));
        fossil.take(REFUSED.len() as u64).read_to_end(&mut start)?;
        if start == REFUSED {
            fossil.take(ERROR_PAGE_BYTES).read_to_end(&mut start)?;
        }
        Ok(start)
    }
}

fn has_left(client: &TcpStream) -> bool {
    let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
    !matches!(recv(client.as_raw_fd(), &mut [0], flags), Ok(1) | Err(Errno::EAGAIN))
}

fn length_of_form(head: &Head) -> Option<u64> {
    let (kind, length) = (head.header("content-type")?, head.content_length());
    (KINDS.iter().any(|it| kind.starts_with(it)) && length <= FORM_BYTES).then_some(length)
}
