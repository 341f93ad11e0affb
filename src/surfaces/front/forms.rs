//! Fossil refuses a person's form if an agent is writing to the hub at that instant. So the front server
//! keeps the form, and sends it again.

use std::io::{self, Read};
use std::sync::Arc;

use hyper::body::Bytes;
use ocx2_fossil::{between_writers, form_met_a_writer};

use super::body::{self, Reply};
use super::head::Head;
use super::{Client, FrontServer};

/// A larger form is passed on as it comes, once.
const FORM_BYTES: u64 = 16 << 20;
const ERROR_PAGE_BYTES: u64 = 1 << 20;
const KINDS: [&str; 2] = ["application/x-www-form-urlencoded", "multipart/form-data"];

pub(super) fn is_form(head: &Head) -> bool {
    let kind = head.header("content-type").unwrap_or_default();
    KINDS.iter().any(|it| kind.starts_with(it)) && head.content_length() <= FORM_BYTES
}

impl FrontServer {
    /// Sends a form until Fossil is not busy, and gives Fossil's last reply.
    pub(super) fn submit_form(
        &self,
        mut head: Head,
        sent: impl Read,
        client: &Arc<Client>,
    ) -> io::Result<Reply> {
        // A compressed error page could not be recognised.
        head.0.headers.remove("accept-encoding");
        let mut form = Vec::new();
        sent.take(head.content_length()).read_to_end(&mut form)?;
        let (form, mut is_repeat) = (Bytes::from(form), false);
        let attempt = || {
            // A client that has left has cancelled the form, or has submitted it again.
            if std::mem::replace(&mut is_repeat, true) && has_left(client) {
                return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
            }
            let mut reply = self.ask_fossil(&head, body::whole(form.clone()), client)?;
            let most = if reply.status() == 400 { ERROR_PAGE_BYTES } else { 0 };
            let page = body::peek(&mut reply, most)?.unwrap_or_default();
            Ok((reply, form_met_a_writer(&String::from_utf8_lossy(&page))))
        };
        Ok(between_writers(attempt, |tried| matches!(tried, Ok((_, true))))?.0)
    }
}

/// Whether the client has closed the connection. The socket does not block, so an open one with
/// nothing to read gives `WouldBlock`.
fn has_left(client: &Client) -> bool {
    let peeked = client.socket.peek(&mut [0]);
    peeked.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |count| count == 0)
}
