//! A record's live feed, as server-sent events.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{plain, respond};
use crate::base::error::{Error, Result};
use crate::surfaces::web;
use crate::tools::common::call::Call;
use crate::tools::common::feed::{Feed, may_watch};
use crate::tools::common::row::Surface;
use crate::tools::common::table::Table;

/// Fewer than the front server's connections, so that open pages can never keep a sync out.
const FEEDS: usize = 128;
/// Keeps a proxy from closing a quiet feed, and finds readers that have gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

static OPEN_FEEDS: AtomicUsize = AtomicUsize::new(0);

/// What a page's token lets its holder follow.
struct Pass<'a> {
    call: Call<'static>,
    record: &'a str,
    /// The state of the login's sign-in when the token was made.
    sign_in: String,
}

impl<'a> Pass<'a> {
    fn of(
        table: &'static Table,
        repository: &str,
        query: &'a [(String, String)],
    ) -> Result<Option<Self>> {
        let field = |name| query.iter().find(|(it, _)| it == name).map_or("", |it| &*it.1);
        let (login, record) = (field("login"), field("record"));
        let call = Call::new(table, Surface::Web, Some(repository.into()), Some(login.into()));
        let (signer, sign_in) =
            (web::token_signer(call.hub()?)?, call.hub()?.repo.sign_in_mark(login)?);
        let is_minted = signer.accepts(&["live", login, &sign_in, record], field("token"));
        Ok(is_minted.then_some(Self { call, record, sign_in }))
    }

    /// Fails once the login has signed out, or has lost the right to watch.
    fn check(&self) -> Result<()> {
        self.call.record(self.record)?;
        let sign_in = self.call.hub()?.repo.sign_in_mark(&self.call.user()?)?;
        if sign_in == self.sign_in && may_watch(&self.call)? {
            return Ok(());
        }
        Err(Error::refused("the login may no longer watch", "sign in again"))
    }
}

pub fn stream(
    table: &'static Table,
    repository: &str,
    query: &[(String, String)],
    client: &TcpStream,
) -> io::Result<()> {
    let Some(pass) =
        Pass::of(table, repository, query).ok().flatten().filter(|it| it.check().is_ok())
    else {
        return respond(client, &plain(403, "The token is not good: load the page again."));
    };
    let sent = match OPEN_FEEDS.fetch_add(1, Ordering::SeqCst) < FEEDS {
        // A feed ends only with an error: its reader has left, or may no longer watch.
        true => send_events(&pass, client).or(Ok(())),
        false => respond(client, &plain(503, "Too many feeds are open.")),
    };
    OPEN_FEEDS.fetch_sub(1, Ordering::SeqCst);
    sent
}

fn send_events(pass: &Pass, mut client: &TcpStream) -> Result<()> {
    let records = pass.call.shown(Some(pass.record))?;
    let mut feed = Feed::new(pass.call.hub()?, records, true)?;
    // The last header tells a proxy that buffers by default not to.
    client.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\n\
          Connection: close\r\nX-Accel-Buffering: no\r\n\r\n: open\n\n",
    )?;
    let mut beat = Instant::now();
    loop {
        let events = feed.wait()?;
        // Checked after the events were read, so that nothing from after a sign-out is sent.
        pass.check()?;
        for event in events.iter().map(|event| json!(event)) {
            let name = event["event"].as_str().unwrap_or_default();
            client.write_all(format!("event: {name}\ndata: {event}\n\n").as_bytes())?;
        }
        if beat.elapsed() > HEARTBEAT {
            client.write_all(b":\n\n")?;
            beat = Instant::now();
        }
    }
}
