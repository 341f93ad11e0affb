//! One `fossil http` for one request. It has no port, so nothing reaches it but through the front server.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Request;
use hyper_util::rt::TokioIo;
use ocx2_fossil::program::http_command;
use tokio::process::Command;

use super::body::{Body, Reply, passed_on, wait};
use super::head::Head;
use super::{Client, FrontServer};

/// As long as `fossil server` allows a request.
const PATIENCE: Duration = Duration::from_secs(600);

impl FrontServer {
    pub(super) fn ask_fossil(
        &self,
        head: &Head,
        body: Body,
        client: &Arc<Client>,
    ) -> io::Result<Reply> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let ours = TokioIo::new(tokio::net::UnixStream::from_std(ours)?);
        let (mut fossil, connection) =
            wait(PATIENCE, hyper::client::conn::http1::handshake::<_, Body>(ours))?
                .map_err(io::Error::other)?;
        let command = http_command(&self.repository, &self.extensions);
        let (input, output) = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
        let process = Command::from(command).stdin(input).stdout(output).kill_on_drop(true).spawn();
        let mut process =
            process.map_err(|error| io::Error::other(format!("cannot start `fossil`: {error}")))?;
        // The connection counts as open until Fossil has ended.
        let client = client.clone();
        tokio::spawn(async move {
            let _ =
                (connection.await, tokio::time::timeout(PATIENCE, process.wait()).await, client);
        });
        // A large push may take any time, for as long as its bytes keep coming.
        let has_moved = Arc::new(AtomicBool::new(false));
        let mark = has_moved.clone();
        let body = body.map_frame(move |frame| {
            mark.store(true, Ordering::Relaxed);
            frame
        });
        let mut reply =
            pin!(fossil.send_request(Request::from_parts(head.0.clone(), Body::new(body))));
        loop {
            if let Ok(reply) = wait(PATIENCE, &mut reply) {
                return Ok(reply.map_err(io::Error::other)?.map(passed_on));
            } else if !has_moved.swap(false, Ordering::Relaxed) {
                return Err(io::Error::other("Fossil gave no reply in time"));
            }
        }
    }
}
