//! The port that `up` opens. It keeps out whoever has not signed in, and gives each other request
//! to a stock Fossil. Fossil holds an extension's output until it ends, so the live feed is
//! answered here, on the hub's own origin, as Fossil's content security policy demands.

pub mod files;
pub mod forms;
pub mod guard;
pub mod head;
pub mod inner;
pub mod live;
pub mod peer;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ocx2_cgi::{PAGES, Response};
use ocx2_fossil::Repository;

use self::files::Guards;
use self::forms::Form;
use self::guard::Verdict;
use self::head::Head;
use self::inner::Fossil;
use crate::base::error::Result;
use crate::tools::common::table::Table;

/// More wait in the kernel's queue.
const CONNECTIONS: usize = 256;
const HEAD_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(60);
/// How long to wait after the host had no descriptor or thread to spare for a connection.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(200);
/// How much of a refused request is read and dropped, so that its sender gets to see the refusal.
const DROPPED_BYTES: u64 = 64 << 20;

pub struct FrontServer {
    pub table: &'static Table,
    pub repository: PathBuf,
    /// The folder of Fossil's extensions.
    pub extensions: PathBuf,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    /// With its query.
    Live(Vec<(String, String)>),
    /// With the head to send on.
    Fossil(Vec<u8>),
}

/// Where a request goes, by its head.
pub fn route(bytes: &[u8]) -> Route {
    let Some(head) = Head::parse(bytes) else { return Route::Fossil(bytes.into()) };
    let path = head.path();
    if path.strip_suffix("/live").is_some_and(|pages| pages.ends_with(PAGES)) {
        return Route::Live(head.query());
    }
    let asks_for_json = head.header("accept").is_some_and(|it| it.starts_with("application/json"));
    // Fossil shows an extension neither header, so they go in the query.
    let more: &[u8] = if path.starts_with(PAGES) && asks_for_json {
        b"json"
    } else if path.starts_with("/ext/git/") && head.header("git-protocol") == Some("version=2") {
        b"version=2"
    } else {
        return Route::Fossil(bytes.into());
    };
    let end = head.target.as_ptr().addr() - bytes.as_ptr().addr() + head.target.len();
    let joint: &[u8] = if head.target.contains('?') { b"&" } else { b"?" };
    Route::Fossil([&bytes[..end], joint, more, &bytes[end..]].concat())
}

impl FrontServer {
    /// For as long as the process lives.
    pub fn serve(self, listener: TcpListener) {
        let (front, (give_back, places)) = (Arc::new(self), mpsc::channel());
        (0..CONNECTIONS).for_each(|_| give_back.send(()).unwrap_or_default());
        let mut is_short = false;
        for () in places {
            let (front, unit_folder) = (front.clone(), Place(give_back.clone()));
            let taken = listener.accept().and_then(|(client, _)| {
                std::thread::Builder::new().spawn(move || {
                    let _place = unit_folder;
                    front.answer(&client)
                })
            });
            if let Err(error) = &taken {
                if !is_short {
                    tracing::warn!("the server cannot take a connection, and tries again: {error}");
                }
                std::thread::sleep(SHORTAGE_PAUSE);
            }
            is_short = taken.is_err();
        }
    }

    fn answer(&self, client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        client.set_read_timeout(Some(PATIENCE))?;
        client.set_write_timeout(Some(PATIENCE))?;
        let (mut reader, mut bytes) = (BufReader::new(client).take(HEAD_BYTES), Vec::new());
        while reader.read_until(b'\n', &mut bytes)? > 2 {}
        let mut body = reader.into_inner();
        let Some(head) = Head::parse(&bytes) else {
            return refuse(
                client,
                &plain(400, "The request is not HTTP, or its head is too long."),
            );
        };
        if files::is_page_in_disguise(&head) {
            return refuse(client, &plain(403, "Only a file can be a part of another page."));
        }
        let route = route(&bytes);
        // A feed's token, which only a page can give out, stands in for the address.
        let is_direct =
            guard::is_direct(&head, client.local_addr()?.port()) || matches!(route, Route::Live(_));
        let verdict = match is_direct && guard::is_own_user(client) {
            true => Ok(Verdict::Pass),
            false => self.judge(&head, &mut body),
        };
        let guards = Guards::of(&head);
        match (verdict, route) {
            (Ok(Verdict::Pass), Route::Live(query)) => {
                live::stream(self.table, &self.repository.to_string_lossy(), &query, client)
            }
            (Ok(Verdict::Pass), Route::Fossil(sent)) => {
                match Form::read(&head, &sent, &mut body)? {
                    Some(form) => form.submit(|| self.start_fossil(client), guards, client),
                    None => self.pass_on(&sent, body, guards, client),
                }
            }
            (Ok(Verdict::Vetted { head, body }), _) => {
                self.pass_on(head.as_bytes(), &*body, guards, client)
            }
            (Ok(Verdict::Refuse(refusal)), _) => refuse(client, &refusal),
            (Err(error), _) => excuse(client, &error),
        }
    }

    fn judge(&self, head: &Head, body: impl Read) -> Result<Verdict> {
        guard::judge(&Repository::open(&self.repository)?, head, body)
    }

    /// If Fossil cannot be started, `client` is told so.
    fn start_fossil(&self, client: &TcpStream) -> io::Result<Fossil> {
        Fossil::start(&self.repository, &self.extensions).inspect_err(|error| {
            let _ = excuse(client, &format!("cannot start `fossil`: {error}"));
        })
    }

    fn pass_on(
        &self,
        head: &[u8],
        mut body: impl Read + Send,
        guards: Guards,
        client: &TcpStream,
    ) -> io::Result<()> {
        let mut fossil = self.start_fossil(client)?;
        (&fossil.socket).write_all(head)?;
        let outcome = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let _ = io::copy(&mut body, &mut &fossil.socket);
                fossil.socket.shutdown(Shutdown::Write)
            })?;
            let answered = fossil.relay(&[], guards, client);
            let _ = (client.shutdown(Shutdown::Both), fossil.socket.shutdown(Shutdown::Both));
            answered
        });
        fossil.ended(outcome)
    }
}

/// One of the front server's connections, given back when it is dropped.
struct Place(mpsc::Sender<()>);

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

fn plain(status: u16, sentence: &str) -> Response {
    Response::new(status, "text/plain", format!("{sentence}\n"))
}

fn respond(mut client: &TcpStream, response: &Response) -> io::Result<()> {
    client.write_all(&response.to_http())
}

/// Closing a connection with unread bytes in it would reset it, and the answer could be lost.
fn refuse(client: &TcpStream, response: &Response) -> io::Result<()> {
    respond(client, response)?;
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client.take(DROPPED_BYTES), &mut io::sink()).map(drop)
}

/// The cause may name the host's paths, so it goes only to the log.
fn excuse(client: &TcpStream, cause: &dyn std::fmt::Display) -> io::Result<()> {
    tracing::warn!("a request was not answered: {cause}");
    refuse(client, &plain(503, "The hub cannot answer now. Its server's log says why."))
}
