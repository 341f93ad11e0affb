//! The port that `up` opens. It keeps out whoever has not signed in, and gives each other request
//! to a stock Fossil. Fossil holds an extension's output until it ends, so the live feed is
//! answered here, on the hub's own origin, as Fossil's content security policy demands.

pub mod body;
pub mod files;
mod forms;
pub mod guard;
pub mod head;
mod inner;
mod live;
mod peer;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::socket::{setsockopt, sockopt};
use ocx2_cgi::{PAGES, Response};
use ocx2_fossil::Repository;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::body::{BodyReader, PATIENCE, Reply};
use self::guard::Verdict;
use self::head::Head;
use super::mcp::block_on;
use crate::base::error::{Error, Result};
use crate::tools::common::table::Table;

/// The most open connections. Further ones wait in the kernel's queue.
const CONNECTIONS: usize = 256;
const HEAD_BYTES: usize = 64 << 10;
/// How long to wait after the host had no descriptor to spare for a connection.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(200);
/// How much of a refused request is read and dropped, so that its sender gets to see the refusal.
const DROPPED_BYTES: u64 = 64 << 20;

pub(crate) struct FrontServer {
    pub table: &'static Table,
    pub repository: PathBuf,
    /// The folder of Fossil's extensions.
    pub extensions: PathBuf,
}

/// One connection, for one request. It counts as open until its Fossil process has ended too.
struct Client {
    socket: TcpStream,
    _place: OwnedSemaphorePermit,
}

/// The target that Fossil is asked for. Fossil passes neither of these two headers to an extension,
/// so they go in the query.
pub fn target_for_fossil(head: &Head) -> String {
    let (path, target) = (head.path(), head.target());
    let asks_for_json = head.header("accept").is_some_and(|it| it.starts_with("application/json"));
    let joint = if target.contains('?') { '&' } else { '?' };
    if path.starts_with(PAGES) && asks_for_json {
        format!("{target}{joint}json")
    } else if path.starts_with("/ext/git/") && head.header("git-protocol") == Some("version=2") {
        format!("{target}{joint}version=2")
    } else {
        target.into()
    }
}

impl FrontServer {
    /// Serves for as long as the process lives.
    pub(crate) fn serve(self, listener: TcpListener) -> Result<()> {
        let (front, places) = (Arc::new(self), Arc::new(Semaphore::new(CONNECTIONS)));
        listener.set_nonblocking(true)?;
        block_on(async {
            let (listener, mut is_short) = (tokio::net::TcpListener::from_std(listener)?, false);
            while let Ok(place) = places.clone().acquire_owned().await {
                let taken = listener.accept().await.and_then(|(stream, _)| {
                    let socket = stream.as_fd().try_clone_to_owned()?.into();
                    let client = Arc::new(Client { socket, _place: place });
                    tokio::spawn(front.clone().converse(stream, client));
                    Ok(())
                });
                if let Err(error) = &taken {
                    if !is_short {
                        tracing::warn!(
                            "the server cannot take a connection, and tries again: {error}"
                        );
                    }
                    tokio::time::sleep(SHORTAGE_PAUSE).await;
                }
                is_short = taken.is_err();
            }
            Ok(())
        })
    }

    async fn converse(
        self: Arc<Self>,
        mut stream: tokio::net::TcpStream,
        client: Arc<Client>,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // The kernel ends a connection whose reader has stopped reading.
        setsockopt(&stream, sockopt::TcpUserTimeout, &(PATIENCE.as_millis() as u32))?;
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let (front, client) = (self.clone(), client.clone());
            // The guard reads the repository, which blocks.
            tokio::task::spawn_blocking(move || {
                front.answer(request, &client).unwrap_or_else(excuse)
            })
        });
        let mut server = http1::Builder::new();
        server.keep_alive(false).half_close(true).title_case_headers(true);
        server.max_buf_size(HEAD_BYTES).timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        let served = server.serve_connection(TokioIo::new(&mut stream), service).await;
        if served.is_err_and(|it| it.is_timeout()) {
            return Ok(());
        }
        // Closing a connection with unread bytes in it would reset it, and the answer could be lost.
        stream.shutdown().await?;
        let (mut unread, mut nowhere) = (stream.take(DROPPED_BYTES), tokio::io::sink());
        tokio::time::timeout(PATIENCE, tokio::io::copy(&mut unread, &mut nowhere)).await?.map(drop)
    }

    fn answer(&self, request: Request<Incoming>, client: &Arc<Client>) -> Result<Reply> {
        let (head, body) = request.into_parts();
        let (head, mut body) = (Head(head), BodyReader::new(body));
        if files::is_page_in_disguise(&head) {
            return reply(plain(403, "Only a file can be a part of another page."));
        }
        let is_live = head.path().strip_suffix("/live").is_some_and(|pages| pages.ends_with(PAGES));
        // A request for the live feed counts as direct, whatever its address, since it needs a
        // token that only a page can give out.
        let is_direct = guard::is_direct(&head, client.socket.local_addr()?.port()) || is_live;
        let verdict = match is_direct && guard::is_own_user(&client.socket) {
            true => Verdict::Pass,
            false => guard::judge(&Repository::open(&self.repository)?, &head, &mut body)?,
        };
        let answer = match verdict {
            Verdict::Refuse(refusal) => return reply(refusal),
            Verdict::Pass if is_live => return self.live_feed(head.query()),
            Verdict::Vetted(head, body) => self.ask_fossil(&head, body::whole(body), client)?,
            Verdict::Pass => {
                let mut sent = Head(head.0.clone());
                sent.0.uri = target_for_fossil(&head).parse().map_err(io::Error::other)?;
                match forms::is_form(&head) {
                    true => self.submit_form(sent, body, client)?,
                    false => self.ask_fossil(&sent, body::passed_on(body.rest), client)?,
                }
            }
        };
        Ok(files::guarded(&head, answer)?)
    }
}

fn plain(status: u16, sentence: &str) -> Response {
    Response::new(status, "text/plain", format!("{sentence}\n"))
}

/// An answer that does not come from Fossil.
fn reply(own: Response) -> Result<Reply> {
    let start = hyper::Response::builder().version(Version::HTTP_10).status(own.status);
    let start = own.headers.iter().fold(start, |start, (name, value)| start.header(*name, value));
    let reply = start.header("Cache-Control", "no-store").body(body::whole(own.body));
    Ok(reply.map_err(io::Error::other)?)
}

/// The reply to a request that failed in the front server. The cause may name the host's paths, so it goes only to
/// the log.
fn excuse(cause: Error) -> Reply {
    tracing::warn!("a request was not answered: {cause}");
    reply(plain(503, "The hub cannot answer now. Its server's log says why."))
        .expect("it is valid HTTP")
}
