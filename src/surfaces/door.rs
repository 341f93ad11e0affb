//! The port that `up` opens. Fossil holds an extension's output until it ends, so the live feed
//! is answered here, and every other request is passed on to Fossil's server. The feed thus has
//! the hub's own origin, which Fossil's content security policy demands.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use ocx2_cgi::PAGES;
use serde_json::json;

use super::feed::Feed;
use super::forms::Form;
use crate::error::{Error, Result};
use crate::tools::review::queue::shown;
use crate::tools::surfaces::thread::may_watch;
use crate::tools::{Call, Surface};

/// More wait in the kernel's queue.
const CONNECTIONS: usize = 256;
/// Fewer, so that open pages can never keep a sync out.
const FEEDS: usize = 128;
const HEAD_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(60);
/// Keeps a proxy from closing a quiet feed, and finds readers that have gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Door {
    repository: String,
    /// Where Fossil's server listens.
    inner_port: u16,
    feeds: Mutex<usize>,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    /// With its query.
    Live(Vec<(String, String)>),
    /// With the head to send on.
    Fossil(Vec<u8>),
}

/// Where a request goes, by its head.
pub fn route(head: &[u8]) -> Route {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let target = request.parse(head).ok().and(request.path).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    if path.strip_suffix("/live").is_some_and(|pages| pages.ends_with(PAGES)) {
        return Route::Live(ocx2_cgi::pairs(query.as_bytes()));
    }
    let asks_for_json = |header: &httparse::Header| {
        header.name.eq_ignore_ascii_case("accept") && header.value.starts_with(b"application/json")
    };
    let speaks_git_2 = |header: &httparse::Header| {
        header.name.eq_ignore_ascii_case("git-protocol") && header.value == b"version=2"
    };
    // Fossil shows an extension neither header, so they go in the query.
    let more: &[u8] = if path.starts_with(PAGES) && request.headers.iter().any(asks_for_json) {
        b"json"
    } else if path.starts_with("/ext/git/") && request.headers.iter().any(speaks_git_2) {
        b"version=2"
    } else {
        return Route::Fossil(head.into());
    };
    let end = target.as_ptr().addr() - head.as_ptr().addr() + target.len();
    let joint: &[u8] = if target.contains('?') { b"&" } else { b"?" };
    Route::Fossil([&head[..end], joint, more, &head[end..]].concat())
}

impl Door {
    pub fn new(repository: String, inner_port: u16) -> Self {
        Self { repository, inner_port, feeds: Mutex::new(0) }
    }

    /// For as long as the process lives.
    pub fn serve(self, listener: TcpListener) {
        let (door, (give_back, places)) = (Arc::new(self), mpsc::channel());
        (0..CONNECTIONS).for_each(|_| give_back.send(()).unwrap_or_default());
        for ((), client) in places.iter().zip(listener.incoming()) {
            let (door, place) = (door.clone(), Place(give_back.clone()));
            let _ = std::thread::Builder::new().spawn(move || {
                let _place = place;
                client.and_then(|client| door.answer(&client))
            });
        }
    }

    fn answer(&self, client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        client.set_read_timeout(Some(PATIENCE))?;
        client.set_write_timeout(Some(PATIENCE))?;
        let (mut reader, mut head) = (BufReader::new(client).take(HEAD_BYTES), Vec::new());
        while reader.read_until(b'\n', &mut head)? > 2 {}
        match route(&head) {
            _ if head.is_empty() => Ok(()),
            Route::Live(query) => self.stream(client, &query),
            Route::Fossil(head) => self.pass_on(&head, reader.into_inner(), client),
        }
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let fossil = TcpStream::connect(("127.0.0.1", self.inner_port))?;
        fossil.set_nodelay(true)?;
        Ok(fossil)
    }

    fn pass_on(
        &self,
        head: &[u8],
        mut rest: impl Read + Send,
        client: &TcpStream,
    ) -> io::Result<()> {
        if let Some(form) = Form::read(head, &mut rest)? {
            return form.submit(|| self.connect(), client);
        }
        let fossil = self.connect()?;
        (&fossil).write_all(head)?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let _ = io::copy(&mut rest, &mut &fossil);
                fossil.shutdown(Shutdown::Write)
            })?;
            let answered = io::copy(&mut &fossil, &mut &*client);
            let _ = (client.shutdown(Shutdown::Both), fossil.shutdown(Shutdown::Both));
            answered.map(drop)
        })
    }

    fn stream(&self, mut client: &TcpStream, query: &[(String, String)]) -> io::Result<()> {
        let field = |name| query.iter().find(|(it, _)| it == name).map_or("", |it| &*it.1);
        let (login, record) = (field("login"), field("record"));
        let call = Call::new(Surface::Web, Some(self.repository.clone()), Some(login.into()));
        let is_minted =
            |mint: ocx2_cgi::token::Mint| mint.accepts(&["live", login, record], field("token"));
        if !call.hub().and_then(|hub| hub.mint()).is_ok_and(is_minted)
            || may_follow(&call, record).is_err()
        {
            return refuse(client, "403 Forbidden", "The token is not good: load the page again.");
        }
        if self.count_feeds(1) > FEEDS {
            self.count_feeds(-1);
            return refuse(client, "503 Service Unavailable", "Too many feeds are open.");
        }
        let sent = send_events(&call, record, &mut client);
        self.count_feeds(-1);
        sent.map_err(io::Error::other)
    }

    fn count_feeds(&self, change: isize) -> usize {
        let mut feeds = self.feeds.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        *feeds = feeds.saturating_add_signed(change);
        *feeds
    }
}

/// One of the door's connections, given back when it is dropped.
struct Place(mpsc::Sender<()>);

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

fn refuse(mut client: &TcpStream, status: &str, why: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n");
    client.write_all(format!("{head}\r\n{why}\n").as_bytes())
}

fn may_follow(call: &Call, record: &str) -> Result<()> {
    call.record(record)?;
    may_watch(call)?.then_some(()).ok_or_else(|| Error::refused("it may not watch", "sign in"))
}

fn send_events(call: &Call, record: &str, client: &mut impl Write) -> Result<()> {
    let mut feed = Feed::new(call.hub()?, shown(call, Some(record), "it.record")?, true)?;
    // The last header tells a proxy that buffers by default not to.
    client.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\n\
          Connection: close\r\nX-Accel-Buffering: no\r\n\r\n: open\n\n",
    )?;
    let mut beat = Instant::now();
    loop {
        for event in feed.wait()?.iter().map(|event| json!(event)) {
            let name = event["event"].as_str().unwrap_or_default();
            client.write_all(format!("event: {name}\ndata: {event}\n\n").as_bytes())?;
        }
        if beat.elapsed() > HEARTBEAT {
            may_follow(call, record)?;
            client.write_all(b":\n\n")?;
            beat = Instant::now();
        }
    }
}
